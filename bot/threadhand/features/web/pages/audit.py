"""Every call, decision and act of administration: a person's own, or for an admin everybody's."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from typing import Any

from aiohttp import web

from threadhand.features.web import rendering
from threadhand.features.web.pages.filters import csv_headers, filter_of, people_to_choose
from threadhand.features.web.pages.thread import number_in
from threadhand.features.web.viewer import Viewer
from threadhand.reports import ledger
from threadhand.session.journal import TEAM
from threadhand.store.ledger import Ledger, PlacedLine
from threadhand.views.text import cut
from threadhand_tools.text.secrets import mask

PAGE = 100
SHOWN_CHARACTERS = 2_000
WITHHELD = "(in a thread that you cannot see)"
_CONTENTS = (
    *("arguments", "final_arguments", "basis", "detail", "hosts_reached", "hosts_refused"),
    *("repository", "branch", "commit"),
)


class _ViewersLedger(Ledger):
    """Says who did what everywhere, but what a call held only where the viewer could read that in the thread."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer.host.store.database)
        self._viewer = viewer
        self.sees: dict[str, bool] = {TEAM: False}

    async def lines(self, **conditions: Any) -> AsyncIterator[PlacedLine]:
        viewer = self._viewer
        async for placed in super().lines(**conditions):
            if placed.session not in self.sees:
                row = await viewer.host.store.sessions.get(placed.session)
                self.sees[placed.session] = bool(row and await viewer.actor_in(row.thread))
            contents: dict[str, Any] = dict.fromkeys(_CONTENTS, "") | {"arguments": WITHHELD}
            if self.sees[placed.session] or placed.session == TEAM or viewer.actor.member.is_operator:
                contents = {name: mask(getattr(placed.line, name), viewer.host.secrets) for name in _CONTENTS}
            yield replace(placed, line=replace(placed.line, **contents))


def _kinds(request: web.Request) -> Collection[str]:
    kind = request.query.get("kind", "")
    return [kind] if kind in ledger.AUDIT_KINDS else ledger.AUDIT_KINDS


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    wanted, source, start = filter_of(viewer, request), _ViewersLedger(viewer), number_in(request, "start")
    conditions = {"person": wanted.person, "tool": request.query.get("tool", "").strip(), "kinds": _kinds(request)}
    # Later pages keep the first one's moment, so that new lines do not shift them.
    moment = number_in(request, "at") or int(time.time()) + 1
    period = {"since": wanted.period.since, "until": min(wanted.period.until or moment, moment)}
    found: list[PlacedLine] = []
    async for placed in source.lines(newest_first=True, skip=start, **period, **conditions):
        text = cut(placed.line.final_arguments or placed.line.arguments, SHOWN_CHARACTERS)
        found.append(replace(placed, line=replace(placed.line, arguments=text, final_arguments="")))
        if len(found) > PAGE:
            break
    older = request.rel_url.update_query(start=start + PAGE, at=moment) if len(found) > PAGE else ""
    return await rendering.page(
        viewer,
        "audit.html",
        wanted=wanted,
        query=request.query,
        query_string=request.rel_url.raw_query_string,
        people=await people_to_choose(viewer),
        kinds=ledger.AUDIT_KINDS,
        lines=found[:PAGE],
        sees=source.sees,
        older=older,
    )


async def csv(viewer: Viewer, request: web.Request) -> web.StreamResponse:
    wanted, tool = filter_of(viewer, request), request.query.get("tool", "").strip()
    response = web.StreamResponse(headers={**rendering.HEADERS, **csv_headers("audit")})
    records = ledger.audit(
        _ViewersLedger(viewer), "csv", period=wanted.period, person=wanted.person, tool=tool, kinds=_kinds(request)
    )
    await response.prepare(request)
    try:
        async for record in records:
            await response.write(record.encode())
            await asyncio.sleep(0)  # A write waits only for a slow reader, so a page of lines would hold up the loop.
    except BaseException:
        # A file that broke off must not look whole.
        if request.transport:
            request.transport.abort()
        raise
    return response
