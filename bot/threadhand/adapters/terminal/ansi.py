"""Text for a terminal. The only control sequences in it are the colours that are added here."""

import os
import re
import signal
from dataclasses import dataclass
from typing import TextIO

from threadhand.views.blocks import Block, Bold, Code, Line, Link, Message, Mono, Ping, Span
from threadhand.views.text import visible

STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
DIFF_STYLES = {"+++": "bold", "---": "bold", "+": "green", "-": "red", "@@": "cyan"}
GUTTER = "│ "
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]+")


def safe(text: str) -> str:
    """Names control characters. Unlike `visible`, this keeps the joiners that emoji and scripts need."""
    return _CONTROLS.sub(lambda run: visible(run[0]), text.replace("\r\n", "\n"))


def put(styled: str, stream: TextIO) -> None:
    try:
        print(styled, file=stream, flush=True)
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Raising would look like a fault of the model or a tool.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)


@dataclass(frozen=True)
class Ansi:
    coloured: bool = False

    @classmethod
    def of(cls, stream: TextIO) -> "Ansi":
        return cls(stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")

    def paint(self, text: str, style: str = "") -> str:
        return f"\x1b[{STYLES[style]}m{safe(text)}\x1b[0m" if self.coloured and style and text else safe(text)

    def quote(self, text: str, language: str = "", *, style: str = "", indent: str = "  ") -> str:
        """Puts a bar before each line, so that untrusted text cannot look like Threadhand's own output."""
        margin = indent + self.paint(GUTTER, "dim")
        return "\n".join(margin + row for row in self.rows(text, language, style))

    def rows(self, text: str, language: str = "", style: str = "") -> list[str]:
        rows = safe(text).removesuffix("\n").split("\n")
        return [self.paint(row, _diff_style(row) if language == "diff" else style) for row in rows]

    def message(self, message: Message) -> str:
        return "\n".join(map(self.block, message.blocks))

    def block(self, block: Block) -> str:
        if isinstance(block, Line):
            return "".join(map(self._span, block.spans))
        return self.quote(block.text, block.language) if isinstance(block, Code) else safe(block.text)

    def _span(self, span: Span) -> str:
        match span:
            case Bold():
                return self.paint(span.text, "bold")
            case Mono():
                return self.paint(span.text, "cyan")
            case Link():
                return safe(f"{span.text} ({span.url})")
            case Ping():
                return ""
        return safe(span)


def _diff_style(row: str) -> str:
    return next((style for start, style in DIFF_STYLES.items() if row.startswith(start)), "")
