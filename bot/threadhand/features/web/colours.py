"""Asks the lexer's process for the colours of code. Whatever it cannot colour in time stays plain."""

import atexit
import json
import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import pygments

from threadhand.features.web import allowance

MAX_SECONDS = 0.5
"""Of CPU time, for one text."""

_turn = threading.Lock()
_process: Popen[str] | None = None


def runs_of(text: str, language: str, file_name: str) -> list[tuple[str, int]]:
    """The class and the length of each stretch of the text, or nothing. Blocks: call it in a thread."""
    global _process
    if allowance.is_spent() or not (language or file_name):
        return []
    with _turn:
        try:
            _process = _process or _start()
            assert _process.stdin and _process.stdout
            print(json.dumps([language, file_name, text, MAX_SECONDS]), file=_process.stdin, flush=True)
            runs, spent = json.loads(_process.stdout.readline())
        except (OSError, ValueError):
            _end()
            runs, spent = [], MAX_SECONDS
    allowance.spend(spent)
    return list(map(tuple, runs))


@atexit.register
def stop() -> None:
    """The next text starts the process again."""
    with _turn:
        _end()


def _start() -> Popen[str]:
    """It gets none of the bot's environment, and ends when its input does."""
    return Popen(
        [sys.executable, "-P", Path(__file__).with_name("lexer.py")],
        cwd="/",
        env={"PYTHONPATH": str(Path(pygments.__file__).parents[1])},
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        encoding="ascii",
        start_new_session=True,
    )


def _end() -> None:
    global _process
    if _process:
        with suppress(BrokenPipeError), _process:
            _process.kill()
    _process = None
