"""A person's connected accounts, and the page at which a provider ends a sign-in."""

from collections.abc import Awaitable
from contextlib import suppress

from aiohttp import web

from threadhand.accounts.provider import CONNECT, typed_name
from threadhand.accounts.sign_ins import SignIns
from threadhand.features.web import rendering
from threadhand.features.web.viewer import Console, Viewer
from threadhand_tools.mcp.config import Readers


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    accounts, person = viewer.host.accounts, viewer.person
    own, providers = await accounts.of(person.id), accounts.providers().values()
    readers = Readers((viewer.home.channel, person.id), viewer.actor.member.guest)
    keys, has_account = {each.key for each in providers}, {each.provider_key for each in own}
    rows = [(each.provider, each.standing(is_offered=each.provider_key in keys), each) for each in own]
    more = [each.name for each in providers if each.key not in has_account and each.is_open_to(readers)]
    return await rendering.page(
        viewer,
        "accounts.html",
        rows=[*rows, *((name, "not connected", None) for name in more)],
        keys=keys,
        typed_name=typed_name,
        can_connect=viewer.roles.user and CONNECT in viewer.host.conversations.commands,
    )


async def callback(console: Console, signed_in: Awaitable[Viewer], request: web.Request) -> web.Response:
    """The link may have been forwarded, so the address alone proves nothing. Only the console's own sign-in does."""
    host, viewer = console.host, None
    with suppress(web.HTTPUnauthorized, web.HTTPForbidden):
        viewer = await signed_in
    sign_ins = SignIns(host.accounts)
    row, outcome = await sign_ins.awaiting(request.query), ""
    # The operator may be the same human as the person in chat, and can paste the address there.
    if viewer and (viewer.person.id == row.person.id or not viewer.actor.member.is_operator):
        outcome = (await sign_ins.finish(viewer.person, request.query)).announcement
        await host.tell(viewer.person, row.id, outcome)
    values = {"outcome": outcome, "owner": row.person, "is_granted": "code" in request.query}
    return rendering.html(rendering.render("callback.html", host.secrets, values))
