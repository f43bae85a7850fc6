"""The one event stream of a thread's page. It sends the items that changed, and the reply as it is written."""

import asyncio
import json
import time
from contextlib import suppress

from aiohttp import web

from threadhand.chat.lookups import shared_lookups
from threadhand.conversations.context import ActionContext
from threadhand.errors import Problem, Refusal
from threadhand.features.web import rendering
from threadhand.features.web.live import MAX_PAGES, Follower
from threadhand.features.web.pages.thread import heading, number_in
from threadhand.features.web.pages.timeline import Timeline, drawn, streamed
from threadhand.features.web.viewer import Viewer
from threadhand.store.store import SessionRow
from threadhand.views.text import visible

HEARTBEAT_SECONDS = 25
CHECK_SECONDS = 1
"""While only a reply streams, the viewer's rights are looked up this often."""
PAUSE_SECONDS = 0.025
"""Between two sends, so that a quick model costs no more than a slow one."""


async def events(viewer: Viewer, request: web.Request) -> web.StreamResponse:
    followers, session = viewer.console.followers, request.match_info["session"]
    row, context = await viewer.read(session)
    headers = {**rendering.HEADERS, "Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    stream = _Stream(viewer, response, row, context, number_in(request, "seq"), number_in(request, "start"))
    with followers.following(session, viewer.home.channel) as follower, suppress(ConnectionError):
        try:
            await stream.run(follower)
        except (web.HTTPException, Refusal) as refusal:
            await stream.send("closed", refusal.text if isinstance(refusal, web.HTTPException) else str(refusal))
        except Problem:
            pass  # The page connects again, and says meanwhile that it is doing so.
    return response


class _Stream:
    def __init__(
        self,
        viewer: Viewer,
        response: web.StreamResponse,
        row: SessionRow,
        context: ActionContext,
        seq: int,
        start: int,
    ) -> None:
        """The page shows the log as it was at `seq`, and follows its items from `start` on."""
        self._start = start
        self._viewer, self._response, self._row, self._context = viewer, response, row, context
        self._followers, self._checked_at = viewer.console.followers, time.monotonic()
        self._seq, self._began = seq, set[str]()
        self._text = self._note = ""
        self._versions: dict[str, str] = {}
        if seq == context.state.seq:
            self._versions = {item.key: item.version for item in self._timeline().since(start)}

    def _timeline(self) -> Timeline:
        return Timeline.of(self._context, self._followers.streaming(self._row.id))

    async def send(self, event: str, data: object) -> None:
        await self._response.write(f"event: {event}\ndata: {json.dumps(data)}\n\n".encode())

    async def run(self, follower: Follower) -> None:
        await self.send("ready", None)
        while self._followers.is_open:
            follower.wake.clear()
            if follower.is_replaced:
                raise Refusal(f"You have opened {MAX_PAGES} newer pages. Close some, and reload this one.")
            if follower.must_check or time.monotonic() - self._checked_at > CHECK_SECONDS:
                follower.must_check, self._checked_at = False, time.monotonic()
                with shared_lookups():  # Afresh, since the request's own answers are as old as the stream.
                    self._viewer = await Viewer.of(self._viewer.console, self._viewer.secret)
                    self._row, self._context = await self._viewer.read(self._row.id)
            await self._send_items()
            await self._send_reply()
            await asyncio.sleep(PAUSE_SECONDS)
            while not await _is_set_soon(follower.wake):
                await self.send("ready", None)

    async def _send_items(self) -> None:
        began = set(self._followers.streaming(self._row.id).began)
        if (self._seq, self._began) == (self._context.state.seq, began):
            return
        timeline, self._seq, self._began = self._timeline(), self._context.state.seq, began
        items, status, before = timeline.since(self._start), timeline.status(), self._versions
        self._versions = {item.key: item.version for item in items}
        changed = await drawn([item for item in items if before.get(item.key) != item.version], self._context.secrets)
        about = await heading(self._viewer, self._row, self._context)
        html = await rendering.fragment(
            self._viewer, "update.html", items=changed, status=status, session=self._row.id, **about
        )
        await self.send(
            "items", {"seq": self._seq, "erasures": timeline.erasures, "order": list(self._versions), "html": html}
        )

    async def _send_reply(self) -> None:
        text, note = streamed(self._context.state, self._followers.streaming(self._row.id))
        if (text, note) != (self._text, self._note):
            goes_on = bool(self._text) and text.startswith(self._text)
            added = text[len(self._text) :] if goes_on else text
            self._text, self._note = text, note
            await self.send("reply", {"goesOn": goes_on, "text": added, "note": visible(note)})


async def _is_set_soon(event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(HEARTBEAT_SECONDS):
            await event.wait()
    return event.is_set()
