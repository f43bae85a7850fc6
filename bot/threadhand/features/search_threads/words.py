"""Splits text into the words that are indexed, so that a search finds the same on every database.

Left to themselves the three disagree: PostgreSQL takes `price.py` for one word, and MySQL skips `ci` and `will`.
"""

import re
import unicodedata

MAX_WORD = 40
_PADDED_TO = 6
"""Longer than MySQL's shortest indexed word, and than each of its stop words."""
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Japanese and Chinese have no spaces, so each character counts as a word."""
_WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=[a-z]{4})(ing|ed|es|s|e)$")
_SHORTEST_PREFIX = 4


def words_of(text: str) -> list[str]:
    """Each word once, in order, in lower case and without accents."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(char for char in decomposed if not unicodedata.category(char).startswith("M"))
    return list(dict.fromkeys(word[:MAX_WORD] for word in _WORD.findall(text.casefold())))


def indexed(word: str) -> str:
    return word.ljust(_PADDED_TO, "_")


def term_for(word: str) -> tuple[str, bool]:
    """What to look up for a query's word, and whether as a prefix. `deploys` finds `deployed`, and `42` only itself."""
    if len(word) < _SHORTEST_PREFIX or word.isdecimal():
        return indexed(word), False
    return _ENDING.sub("", word), True


def count_matches(query: list[str], text: str) -> int:
    """How many of the query's words the text has."""
    words = [indexed(word) for word in words_of(text)]
    return sum(
        any(word.startswith(term) if is_prefix else word == term for word in words)
        for term, is_prefix in map(term_for, query)
    )
