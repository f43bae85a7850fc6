"""The checks of a platform that need no person and no connection for events."""

import asyncio
import secrets
import time
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from typing import TypeVar

from threadhand.chat.platform import Gone, Platform, PlatformError, TryLater
from threadhand.cli.selftest.results import REPORT_IT, Result, Shortfall, result_of
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.views.blocks import Markdown, Message, say
from threadhand_tools.tool import File

T = TypeVar("T")

TITLE = "Threadhand self-test"
MAX_WAIT = 30
MAX_TRIED = 50_000
CLOCK_SECONDS = 300
"""How far the adapters let this machine's clock be ahead of the platform's."""
FILLER = "This is the largest message that the bot sends, with **bold**, `code`, é, 字 and 🙂. "
LAST_WORD = "Complete"
CHECK_THE_ID = "Check the channel's id, and that the bot is in its workspace or server."
THREAD_CHECKS = ("Find a post", "Edit", "Upload", "Find an upload", "Largest message", "History")


class MessageChecks:
    def __init__(self, platform: Platform, channel: str) -> None:
        self.platform, self._channel = platform, Thread(platform.name, channel)
        self.thread: Thread | None = None
        """Set once a post has worked."""
        self._run, self._began = secrets.token_hex(8), time.time()
        self._ids: dict[str, str] = {}
        """The messages in the thread, oldest first, by the name of their key."""

    async def run(self) -> list[Result]:
        results = [await result_of("Post", self._check_post())]
        if not (thread := self.thread):
            return results + [Result(name, "skip", "It needs a post.") for name in THREAD_CHECKS]
        results.append(await result_of("Find a post", self._check_find(thread, "post")))
        results.append(await result_of("Edit", self._check_edit(thread)))
        results.append(await result_of("Upload", self._check_upload(thread)))
        if "upload" in self._ids:
            results.append(await result_of("Find an upload", self._check_find(thread, "upload")))
        else:
            results.append(Result("Find an upload", "skip", "It needs an upload."))
        results.append(await result_of("Largest message", self._check_largest(thread)))
        return [*results, await result_of("History", self._check_history(thread))]

    async def post(self, thread: Thread, name: str, message: Message) -> str:
        await self._pace()
        self._ids[name] = await _patiently(lambda: self.platform.post(thread, message, self._key(name), title=TITLE))
        return self._ids[name]

    async def edit(self, thread: Thread, name: str, message: Message) -> None:
        await _patiently(lambda: self.platform.edit(thread, self._ids[name], message, self._key(name)))

    def _key(self, name: str) -> str:
        return f"selftest {self._run} {name}"

    async def _pace(self) -> None:
        rate = self.platform.limits.posts
        await asyncio.sleep(rate.seconds / rate.count)

    async def _check_post(self) -> str:
        thread = await self._open_thread()
        await self.post(thread, "post", say("A post."))
        self.thread = thread
        if thread.id:
            return "in a new thread"
        if (info := await _patiently(lambda: self.platform.channel_info(thread))) and info.kind != "direct":
            raise Shortfall(
                "No thread can be started here, so all requests in this channel share one conversation. "
                "In a text channel, give the bot's role Create Public Threads and Send Messages in Threads."
            )
        return "in a conversation that has no threads"

    async def _open_thread(self) -> Thread:
        root = say(f"{TITLE}. The messages that follow can be deleted afterwards.")
        try:
            return await _patiently(lambda: self.platform.open_thread(self._channel.channel, root))
        except Gone as gone:
            raise Problem(f"There is no such channel. {CHECK_THE_ID}") from gone
        except PlatformError as refusal:
            # Slack has one answer for a wrong id and for a private channel that the bot is not in.
            if await _patiently(lambda: self.platform.channel_info(self._channel)):
                raise
            raise Problem(f"{refusal} {CHECK_THE_ID}") from refusal

    async def _check_find(self, thread: Thread, name: str) -> str:
        async def find(key: str) -> str | None:
            return await _patiently(lambda: self.platform.find(thread, key, self._began))

        if await find(self._key(name)) != self._ids[name]:
            # Discord hides a history without an error. Only reading names that cause.
            await self._text_of(thread, name)
            raise Problem(
                f"The {name} was not found by its key, so after a crash it could be sent twice. "
                f"Check that this machine's clock is right, to within {CLOCK_SECONDS // 60} minutes. "
                f"If it is: {REPORT_IT}"
            )
        if await find(self._key("never sent")):
            raise Problem(f"A key that was never sent found a message, so a post could be lost. {REPORT_IT}")
        return "by its key, as after a crash"

    async def _text_of(self, thread: Thread, name: str) -> str:
        page = await _patiently(lambda: self.platform.read(thread, limit=50))
        return next((message.text for message in page.messages if message.id == self._ids[name]), "")

    async def _check_edit(self, thread: Thread) -> str:
        await self.edit(thread, "post", say("A post, which has been edited."))
        if "edited" not in await self._text_of(thread, "post"):
            raise Problem(f"The edit was accepted, but the message does not read back changed. {REPORT_IT}")
        return "reads back changed"

    async def _check_upload(self, thread: Thread) -> str:
        file = File("selftest.txt", "text/plain", b"An upload by the self-test.\n")
        await self._pace()
        self._ids["upload"] = await _patiently(lambda: self.platform.upload(thread, file, self._key("upload")))
        return file.name

    async def _check_largest(self, thread: Thread) -> str:
        def message(size: int) -> Message:
            return Message((Markdown(f"{(FILLER * (size // len(FILLER) + 1))[:size]} {LAST_WORD}"),))

        size = bisect_left(range(MAX_TRIED), True, key=lambda size: not self.platform.fits(message(size))) - 1
        await self.post(thread, "largest", message(size))
        if LAST_WORD not in await self._text_of(thread, "largest"):
            raise Problem(f"The message does not read back whole, so a long answer could lose its end. {REPORT_IT}")
        return f"{size + 1 + len(LAST_WORD):,} characters, read back whole"

    async def _check_history(self, thread: Thread) -> str:
        posted = [*filter(None, [thread.id]), *self._ids.values()]
        page = await _patiently(lambda: self.platform.read(thread, limit=50))
        found = [message for message in page.messages if message.id in posted]
        if [message.id for message in found] != posted:
            raise Problem(f"The thread does not read back whole and in the order of its posts. {REPORT_IT}")
        # Catching up after downtime reads a channel from a time, and needs the newest messages of that span.
        page = await _patiently(lambda: self.platform.read(self._channel, since=1, limit=5))
        if not any(message.sent >= found[0].sent for message in page.messages):
            raise Problem(
                f"The channel's newest messages were not read, so a mention in downtime could be missed. {REPORT_IT}"
            )
        return f"{len(posted)} messages in order, and the channel's newest"


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Sits out one rate limit. An outage is not tried again, since the post may have been stored."""
    has_waited = False
    while True:
        try:
            return await call()
        except TryLater as delay:
            if has_waited or not delay.seconds or delay.seconds > MAX_WAIT:
                cure = "Wait a few minutes" if delay.seconds else "Check the network and any proxy"
                raise Problem(f"{delay} {cure}, and run the self-test again.") from delay
            await asyncio.sleep(delay.seconds)
            has_waited = True
