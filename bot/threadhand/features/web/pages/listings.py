"""Schedules, notes and MCP servers. The first two are their commands' answers, so they list just what chat would."""

from dataclasses import dataclass

from aiohttp import web

from threadhand.features.web import rendering
from threadhand.features.web.platform import WEB
from threadhand.features.web.viewer import Viewer
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Line, Message, Mono, Span
from threadhand_tools.mcp.config import Readers


@dataclass(frozen=True)
class Listed:
    id: str
    spans: tuple[Span, ...]
    heading: str
    place: str
    """The platform on whose direct conversation a command about it is run."""


def _listed(message: Message | None, place: str) -> list[Listed]:
    """The lines that begin with an id, each with the bold line that it stands under."""
    found, heading = [], ""
    for block in message.blocks if message else ():
        match block:
            case Line((Bold(text),)):
                heading = text
            case Line((Mono(id), *rest)) if id.isalnum():
                found.append(Listed(id, tuple(rest), heading, place))
            case Line((str(remark),)) if message and len(message.blocks) > 1:
                found.append(Listed("", (remark,), heading, place))  # Such as that the list is cut short.
    return found


async def _ask(viewer: Viewer, place: Thread, command: str) -> list[Listed]:
    conversations = viewer.host.conversations
    if command.split()[0] not in conversations.commands or not viewer.roles.user:
        return []
    return _listed(await viewer.command(place, command), place.platform)


async def schedules(viewer: Viewer, request: web.Request) -> web.Response:
    everybody = viewer.roles.admin and request.query.get("show") == "all"
    listed = await _ask(viewer, viewer.home, "schedules all" if everybody else "schedules")
    return await rendering.page(viewer, "schedules.html", listed=listed, everybody=everybody)


async def notes(viewer: Viewer, request: web.Request) -> web.Response:
    places = await viewer.places()
    groups = {
        "In the browser" if name == WEB else f"In {name.title()}": await _ask(viewer, place, "notes")
        for name, place in places.items()
    }
    return await rendering.page(viewer, "notes.html", groups={name: each for name, each in groups.items() if each})


async def servers(viewer: Viewer, request: web.Request) -> web.Response:
    shared_tools, member = viewer.host.conversations.services.shared_tools, viewer.actor.member
    has_outsiders = member.guest or await viewer.console.platform.readers(viewer.home) != "members"
    withheld = shared_tools.mcp.withheld(Readers((viewer.home.channel, member.person.id), has_outsiders))
    is_admin, every = viewer.roles.admin, shared_tools.mcp.servers()
    causes = tuple(each.cause for each in every if each.cause)
    return await rendering.page(
        viewer,
        "servers.html",
        servers=[each for each in every if is_admin or (each.name not in withheld and each.state != "disabled")],
        problems=[each for each in shared_tools.problems if is_admin and not each.endswith(causes)],
    )
