"""Shows a session as it happens. Finished lines scroll away, and what is under way is redrawn below them."""

import asyncio
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live as Region
from rich.spinner import Spinner
from rich.text import Text

from threadhand.adapters.terminal.ansi import safe
from threadhand.adapters.terminal.markdown import drawn, joined, settled_length
from threadhand.adapters.terminal.screen import Screen
from threadhand.agent.progress import Progress
from threadhand.session.events import Ended, Replied
from threadhand.session.request import Call, Request
from threadhand.views.status.live import LiveProgress
from threadhand.views.status.message import call_line
from threadhand.views.text import tail

FRAME_SECONDS = 0.1
LOCAL_MODES = 3
SHOWN_CALLS = 4
OUTPUT_ROWS = 5
TAIL_CHARACTERS = 4_000


class LiveScreen(Screen):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._live = LiveProgress()
        self._spinner = Spinner("dots", style="dim")
        self._streamed = ""
        self._printed = 0
        """How many of the streamed characters have been printed, and will not be redrawn."""

    def progress(self, progress: Progress) -> None:
        self._live.take(progress)
        if progress.kind == "text":
            self._streamed += progress.text
        elif progress.kind == "restart":
            if self._printed:
                self.note("(That reply broke off, and does not count.)", "yellow")
            self._streamed, self._printed = "", 0
        super().progress(progress)

    def words(self, reply: Replied) -> None:
        if not reply.text.startswith(self._streamed[: self._printed]):
            self._printed = 0
        self._print(reply.text[self._printed :])
        self._streamed, self._printed = "", 0

    def answer(self, text: str) -> None:
        """Prints nothing, because the reply was shown while it streamed."""

    def ending(self, request: Request, ended: Ended) -> None:
        self._print(self._streamed[self._printed :])
        self._streamed, self._printed, self._live = "", 0, LiveProgress()
        super().ending(request, ended)

    def prose(self, markdown: str) -> str:
        console = Console()
        with console.capture() as capture:
            console.print(joined(drawn(console, markdown)), crop=False)
        return capture.get().rstrip("\n")

    def emit(self, styled: str, stream: TextIO) -> None:
        self._console.print(Text.from_ansi(styled), soft_wrap=True)

    @contextmanager
    def working(self) -> Iterator[None]:
        region = Region(console=self._console, auto_refresh=False, transient=True, vertical_overflow="crop")
        with _without_echo(), region:
            frames = asyncio.create_task(self._animate(region))
            try:
                yield
            finally:
                frames.cancel()
                region.update(Group())

    async def _animate(self, region: Region) -> None:
        while True:
            pending = self._streamed[self._printed :]
            if length := settled_length(pending):
                region.update(Group())
                self._print(pending[:length])
                self._printed += length
            region.update(Group(*self._under_way()), refresh=True)
            await asyncio.sleep(FRAME_SECONDS)

    def _print(self, markdown: str) -> None:
        if markdown.strip():
            self._console.print(
                joined([*([] if self._printed else [[]]), *drawn(self._console, markdown), []]), crop=False
            )

    def _under_way(self) -> Iterator[RenderableType]:
        live, request = self._live, self.session.state.active
        if pending := self._streamed[self._printed :][-TAIL_CHARACTERS:].strip("\n"):
            yield joined(drawn(self._console, pending)[-max(1, self._console.height - 3) :])
        elif live.thinking:
            yield _row(tail(" ".join(live.thinking.split()), self._console.width - 1))
        running: list[Call] = [call for call in request.open_calls if live.shows(call)] if request else []
        for call in running[:SHOWN_CALLS]:
            yield Text.from_ansi(self.ansi.block(call_line(call, live)), no_wrap=True, overflow="ellipsis")
            yield from (_row(f"  │ {row}") for row in live.outputs[call.id].splitlines()[-OUTPUT_ROWS:])
        status = "Working"
        if request:
            seconds = request.elapsed(time.time())
            status = f"Round {len(request.rounds) + (not request.open_calls)} · {seconds:.0f} s · Ctrl-C stops"
        self._spinner.update(text=_row("Stopping" if request and request.stopped_by else status))
        yield self._spinner


@contextmanager
def _without_echo() -> Iterator[None]:
    """Turns the terminal's echo off, or typed keys would appear inside the region that is being redrawn."""
    before = termios.tcgetattr(sys.stdin)
    quiet = list(before)
    quiet[LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _row(text: str) -> Text:
    return Text(safe(text), "dim", no_wrap=True, overflow="ellipsis")
