"""A thread's page, the page for a new one, and what a thread's page fetches later: earlier items, calls and files."""

import json
import secrets
from collections.abc import Iterator
from urllib.parse import quote

from aiohttp import web

from threadhand.conversations.commands.choices import current_model, current_project, model_names, project_names
from threadhand.conversations.context import ActionContext
from threadhand.features.web import rendering
from threadhand.features.web.pages import outputs
from threadhand.features.web.pages.timeline import Timeline, Values, call_facts, drawn
from threadhand.features.web.platform import WEB
from threadhand.features.web.viewer import Viewer
from threadhand.session.log import Thread
from threadhand.session.messages import Blob
from threadhand.session.state import State
from threadhand.store.store import SessionRow
from threadhand.views.text import spending
from threadhand_tools.images import image_type
from threadhand_tools.tool import File

EXAMPLE = "web example"
"""A property of the store that `demo` sets: the message that a new conversation is filled in with."""
NO_FILE = "There is no such file. It may have been erased."


def number_in(request: web.Request, name: str) -> int:
    text = request.query.get(name, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 16 else 0


def _choices(context: ActionContext, model: str) -> Values:
    return {"models": model_names(context), "model": model, "may_write": context.roles.user}


async def new(viewer: Viewer, request: web.Request) -> web.Response:
    context = await viewer.host.conversations.context(viewer.actor, Thread(WEB, viewer.home.channel, "new"))
    # A guest is not told the projects' names. The project command lists those that are open to them.
    names = project_names(context) if await viewer.console.platform.readers(viewer.home) == "members" else []
    return await rendering.page(
        viewer,
        "new.html",
        token=secrets.token_hex(16),
        projects=[] if viewer.actor.member.guest else names,
        example=await viewer.host.store.properties.get(EXAMPLE) or "",
        **_choices(context, context.settings.model),
    )


async def heading(viewer: Viewer, row: SessionRow, context: ActionContext) -> Values:
    spent = spending([usage for each in context.state.requests for usage in each.usage])
    project = current_project(context)
    facts = [await viewer.place_name(row.thread), *([] if project == "none" else [project]), current_model(context)]
    return {"row": row, "facts": [*facts, *spent]}


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    row, context = await viewer.read(request.match_info["session"])
    about = await heading(viewer, row, context)
    timeline = Timeline.of(context, viewer.console.followers.streaming(row.id))
    (items, earlier), seq, status = timeline.page(), context.state.seq, timeline.status()
    erasures = timeline.erasures
    return await rendering.page(
        viewer,
        "thread.html",
        **about,
        **_choices(context, current_model(context)),
        session=row.id,
        seq=seq,
        items=await drawn(items, context.secrets),
        status=status,
        earlier=earlier,
        erasures=erasures,
        chat_link="" if row.thread.platform == WEB else context.actor.front_end.address(row.thread),
    )


async def earlier_items(viewer: Viewer, request: web.Request) -> web.Response:
    row, context = await viewer.read(request.match_info["session"])
    items, earlier = Timeline.of(context, viewer.console.followers.streaming(row.id)).page(number_in(request, "before"))
    values = await drawn(items, context.secrets)
    return await rendering.page(viewer, "earlier.html", session=row.id, items=values, earlier=earlier)


async def call(viewer: Viewer, request: web.Request) -> web.Response:
    row, context = await viewer.read(request.match_info["session"])
    if not (found := context.state.calls.get(request.match_info["call"])):
        raise web.HTTPNotFound(text="There is no such call. It may have been erased.")
    saved, *helpers_saved = map(outputs.saved_name, (found.result, *(each.result for each in found.helper_calls)))
    if name := request.query.get("output"):
        return await _output_file(context, name, named=(saved, *helpers_saved))
    if found.arguments is None:
        arguments = {"": found.made.arguments}
    else:
        arguments = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
            for name, value in found.arguments.items()
        }
    return await rendering.page(
        viewer,
        "call.html",
        arguments=arguments,
        is_edited=found.edited is not None,
        result=found.result,
        saved=saved,
        whole=await outputs.saved_output(context, saved, most=outputs.MAX_SHOWN_BYTES) if saved else None,
        gone=outputs.GONE,
        download=f"/threads/{row.id}/calls/{found.id}?output=",
        helper_calls=tuple(zip(found.helper_calls, helpers_saved, strict=False)),
        facts=call_facts(found),
        spent=spending([found.reply.usage]),
        siblings=len(found.reply.calls),
    )


async def _output_file(context: ActionContext, name: str, *, named: tuple[str, ...]) -> web.Response:
    if name not in named or not (text := await outputs.saved_output(context, name, most=outputs.MAX_BYTES)):
        raise web.HTTPNotFound(text=outputs.GONE)
    return web.Response(text=text, headers={"Content-Disposition": f"attachment; filename={name}"})


def _blobs(state: State) -> Iterator[Blob]:
    yield from (blob for notice in state.announcements.values() for blob in notice.files)
    for request in state.requests:
        yield from (blob for said in (request.messages | request.asides).values() for blob in said.images)
    yield from (blob for each in state.calls.values() if each.result for blob in each.result.images)


async def file_in(context: ActionContext, digest: str) -> File:
    """Only a file that the session's log names."""
    if blob := next((each for each in _blobs(context.state) if each.path.rpartition("/")[2] == digest), None):
        try:
            return await context.blobs.get(blob)
        except FileNotFoundError:
            pass
    raise web.HTTPNotFound(text=NO_FILE)


async def file(viewer: Viewer, request: web.Request) -> web.Response:
    _, context = await viewer.read(request.match_info["session"])
    found = await file_in(context, request.match_info["file"])
    # Judged by the bytes. HTML or SVG that the agent wrote must never be shown as a page of the console.
    picture = image_type(found.data)
    name = quote(found.name.encode(errors="replace"), safe="")
    disposition = f"{'inline' if picture else 'attachment'}; filename*=UTF-8''{name}"
    return web.Response(
        body=found.data,
        content_type=picture or "application/octet-stream",
        headers={"Content-Disposition": disposition},
    )
