"""What waits for the viewer, then the threads that they can see."""

from collections.abc import Iterable
from typing import Any

from aiohttp import web

from threadhand.features.web import rendering
from threadhand.features.web.pages.thread import number_in
from threadhand.features.web.platform import WEB
from threadhand.features.web.viewer import Viewer
from threadhand.policy.permissions import thread_settings
from threadhand.policy.waits import waits_of
from threadhand.store.sessions import Unfinished
from threadhand.store.store import SessionRow

PAGE = 40
MAX_CONSIDERED = 1_000
"""Threads of each kind that a listing looks through. A search finds older ones."""


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    sessions, query = viewer.host.store.sessions, request.query.get("q", "").strip()[:200]
    only_own, start = request.query.get("show") == "mine", number_in(request, "start")
    platforms = [WEB, *([viewer.chat.name] if viewer.chat else [])]
    unfinished = [each for name in platforms for each in await sessions.unfinished(name)]
    own = [row for name in platforms for row in await sessions.of_person(name, viewer.person.id, MAX_CONSIDERED)]
    # A run that a schedule began in the browser has its owner as a participant too, so `own` has all of those.
    others = [] if only_own else await sessions.recent(platforms[1:], limit=MAX_CONSIDERED)
    rows = [*others, *own]
    if query:
        found = await _search(viewer, query, rows)
        rows = [row for row in rows if query.casefold() in row.title.casefold()]
        own_ids = {row.id for row in own}
        rows += [row for row in found if not only_own or row.id in own_ids]
    ordered = sorted(
        {row.id: row for row in rows if row.title and not row.erased}.values(),
        key=lambda row: (row.pinned, row.updated),
        reverse=True,
    )
    states = {each.row.id: "waiting" if each.row.waiting else "working" for each in unfinished}
    threads: list[dict[str, Any]] = []
    skipped, has_more = 0, False
    for row in ordered:
        if not await viewer.actor_in(row.thread):
            continue
        if has_more := len(threads) == PAGE:
            break
        # `start` counts only what the viewer sees, so that it tells nothing of the other threads.
        if (skipped := skipped + 1) > start:
            threads.append({"row": row, "place": await viewer.place_name(row.thread), "state": states.get(row.id, "")})
    return await rendering.page(
        viewer,
        "inbox.html",
        waiting=[] if query or start else await _waiting(viewer, unfinished),
        threads=threads,
        query=query,
        only_own=only_own,
        start=start,
        more=start + PAGE if has_more else 0,
    )


async def _search(viewer: Viewer, query: str, known: list[SessionRow]) -> list[SessionRow]:
    places = {WEB: {viewer.home.channel}}
    if chat := viewer.chat:
        places[chat.name] = {*await chat.channels(), *(r.thread.channel for r in known if r.thread.platform != WEB)}
    ids = [
        id
        for feature in viewer.host.features
        for platform, channels in places.items()
        for id in await feature.search(query, platform, channels) or ()
    ]
    return [row for id in ids if (row := await viewer.host.store.sessions.get(id))]


async def _waiting(viewer: Viewer, unfinished: Iterable[Unfinished]) -> list[dict[str, Any]]:
    found = []
    for row, _, since in sorted(unfinished, key=lambda each: each.wait_at):
        if not (actor := await viewer.actor_in(row.thread)):
            continue
        state = (await viewer.host.journals.open(row.id)).state
        settings, roles = thread_settings(viewer.host.settings, row.thread, state), actor.roles
        cards = state.latest.open_cards if state.latest else []
        is_one_diff = len(cards) == 1 and cards[0].asked.preview.language == "diff"
        path = f"/threads/{row.id}" + (f"/cards/{cards[0].seq}" if is_one_diff else "")
        for wait in waits_of(state):
            if wait.is_for(viewer.person.id, settings, approver=roles.approver, admin=roles.admin):
                place = await viewer.place_name(row.thread)
                found.append({"row": row, "wait": wait, "since": since, "place": place, "path": path})
    return found
