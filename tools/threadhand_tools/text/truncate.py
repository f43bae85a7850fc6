"""Cuts a tool's result that is over the limits. Every tool's result passes through here."""

from dataclasses import dataclass

from threadhand_tools.tool import ToolLimits

_NOTICE_BYTES = 120


@dataclass(frozen=True)
class Original:
    """What a text stands for whose middle has been dropped already."""

    size: int
    """In bytes."""
    newlines: int
    lines_before: int
    """In the file that holds it."""


def truncate(text: str, limits: ToolLimits, *, rest: str = "", original: Original | None = None) -> str:
    """Keeps both ends, within the limits with the notice included. `rest` says how to get what was cut."""
    data = text.encode(errors="replace")
    lines = data.count(b"\n") + (0 if data.endswith(b"\n") else 1)
    if len(data) <= limits.result_bytes and lines <= limits.result_lines:
        return text

    rest = " ".join(rest.split("\n")) or "Ask for a smaller part to see them."
    bytes_each = max(0, limits.result_bytes - _NOTICE_BYTES - len(rest.encode(errors="replace"))) // 2
    lines_each = max(1, (limits.result_lines - 1) // 2)
    head = b"\n".join(data[:bytes_each].split(b"\n", lines_each)[:lines_each])
    tail = b"\n".join(data[len(data) - bytes_each :].rsplit(b"\n", lines_each)[-lines_each:])

    original = original or Original(len(data), data.count(b"\n"), 0)
    lines = original.lines_before + original.newlines + (not data.endswith(b"\n"))
    first, last = original.lines_before + head.count(b"\n") + 1, lines - tail.removesuffix(b"\n").count(b"\n")
    cut = original.size - len(head) - len(tail)
    notice = f"[{cut:,} bytes cut here, between lines {first:,} and {last:,} of {lines:,}. {rest}]"
    # A cut may fall inside a character.
    return f"{head.decode(errors='ignore')}\n{notice}\n{tail.decode(errors='ignore')}"
