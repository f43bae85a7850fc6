"""Reading what was said in a channel or thread."""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable

from threadhand.adapters.slack.api import Api, Json, Refused
from threadhand.adapters.slack.links import NAME
from threadhand.chat.platform import Places
from threadhand.session.log import Thread

DAY_SECONDS = 86_400
MAX_ROOTS = 999
"""The most that one call gives."""
MAX_SKIPPED = 500
"""Reading a channel's history stops after this many unwanted messages, such as joins."""


async def active_threads(api: Api, channel: str, since: float) -> Places:
    """Slack cannot list threads, but each root in a channel's history has the time of its last reply."""
    page = await api.call("conversations.history", channel=channel, limit=MAX_ROOTS)
    last_replies = {root["ts"]: float(root["latest_reply"]) for root in page["messages"] if root.get("latest_reply")}
    roots = sorted((ts for ts, last in last_replies.items() if last >= since), key=lambda ts: -last_replies[ts])
    return Places(tuple(Thread(NAME, channel, ts) for ts in roots), is_whole=not page.get("has_more"))


class History:
    """One pass over the messages after a time and before a `ts`."""

    def __init__(self, api: Api, thread: Thread, after: float, before: str = "") -> None:
        self._api, self._thread, self._after, self._before = api, thread, after, before
        self.older = 0.0
        """Set by `newest` if it left messages out: they are all from before this time."""
        self.is_limited = False
        """Whether the workspace's plan hides older messages."""

    async def newest(self, limit: int, is_wanted: Callable[[Json], bool]) -> list[Json]:
        """Oldest first."""
        found: deque[Json] = deque(maxlen=limit)
        if self._thread.id:
            async for message in self.messages():
                if is_wanted(message):
                    is_full = len(found) == limit
                    found.append(message)
                    self.older = float(found[0]["ts"]) if is_full and found else 0
            return list(found)
        skipped, last_read = 0, 0.0
        async for message in self.messages():
            if skipped > MAX_SKIPPED or (is_wanted(message) and len(found) == limit):
                self.older = last_read
                break
            if is_wanted(message):
                found.appendleft(message)
            else:
                skipped += 1
            last_read = float(message["ts"])
        return list(found)

    async def messages(self) -> AsyncIterator[Json]:
        """A thread comes oldest first, a channel newest first."""
        root_seen = False
        try:
            async for page in self._pages():
                self.is_limited |= bool(page.get("is_limited"))
                for message in page["messages"]:
                    # Slack puts the thread's root first on every page, even when it is outside the span.
                    is_root = message["ts"] == self._thread.id
                    is_in_span = self._after < float(message["ts"]) < float(self._before or "inf")
                    if is_in_span and not (is_root and root_seen):
                        yield message
                    root_seen |= is_root
        except Refused as refusal:
            if refusal.code != "thread_not_found":
                raise

    def _pages(self) -> AsyncIterator[Json]:
        thread = self._thread
        span = {"channel": thread.channel, "oldest": f"{self._after:.6f}" if self._after > 0 else None}
        if thread.id:
            span["latest"] = self._before or None
            return self._api.whole_pages("conversations.replies", ts=thread.id, limit=1000, **span)
        # Given `oldest` alone, Slack starts at the old end. With `latest` too, the newest messages come first.
        span["latest"] = self._before or f"{time.time() + DAY_SECONDS:.6f}"
        return self._api.whole_pages("conversations.history", limit=200, **span)
