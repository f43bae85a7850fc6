"""Shows a session as plain lines: what was asked for on stdout, and everything else on stderr."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from threadhand.adapters.terminal import trace
from threadhand.adapters.terminal.ansi import Ansi, put, safe
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.session.events import Compacted, Ended, Entry, Finished, Replied, ThreadNotice
from threadhand.session.request import Call, Request
from threadhand.views.blocks import Message
from threadhand.views.status.message import receipt_line, receipt_notes
from threadhand_tools.text.secrets import mask


class Screen:
    session: Session
    resume: str
    """What the person types to continue."""

    def __init__(self) -> None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self.ansi = Ansi.of(sys.stderr)
        self._held: list[tuple[str, TextIO]] | None = None

    def begin(self, session: Session, resume: str) -> None:
        self.session, self.resume = session, resume

    def note(self, text: str, style: str = "dim") -> None:
        self.write(self.ansi.paint(text, style), sys.stderr)

    def message(self, message: Message) -> None:
        """A command's answer."""
        self.write(Ansi.of(sys.stdout).message(message), sys.stdout)

    def progress(self, progress: Progress) -> None:
        if progress.kind == "restart" and progress.text:
            self.note(progress.text, "yellow")

    def entry(self, entry: Entry) -> None:
        state = self.session.state
        match event := entry.event:
            case Replied():
                self.reply(event, state.requests[-1].rounds[-1].calls)
            case Finished():
                self.result(state.calls[event.call])
            case Compacted():
                self.note("Older rounds were summarised, to make room.")
            case Ended():
                self.ending(next(each for each in reversed(state.requests) if each.ended is event), event)

    def reply(self, reply: Replied, calls: list[Call]) -> None:
        self.words(reply)
        for call in calls:
            self.write(trace.opening(self.ansi, call, self.masked(trace.arguments_of(call))), sys.stderr)

    def words(self, reply: Replied) -> None:
        if reply.calls and reply.text.strip():
            self.note(reply.text.strip(), "")

    def result(self, call: Call) -> None:
        self.write(trace.closing(self.ansi, call, self.session.thread.channel), sys.stderr)

    def answer(self, text: str) -> None:
        self.write(safe(text).strip("\n"), sys.stdout)

    def ending(self, request: Request, ended: Ended) -> None:
        if ended.reason == "answered":
            self.answer(request.rounds[-1].reply.text)
            if request.rounds[-1].reply.cut_off:
                self.note("The answer was cut off at the model's output limit (max_output_tokens).", "yellow")
        if ended.detail:
            self.note(ended.detail, "red" if ended.reason == "failed" else "yellow")
        self.note("\n".join([receipt_line(request), *map(Ansi().block, receipt_notes(request))]))
        if ended.reason not in ("answered", "stopped"):
            verb = {"failed": "retry", "budget": f"add ${ended.extension:,.2f} and continue"}.get(ended.reason)
            self.note(f"To {verb or 'continue'}: {self.resume}", "bold")

    def announcement(self, announced: ThreadNotice, files: list[Path], patch: str) -> None:
        stream = sys.stderr if self.session.state.active else sys.stdout
        ansi = Ansi.of(stream)
        parts = [
            self.prose(announced.text) if announced.text else "",
            ansi.quote(announced.verbatim) if announced.verbatim else "",
            "\n".join(ansi.rows(patch, "diff")) if patch else "",
        ]
        for part in filter(None, parts):
            self.write(part, stream)
        for file in files:
            self.note(f"Saved {file}", "")

    def prose(self, markdown: str) -> str:
        """Prints a notice as Markdown source, without the backslashes that escape its plain text."""
        return safe(re.sub(r"\\([\\`*_\[\]<>|~&#])", r"\1", markdown))

    def masked(self, text: str) -> str:
        return mask(text, self.session.services.shared_tools.secrets)

    def write(self, styled: str, stream: TextIO) -> None:
        if self._held is None:
            self.emit(styled, stream)
        else:
            self._held.append((styled, stream))

    def emit(self, styled: str, stream: TextIO) -> None:
        put(styled, stream)

    @contextmanager
    def working(self) -> Iterator[None]:
        """A context for the time during which the agent runs."""
        yield

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps output back while the person is typing."""
        held = self._held = []
        try:
            yield
        finally:
            self._held = None
            for styled, stream in held:
                self.write(styled, stream)
