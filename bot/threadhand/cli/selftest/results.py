"""What a check found, and the table of all of them."""

import textwrap
import traceback
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadhand.errors import Problem
from threadhand_tools.text.secrets import mask

State = Literal["ok", "warn", "FAIL", "skip"]
REPORT_IT = "Please report this, with this table."
WIDTH = 100
PACKAGE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Result:
    name: str
    state: State
    detail: str


class Shortfall(Problem):
    """The bot works without this, but less well."""


class Skipped(Problem):
    """The check could not be made."""


async def result_of(name: str, check: Awaitable[str]) -> Result:
    """`check` returns the words for a success, or raises a `Problem` with the cause and the cure."""
    try:
        return Result(name, "ok", await check)
    except Shortfall as problem:
        return Result(name, "warn", str(problem))
    except Skipped as problem:
        return Result(name, "skip", str(problem))
    except Problem as problem:
        return Result(name, "FAIL", str(problem))
    except Exception as error:
        # An answer of an unforeseen shape is what the self-test is there to find. A traceback would not be masked.
        return Result(name, "FAIL", f"{type(error).__name__}: {error} ({_place(error)}). {REPORT_IT}")


def _place(error: Exception) -> str:
    """The last line of the bot's own code that ran, without this machine's folders."""
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(frame.filename).is_relative_to(PACKAGE)][-1]
    return f"{'/'.join(Path(last.filename).parts[-2:])}:{last.lineno}"


def report(heading: Sequence[str], results: Sequence[Result], secrets: Sequence[str]) -> list[str]:
    lines = [*(mask(line, secrets) for line in heading), ""]
    width = max(len(result.name) for result in results)
    for result in results:
        start = f"{result.state:<4}  {result.name:<{width}}  "
        # Mask first, and never break a word: a secret, an address or a command must stay in one piece.
        lines += textwrap.wrap(
            " ".join(mask(result.detail, secrets).split()),
            WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
    words = {"ok": "passed", "warn": "with a warning", "FAIL": "failed", "skip": "skipped"}
    states = [result.state for result in results]
    return [*lines, "", ", ".join(f"{states.count(state)} {words[state]}" for state in words if state in states) + "."]
