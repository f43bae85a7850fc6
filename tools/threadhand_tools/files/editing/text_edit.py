"""Runs edits on a file's text, keeping its encoding, BOM and line endings, and explains a failed match."""

from collections.abc import Callable, Sequence

from threadhand_tools.files.editing.matching import NoMatch, nearest_lines
from threadhand_tools.files.guards import CheckedPath
from threadhand_tools.files.read import refuse_binary
from threadhand_tools.text.encoding import BOM, chosen_encoding, decode, encode, has_cr_endings
from threadhand_tools.text.likely_secrets import mask_assignments
from threadhand_tools.text.secrets import MASK, mask
from threadhand_tools.tool import CallContext, ToolError

UNDECODED = "\ufffd"


def edit_text(
    target: CheckedPath, before: bytes, edits: Sequence[Callable[[str], str]], asked: str | None, context: CallContext
) -> bytes:
    """Each edit gets the text that the one before it made. `asked` replaces a guessed encoding."""
    place = target.place
    refuse_binary(place, before[:4096])
    encoding = chosen_encoding(place.shown, before, asked)
    text = decode(place.shown, before, encoding)
    bom = BOM if text.startswith(BOM) else ""
    text = text.removeprefix(bom)
    if cr_endings := has_cr_endings(text):
        text = text.replace("\r", "\n")
    for number, edit in enumerate(edits, 1):
        try:
            text = edit(text)
        except ToolError as error:
            which = f", edit {number} of {len(edits)} (none was made)" if len(edits) > 1 else ""
            hint = _hint(target, text, error.wanted, context) if isinstance(error, NoMatch) else ""
            raise ToolError(f"{place.shown}{which}: {error}{hint}") from None
    if cr_endings:
        text = text.replace("\r\n", "\n").replace("\n", "\r")
    return encode(place.shown, bom + text, encoding, before)


def _hint(target: CheckedPath, text: str, wanted: str, context: CallContext) -> str:
    if MASK in wanted:
        return f" {MASK} stands for a hidden value: match only the text around it."
    if UNDECODED in wanted:
        return f" {UNDECODED} stands for bytes that could not be decoded: match only the text around it."
    if target.guarded_names:
        return ""
    shown = text.encode(errors="surrogateescape").decode(errors="replace")
    if target.holds_secrets:
        shown = mask_assignments(shown)
    # A secret of several lines is masked line by line, so that line numbers hold.
    masked = mask(shown, [line for secret in context.secrets for line in secret.splitlines()])
    nearest = nearest_lines(masked, wanted) if masked else ""
    return f" The nearest lines:\n{nearest}" if nearest else ""
