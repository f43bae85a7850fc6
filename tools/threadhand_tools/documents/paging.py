"""Prepares converted text for paging by lines."""

import re
from collections.abc import Iterator

from threadhand_tools.text.secrets import mask

# Every character that a model or a chat may take for a line break ends a line.
_LINE = re.compile(r"(?!\Z)(?P<text>[^\n\r\v\f\x85\u2028\u2029]*)(?:\r\n|.|\Z)", re.DOTALL)
_MARKDOWN_ESCAPE = re.compile(r"\\([^\w\s]|_)")


def document_lines(text: str, secrets: tuple[str, ...], width: int) -> Iterator[str]:
    """Masked lines of at most `width` characters. A longer one is wrapped, since no command could show its rest."""
    for line in _LINE.finditer(text):
        yield from _wrap(_masked(line["text"], secrets), width)


def _masked(line: str, secrets: tuple[str, ...]) -> str:
    line = mask(line, secrets)
    if secrets and "\\" in line:
        # A converter puts a backslash before some of a secret's characters, which would hide it from `mask`.
        unescaped = _MARKDOWN_ESCAPE.sub(r"\1", line)
        if (masked := mask(unescaped, secrets)) != unescaped:
            return masked
    return line


def _wrap(line: str, width: int) -> Iterator[str]:
    """Not textwrap, whose time grows with the square of a line that has no spaces."""
    start = 0
    while len(line) - start > width:
        space = line.rfind(" ", start + width // 2, start + width)
        end = space + 1 if space >= 0 else start + width
        yield line[start:end]
        start = end
    yield line[start:]
