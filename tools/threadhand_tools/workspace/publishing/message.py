"""A commit's message, in which only the bot can say who asked for it or vouches for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from threadhand_tools.tool import ToolError

MAX_MESSAGE = 60_000
# `git log` hands these to a terminal, which acts on them or reorders the text around them.
_CONTROL = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_CREDIT = re.compile(r"^[^\S\n]*[\w-]+-by[^\S\n]*:.*", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Credit:
    """Whom a commit names. `requesters` are names, and the others are `Name <address>`."""

    requesters: Sequence[str]
    committer: str = ""
    """The bot's account on a forge."""
    author: str = ""
    coauthors: Sequence[str] = ()


def commit_message(text: str, requesters: Sequence[str], committer: str, coauthors: Sequence[str] = ()) -> str:
    """A line such as `Reviewed-by:` is quoted, so that git does not take it for a trailer.

    The committer's own sign-off stays, since some projects demand it.
    """
    text = without_controls(text).strip()
    if not text or len(text) > MAX_MESSAGE:
        raise ToolError(f"Give a title. The commit's message may have at most {MAX_MESSAGE:,} characters.")
    text = _CREDIT.sub(lambda line: line[0] if line[0] == f"Signed-off-by: {committer}" else f"> {line[0]}", text)
    trailers = [*(f"Requested-by: {name}" for name in requesters), *(f"Co-authored-by: {each}" for each in coauthors)]
    credit = "\n".join(without_controls(" ".join(trailer.split())) for trailer in trailers)
    # Git reads trailers from the last paragraph only.
    separator = "\n" if text.endswith(f"\nSigned-off-by: {committer}") else "\n\n"
    return f"{text}{separator}{credit}".rstrip() + "\n"


def without_controls(text: str) -> str:
    return _CONTROL.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", re.sub(r"\r\n?", "\n", text))
