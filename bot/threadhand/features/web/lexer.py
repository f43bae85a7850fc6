"""The program that colours code: a line of JSON in for each text, and one out.

Many of Pygments' expressions take quadratic time or worse, during which `re` holds the interpreter's lock. A thread
cannot be stopped, so they run in this process, which can.
"""

import json
import signal
import sys
import time
from functools import lru_cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, String, _TokenType
from pygments.util import ClassNotFound

_CLASSES = (
    (Comment, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword, "k"),
    (Name.Tag, "f"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Builtin, "n"),
    (Generic.Inserted, "i"),
    (Generic.Deleted, "d"),
)


@lru_cache(maxsize=256)
def _lexer(language: str, file_name: str) -> Lexer | None:
    try:
        found = find_lexer_class_for_filename(file_name) if file_name else find_lexer_class_by_name(language)
    except ClassNotFound:
        return None
    return found(stripnl=False, ensurenl=True) if found else None


@lru_cache(maxsize=256)
def _class_of(kind: _TokenType) -> str:
    return next((name for family, name in _CLASSES if kind[: len(family)] == family), "")


def _runs(lexer: Lexer, text: str) -> list[tuple[str, int]]:
    """The class and the length of each stretch. None at all from a lexer that changes the text."""
    tokens = list(lexer.get_tokens(text))
    if "".join(value for _, value in tokens) != text:
        return []
    stretches = groupby(tokens, lambda token: _class_of(token[0]))
    return [(name, sum(len(value) for _, value in stretch)) for name, stretch in stretches]


def main() -> None:
    """SIGPROF ends the process when a text has used up its CPU time."""
    for line in sys.stdin:
        language, file_name, text, seconds = json.loads(line)
        lexer, began = _lexer(language, file_name), time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        runs = _runs(lexer, text) if lexer else []
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps([runs, time.thread_time() - began]), flush=True)


if __name__ == "__main__":
    main()
