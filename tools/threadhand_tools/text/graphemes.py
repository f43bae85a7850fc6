"""Cuts text between what a reader takes for characters, so that an emoji or a letter with its marks stays whole."""


def boundary(text: str, index: int) -> int:
    """The last place at or before `index` where the text can be cut."""
    if not 0 < index < len(text) or text[index - 1 : index + 1].isascii():
        return index
    # wcwidth is slow to import, and most text never needs it.
    from wcwidth import grapheme_boundary_before

    return grapheme_boundary_before(text, index + 1)


def head(text: str, characters: int) -> str:
    """The start of the text, in at most so many code points."""
    return text[: boundary(text, characters)]
