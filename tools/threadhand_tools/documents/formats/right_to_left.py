"""Turns Hebrew and Arabic from the order in which a page draws them into the order of reading."""

import re

_LETTERS = "\\u0590-\\u065f\\u066a-\\u06ef\\u06fa-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc"
"""Without the Arabic digits, which run from left to right."""
_LETTER = re.compile(f"[{_LETTERS}]")
_MIRRORED = str.maketrans("()[]", ")(][")
_STRETCH = re.compile(f"[{_LETTERS}](?:[^A-Za-z]*[{_LETTERS}])?")
_LEFT_TO_RIGHT = re.compile(f"[A-Za-z](?:[^{_LETTERS}]*[A-Za-z0-9])?|\\d+(?:[.,:/-]\\d+)*%?")


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and bool(_LETTER.search(text))


def in_reading_order(drawn: str) -> str:
    """`drawn` is one phrase from left to right. It is read from the right if most of its letters are."""
    if not has_right_to_left(drawn):
        return drawn
    if 2 * len(_LETTER.findall(drawn)) > sum(map(str.isalpha, drawn)):
        return _reversed(drawn)
    return _STRETCH.sub(lambda stretch: _reversed(stretch[0]), drawn)


def _reversed(drawn: str) -> str:
    """Numbers and Latin words are turned twice, and so keep their order."""
    return _LEFT_TO_RIGHT.sub(lambda words: words[0][::-1], drawn)[::-1].translate(_MIRRORED)
