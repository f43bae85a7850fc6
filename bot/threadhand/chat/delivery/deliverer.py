"""Puts one session's views into its thread, each exactly once."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256

from threadhand.chat.delivery.rate_limit import RateLimiter
from threadhand.chat.delivery.state import (
    FAILED_UPLOAD_SUFFIX,
    Deleted,
    DeliveryState,
    Dropped,
    Posted,
    Sending,
    UploadFailed,
    from_row,
    to_row,
)
from threadhand.chat.platform import Gone, Platform, PlatformError, TryLater
from threadhand.session.log import Thread
from threadhand.store.deliveries import Deliveries, Delivery
from threadhand.views.blocks import Message
from threadhand.views.view import Part, View

PATIENCE_SECONDS = 120
FEWEST_TRIES = 3
"""One message's post, upload or edit may fail for that long, and this often, before the thread goes on without it."""


class KeepsFailing(PlatformError):
    """The platform asks again and again to try one message later."""


def version_of(view: View, last: Part) -> str:
    """A live view has no version of its own, so a hash of its last part serves as one."""
    return view.version or sha256(repr(last).encode()).hexdigest()[:16]


@dataclass
class Deliverer:
    platform: Platform
    posts: RateLimiter
    deliveries: Deliveries
    thread: Thread
    title: str
    delivered: dict[str, Delivery]
    """The session's stored rows, by key. Each save updates this too."""
    on_thread_gone: Callable[[], Awaitable[None]] | None = None
    _progress_shown: dict[str, str] = field(default_factory=dict, init=False)
    """What each live message shows. Progress changes by the second, so it is not stored."""
    _failed_at: dict[str, list[float]] = field(default_factory=dict, init=False)

    def lacks(self, view: View) -> bool:
        """Whether the view has yet to be posted."""
        state = self._state(view.key)
        if state is None:
            return not view.expendable
        return isinstance(state, Sending | Deleted)

    def is_behind(self, view: View) -> bool:
        """Whether the view's message may need an edit. That is always so for a live view."""
        state = self._state(view.key)
        return isinstance(state, Posted) and state.version != view.version

    def shows(self, view: View) -> bool:
        """Whether the view needs neither a post nor an edit."""
        state = self._state(view.key)
        return state.version == view.version if isinstance(state, Posted) else not self.lacks(view)

    async def post(self, view: View) -> None:
        """Posts the parts that are missing. The last part has the view's own key, so it marks the view as posted."""
        refusal = self._upload_failure(view)
        parts = await asyncio.to_thread(view.parts, refusal) if view.is_prose else view.parts(refusal)
        for index, part in enumerate(parts):
            is_last = index == len(parts) - 1
            if view.expendable and not is_last:
                continue
            if index > 0 and isinstance(part, Message) and (notice := view.stop_notice()):
                await self._send(view.key, view, notice)
                return
            # The form without a file has other parts, so its keys differ too.
            separator = "!" if refusal else "+"
            key = view.key if is_last else f"{view.key}{separator}{index}"
            try:
                await self._send(key, view, part)
            except (PlatformError, OSError) as error:
                if isinstance(part, Message):
                    raise
                reason = str(error)[:200] or type(error).__name__
                await self._save(view.key + FAILED_UPLOAD_SUFFIX, UploadFailed(reason, time.time()))
                return

    def newest(self, view: View) -> Message | None:
        """The content for an edit, or None if the message shows it already."""
        last = view.parts(self._upload_failure(view))[-1]
        shown = self._posted(view).version or self._progress_shown.get(view.key)
        return last if isinstance(last, Message) and version_of(view, last) != shown else None

    async def edit(self, view: View, message: Message) -> None:
        posted = self._posted(view)
        self._progress_shown.pop(view.key, None)
        if view.pace != "urgent":
            # Progress edits are not stored one by one. After a crash, the old version must not be taken as shown.
            await self._forget_version(view)
        try:
            with self._limiting_failures(view.key):
                await self.platform.edit(self.thread, posted.message_id, message, self._mark(view.key, posted.since))
        except Gone:
            await self._save(view.key, Dropped(time.time()) if view.expendable else Deleted(time.time()))
            return
        except (TryLater, KeepsFailing):
            # The platform may have made the edit all the same.
            await self._forget_version(view)
            raise
        if view.pace == "live":
            self._progress_shown[view.key] = version_of(view, message)
        else:
            await self._save(view.key, replace(posted, version=view.version))

    async def _send(self, key: str, view: View, part: Part) -> None:
        earlier = self._state(key)
        if isinstance(earlier, Posted | Dropped):
            return
        if isinstance(earlier, Sending):
            found = await self.platform.find(self.thread, self._mark(key, earlier.since), earlier.since)
            if found:
                await self._save(key, Posted(found, earlier.version, earlier.since))
                return
        if earlier and view.expendable:
            await self._save(key, Dropped(earlier.since))
            return

        content = part if isinstance(part, Message) else await part()
        while seconds := self.posts.wait(self.thread):
            await asyncio.sleep(seconds)
        self.posts.take(self.thread)

        version = view.version or None
        if isinstance(earlier, Sending) and earlier.version != version:
            # The earlier try may still arrive, and the platform may then keep its text instead of this one.
            version = None
        since = earlier.since if earlier else time.time()
        await self._save(key, Sending(version, since))
        mark = self._mark(key, since)
        try:
            with self._limiting_failures(key):
                if isinstance(content, Message):
                    message_id = await self.platform.post(self.thread, content, mark, title=self.title)
                else:
                    message_id = await self.platform.upload(self.thread, content, mark, title=self.title)
        except Gone:
            if self.on_thread_gone:
                await self.on_thread_gone()
            await self._save(key, Dropped(since))
            return
        await self._save(key, Posted(message_id, version, since))
        if view.pace == "live" and not isinstance(earlier, Sending):
            self._progress_shown[key] = version_of(view, part)

    @contextmanager
    def _limiting_failures(self, key: str) -> Iterator[None]:
        """Turns `TryLater` into `KeepsFailing` once this message has used up its tries.

        An outage uses up no post's tries, because the search that comes before each retry fails first.
        """
        try:
            yield
        except TryLater as error:
            is_rate_limit = error.seconds is not None
            if is_rate_limit:
                raise
            times = self._failed_at.setdefault(key, [])
            times.append(time.monotonic())
            if len(times) >= FEWEST_TRIES and times[-1] - times[0] >= PATIENCE_SECONDS:
                raise KeepsFailing(f"It failed {len(times)} times. {error}") from error
            raise
        self._failed_at.pop(key, None)

    async def _forget_version(self, view: View) -> None:
        posted = self._posted(view)
        if posted.version is not None:
            await self._save(view.key, replace(posted, version=None))

    def _state(self, key: str) -> DeliveryState | None:
        row = self.delivered.get(key)
        return from_row(row) if row else None

    def _posted(self, view: View) -> Posted:
        state = self._state(view.key)
        assert isinstance(state, Posted)
        return state

    def _upload_failure(self, view: View) -> str:
        state = self._state(view.key + FAILED_UPLOAD_SUFFIX)
        return state.reason if isinstance(state, UploadFailed) else ""

    def _mark(self, key: str, since: float) -> str:
        """What a post is found by later. The time tells a message apart from a deleted one that it replaces."""
        return f"{self.thread.session}-{key}-{int(since * 1000) % 10**9}"

    async def _save(self, key: str, state: DeliveryState) -> None:
        row = to_row(key, state)
        await self.deliveries.save(self.thread.session, row)
        self.delivered[key] = row
