"""One page of a conversation, as quoted text that fits a tool's result."""

import asyncio
from dataclasses import dataclass, field
from datetime import tzinfo

from threadhand.chat.audience import Audience
from threadhand.chat.platform import IncomingMessage, Platform
from threadhand.errors import Problem
from threadhand.features.read_chat.span import exact, shown
from threadhand.session.log import Thread
from threadhand.views.text import brief
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext

PAGE_MESSAGES = 100
REPLIES = 20
"""The newest of each thread that a channel's page shows."""
MAX_THREADS = 15
"""Each costs a call to the platform. A page ends where it would need more."""
MAX_LINKS = 10
THREADS_SECONDS = 30
IN_A_PAGE_CHARACTERS = 2_000
_ROOM_FOR_NOTES = 1_200
_LINES_FOR_NOTES = 8


@dataclass
class Transcript:
    platform: Platform
    audience: Audience
    zone: tzinfo
    context: CallContext
    linked: str
    """The id of the message that the link points at, if there was one."""
    quotes: set[str] = field(default_factory=set)
    """The ids of the messages that were read, and of their authors."""

    async def page(self, thread: Thread, since: float, until: float) -> list[str]:
        """The newest messages of the span that fit, oldest first, and notes on all that is missing."""
        page = await self.platform.read(thread, since=since, until=until, limit=PAGE_MESSAGES)
        room = _Room(self.context)
        deadline = asyncio.get_running_loop().time() + THREADS_SECONDS
        revived = await self._older_threads(thread, since, until, room, deadline) if since and not thread.id else []
        parts: list[str] = []
        older, threads, lacks_linked = page.older, 0, bool(self.linked)
        for message, newer in zip(reversed(page.messages), (None, *reversed(page.messages)), strict=False):
            has_thread = bool(message.replies) and not thread.id
            threads += has_thread
            text = self._quoted(message, room.longest if message.id == self.linked else IN_A_PAGE_CHARACTERS)
            if has_thread and threads <= MAX_THREADS:
                text += await self._replies(message, deadline)
            # The newest message is shown in any case, so that each page gets further.
            if not (room.take(text) and threads <= MAX_THREADS) and newer:
                older = newer.sent
                break
            parts.insert(0, text)
            lacks_linked &= message.id != self.linked
        notes = [f"[{page.withheld}]"] if page.withheld else []
        if older:
            notes.append(f'[Older messages are not shown. For them, call again with until="{exact(older)}".]')
        if lacks_linked:
            notes.append("[The linked message is not on this page.]")
        return [*notes, *(revived + parts or ["[No messages.]"])]

    async def _older_threads(
        self, channel: Thread, since: float, until: float, room: "_Room", deadline: float
    ) -> list[str]:
        """The span's replies in threads that began before it. They get up to half of the room."""
        parts: list[str] = []
        notes: list[str] = []
        try:
            async with asyncio.timeout_at(deadline):
                active = await self.platform.active_threads(channel.channel, since)
                notes += [] if active.is_whole else ["[The channel's oldest threads were not searched for replies.]"]
                older = [thread for thread in active.threads if self.platform.time_of(thread.id) < since]
                left: list[Thread] = []
                read = 0
                for thread in older:
                    if await self.audience.refusal(thread):
                        continue
                    read += 1
                    if read > MAX_THREADS or left:
                        left.append(thread)
                    elif text := await self._news_in(thread, since, until):
                        if room.take_from_half(text):
                            parts.insert(0, text)
                        else:
                            left.append(thread)
                if left:
                    links = " ".join(self.platform.address(thread) for thread in left[:MAX_LINKS])
                    notes.append(f"[{len(left):,} more of the older threads may have replies in this span: {links}]")
        except (Problem, TimeoutError):
            notes.append("[Not all older threads could be searched for replies now. Try again.]")
        room.take("\n".join(notes))
        return notes + parts

    async def _news_in(self, thread: Thread, since: float, until: float) -> str:
        page = await self.platform.read(thread, until=until, limit=REPLIES + 1)
        if not any(message.sent >= since for message in page.messages):
            return ""
        shown = [message for message in page.messages if message.sent >= since or message.id == thread.id]
        heading = f"[Replies in a thread that began earlier. For all of it, read {self.platform.address(thread)}]"
        return heading + _indented([self._quoted(message, IN_A_PAGE_CHARACTERS // 2) for message in shown])

    async def _replies(self, root: IncomingMessage, deadline: float) -> str:
        try:
            async with asyncio.timeout_at(deadline):
                if await self.audience.refusal(root.thread):
                    return ""
                page = await self.platform.read(root.thread, limit=REPLIES + 1)
        except (Problem, TimeoutError):
            return f"\n  [Its {root.replies:,} replies could not be read now. Try its link.]"
        replies = [message for message in page.messages if message.id != root.id]
        lines = ["[Earlier replies are not shown. For them, read its link.]"] if page.older else []
        lines += [self._quoted(reply, IN_A_PAGE_CHARACTERS // 2) for reply in replies]
        return _indented(lines)

    def _quoted(self, message: IncomingMessage, characters: int) -> str:
        """Every line of the text is marked, so that none can pass for a heading or a note."""
        secrets, author = self.context.secrets, message.author
        self.quotes.update((message.id, author.person.id))
        # Masked before the cut, because half of a secret could not be recognised.
        text = mask(message.text, secrets) or ("(The platform hid this message.)" if message.withheld else "")
        lines = [f"> {line}" for line in text[:characters].splitlines() if line.strip()]
        if len(text) > characters:
            cure = "" if message.id == self.linked else " For them, read its link."
            lines.append(f"[{len(text) - characters:,} more characters are not shown.{cure}]")
        if message.attachments:
            lines.append(f"> (Attached, not read: {brief(', '.join(each.name for each in message.attachments), 200)})")
        name = brief(author.person.name.replace("[", " ").replace("]", " "), 60) + (" (app)" if author.is_app else "")
        mark = " (the linked message)" if message.id == self.linked else ""
        return "\n".join([f"{shown(message.sent, self.zone)} {name}{mark} {message.link}".rstrip(), *lines])


def _indented(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in "\n".join(lines).split("\n") if line)


class _Room:
    """What is left of a result's limits."""

    def __init__(self, context: CallContext) -> None:
        self._bytes = context.limits.result_bytes - _ROOM_FOR_NOTES
        self._lines = context.limits.result_lines - _LINES_FOR_NOTES
        self._half = self._bytes // 2, self._lines // 2
        self.longest = max(self._bytes // 2, 200)

    def take_from_half(self, text: str) -> bool:
        """Takes nothing unless half of the room is left afterwards."""
        bytes_left, lines_left = self._bytes - len(text.encode(errors="replace")), self._lines - text.count("\n")
        return bytes_left >= self._half[0] and lines_left >= self._half[1] and self.take(text)

    def take(self, text: str) -> bool:
        self._bytes -= len(text.encode(errors="replace")) + 1
        self._lines -= text.count("\n") + 1
        return self._bytes >= 0 and self._lines >= 0
