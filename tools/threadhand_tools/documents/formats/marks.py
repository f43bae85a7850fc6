"""How text shows what is more than its letters: a comment, a tracked change, a raised figure. Alike in all formats.

anydoc keeps only the letters, so these marks are written into a document before it converts it. It would put a
backslash before a bracket, so they are made of stand-ins from a private range, which `finish` replaces.
"""

import re

OPEN, CLOSE, RAISE, LOWER, LEVEL, PAGE = map(chr, range(0xF8E0, 0xF8E6))
MERGED = "[merged with the cell above]"
_STAND_INS = str.maketrans("[]", OPEN + CLOSE)
_BRACKETS = str.maketrans(OPEN + CLOSE, "[]", RAISE + LOWER + LEVEL)
_SHIFTED = re.compile(f"([{RAISE}{LOWER}])((?:[^{RAISE}{LOWER}{LEVEL}]|{LEVEL}\\1)*){LEVEL}")
# Symbol and Wingdings draw their own signs at the places of Latin letters, or at those plus 0xF000.
_SYMBOL_FONTS = {
    "symbol": dict(
        zip(
            "abcdefghiklmnpqrstuwxyzDFGLPQSW£³¹»±´¸®¬°¥Ö·-",
            "αβχδεφγηικλμνπθρστυωξψζΔΦΓΛΠΘΣΩ≤≥≠≈±×÷→←°∞√•−",
            strict=True,
        )
    ),
    "wingdings": dict(zip("þý¨oqüûàèßJL§", "☑☒☐☐☐✓✗→→←☺☹▪", strict=True)),
    "wingdings 2": dict(zip("RST£PO", "☑☒☒☐✓✗", strict=True)),
}


def shifted(text: str, *, up: bool) -> str:
    """`10^6`, `H_2O` and `x^(n+1)`."""
    if not (bare := text.strip()) or bare in "®™©°":
        return text
    is_simple = re.fullmatch(r"[-−]?\w+|\W+|\[.*", bare)
    return text.replace(bare, ("^" if up else "_") + (bare if is_simple else f"({bare})"))


def comment(author: str, text: str) -> str:
    return f"[Comment{f' by {author}' if author.strip() else ''}: {' '.join(text.split())}]"


def change(kind: str, author: str) -> str:
    """The start of a tracked change's mark. Its text and a bracket follow."""
    return f"[{kind}{f' by {author}' if author else ''}: "


def symbols(font: str, text: str) -> str:
    """What `text` looks like in `font`."""
    if (signs := _SYMBOL_FONTS.get(font.lower())) is None:
        return text
    letters = (chr(ord(each) & 0xFF) if ord(each) >> 8 == 0xF0 else each for each in text)
    is_plain = re.compile(r"[ \d(),./+=<>%:\u0100-\uffff]" if font.lower() == "symbol" else r"[ \u0100-\uffff]").match
    return "".join(signs.get(each) or (each if is_plain(each) else "[symbol]") for each in letters)


def unescapable(mark: str) -> str:
    return mark.translate(_STAND_INS)


def finish(markdown: str) -> str:
    """Word often splits a raised number into several runs, so neighbours are joined."""
    joined = _SHIFTED.sub(lambda match: shifted(match[2].translate(_BRACKETS), up=match[1] == RAISE), markdown)
    return joined.translate(_BRACKETS)
