"""Questions and answers that the steps of the guided set-up share."""

import re
from collections.abc import Sequence
from getpass import getpass

from threadhand.errors import Problem


def ask_secret(question: str) -> str:
    return getpass(f"{question} ").strip().strip("\"'")


def fault_line(problem: Problem) -> str:
    """Leaves out the advice to run `threadhand setup`, since it is running."""
    return "✗ " + re.sub(r"(\. Set \S+, or|, then) run `threadhand setup`", "", str(problem))


def matches(answer: str, names: Sequence[str], numbered: int | None = None) -> list[str]:
    """The names that an answer may mean: by number, by name or by a part of a name.

    `numbered` is how many of the names were shown with a number. Unset: all.
    """
    numbers = {str(number): name for number, name in enumerate(names[:numbered], 1)}
    if name := numbers.get(answer.removesuffix(".")):
        return [name]
    exact = [name for name in names if name.lower() == answer.lower()]
    return exact or [name for name in names if answer.lower() in name.lower()]
