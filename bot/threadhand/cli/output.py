"""Plain lines for a terminal or a pipe. No text can carry a control sequence through them."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import TextIO

WIDEST_COLUMN = 40
"""A longer cell shifts the rest of its own row, and does not widen the column."""


def is_interactive() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def say(*lines: str) -> None:
    _write(sys.stdout, lines)


def complain(*lines: str) -> None:
    _write(sys.stderr, lines)


def _write(stream: TextIO, lines: Sequence[str]) -> None:
    from threadhand.views.text import visible

    text = visible("".join(f"{line}\n" for line in lines))
    print(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), end="", file=stream, flush=True)


def table(rows: Sequence[Sequence[str]]) -> None:
    """Prints one line for each row. Line breaks in a cell become spaces."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


async def typed_lines() -> AsyncIterator[str]:
    """The lines of stdin, for a command that must also do something else while it waits for one."""
    import asyncio
    import threading

    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        # Unbuffered, since Python cannot exit while a thread holds the lock of `sys.stdin`.
        # The RuntimeError comes from a loop that has closed meanwhile.
        with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as stdin:
            for line in stdin:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line.decode(errors="replace")


def ask(question: str) -> str:
    return input(f"{question} ").strip()


def agrees(question: str, *, default: bool = False) -> bool:
    while True:
        answer = ask(f"{question} [{'Y/n' if default else 'y/N'}]").lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default
