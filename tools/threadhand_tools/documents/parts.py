"""What a converter hands to the bot: a document as a run of parts."""

from collections.abc import Sequence
from dataclasses import dataclass

DAMAGED = "is damaged, or is not what it seems to be. Ask for another copy."
ENCRYPTED = "is encrypted. Ask for a copy without a password."


class Refusal(Exception):
    """Why a document cannot be read, as the rest of a sentence that starts with its name."""


@dataclass
class Part:
    text: str = ""
    """Whole lines."""
    page: int = 0
    """The number of the page, slide or sheet that starts here."""
    pictures: Sequence[str] = ()
    """What can be shown of that page: its number in a PDF, or the paths of pictures in an Office file."""
    needs_pictures: bool = False
    """The page cannot be understood from its text, so its pictures are shown unasked."""
    note: str = ""
    """What the reader should know about the whole conversion."""
    entry: tuple[str, int] | None = None
    """The name and the unpacked size of a file in an archive."""
    jpeg: str = ""
    """A picture that was asked for, in base64."""
