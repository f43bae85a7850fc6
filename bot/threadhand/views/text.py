"""Untrusted text and figures, made fit to show."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from threadhand.session.messages import Usage, total_usage
from threadhand.views.blocks import Message, line
from threadhand_tools.text.graphemes import head

Fits = Callable[[Message], bool]

_UNUSUAL = re.compile(r"[^\t\n -~]+")
# Python calls these printable, but they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# Joiners that belong to an emoji, or to the spelling of a word in Persian or an Indic script.
_JOINERS = re.compile(
    "((?<=[\u2190-\u2bff\U0001f000-\U0001faff])(?:\ufe0f\u200d?|\u200d)|(?<=[\u0620-\u0dff])[\u200c\u200d])"
)


def visible(text: str) -> str:
    """Names each character that would be invisible, or would move the text around it."""
    return _UNUSUAL.sub(lambda run: _named(run[0]), text)


def _named(run: str) -> str:
    if run.isprintable() and not _BLANK.search(run):
        return run
    return "".join(
        char if char.isprintable() and not _BLANK.match(char) else "␍" if char == "\r" else f"⟨U+{ord(char):04X}⟩"
        for char in run
    )


def cut(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{head(text, characters - 1)}…"


def tail(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"…{text[1 - characters :]}"


def brief(text: str, characters: int = 80) -> str:
    """One line, however long and strange the text is."""
    pieces = _JOINERS.split(" ".join(text[: characters * 4].split()))
    pieces[::2] = map(visible, pieces[::2])
    return cut("".join(pieces), characters)


def escaped(text: str) -> str:
    """Plain text as Markdown."""
    return re.sub(r"[\\`*\[\]<>|~&#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    if seconds >= 3_600:
        return f"{int(seconds // 3_600)} h {int(seconds % 3_600 // 60)} min"
    return f"{int(seconds // 60)} min {int(seconds % 60)} s"


def dollars(cost: float) -> str:
    return "<$0.01" if 0 < cost < 0.01 else f"${cost:,.2f}"


def spending(parts: Sequence[Usage]) -> list[str]:
    if not parts:
        return []
    usage = total_usage(parts)
    tokens = usage.input_tokens + usage.output_tokens
    cost = "cost unknown" if usage.cost is None else dollars(usage.cost)
    if not tokens:
        return [cost]
    return [count(tokens, "token"), f"{cost} (an estimate)" if usage.estimated and usage.cost is not None else cost]


def fitted(message: Message, fits: Fits) -> Message:
    """Drops blocks from the end until it fits, and says so."""
    blocks = message.blocks[:200]
    shown = message
    while blocks and not fits(shown):
        blocks = blocks[:-1]
        shown = replace(message, blocks=(*blocks, line(f"…and {len(message.blocks) - len(blocks)} more.")))
    return shown
