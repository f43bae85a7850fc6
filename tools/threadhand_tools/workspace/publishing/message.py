"""A commit's message, in which only the bot can say who asked for it or vouches for it."""

import re
from collections.abc import Sequence

from threadhand_tools.tool import ToolError

MAX_MESSAGE = 60_000
# `git log` hands these to a terminal, which acts on them or reorders the text around them.
_CONTROL = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_CREDIT = re.compile(r"^[^\S\n]*[\w-]+-by[^\S\n]*:.*", re.IGNORECASE | re.MULTILINE)


def commit_message(text: str, requesters: Sequence[str], author: str) -> str:
    """A line such as `Reviewed-by:` is quoted, so that git does not take it for a trailer.

    The author's own sign-off stays, since some projects demand it.
    """
    text = without_controls(text).strip()
    if not text or len(text) > MAX_MESSAGE:
        raise ToolError(f"Give a title. The commit's message may have at most {MAX_MESSAGE:,} characters.")
    text = _CREDIT.sub(lambda line: line[0] if line[0] == f"Signed-off-by: {author}" else f"> {line[0]}", text)
    credit = "\n".join(f"Requested-by: {without_controls(' '.join(name.split()))}" for name in requesters)
    # Git reads trailers from the last paragraph only.
    separator = "\n" if text.endswith(f"\nSigned-off-by: {author}") else "\n\n"
    return f"{text}{separator}{credit}".rstrip() + "\n"


def without_controls(text: str) -> str:
    return _CONTROL.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", re.sub(r"\r\n?", "\n", text))
