"""Finds a deny or ask rule's words in a command that spells them another way."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from threadhand.policy.shell.parsing import Command
from threadhand.policy.shell.programs import arguments, has_flag, program

Match = Literal["yes", "maybe", "no"]

_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn")
_SAME_FLAGS = {
    "rm": (("-r", "-R", "--recursive"), ("-f", "--force")),
    "git": (("-f", "--force", "--force-with-lease"), ("-d", "--delete")),
    **dict.fromkeys(("chmod", "chown"), (("-R", "--recursive"),)),
    **dict.fromkeys(_PACKAGE_MANAGERS, (("-g", "--global"),)),
}
_PACKAGE_VERBS = {"i": "install", "add": "install", "rm": "uninstall", "remove": "uninstall", "t": "test"}


def resembles(command: Command, prefix: Sequence[str]) -> Match:
    """The program in any folder, options in any order and long or short, other options in between."""
    name = _family(program(command))
    if name != _family(prefix[0].rpartition("/")[2].lower()):
        return "no"
    unsure: Match = "no" if all(word.literal for word in command) else "maybe"
    wanted = [usual for word in prefix[1:] if not word.startswith("-") and (usual := _usual(name, word))]
    after_option = False
    for index, word in enumerate(command[1:], 1):
        if not wanted:
            break
        usual = _usual(name, word.text)
        if usual == wanted[0]:
            wanted.pop(0)
        # The order of what rm deletes means nothing.
        elif usual and not (after_option or word.text.startswith(("-", "+")) or name == "rm"):
            return "no" if all(word.literal for word in command[: index + 1]) else "maybe"
        after_option = word.text.startswith("-")
    words = arguments(command)
    if name == "git" and "push" in words:
        words += [flag for mark, flag in (("+", "-f"), (":", "-d")) if any(word.startswith(mark) for word in words)]
    if not all(_has(name, words, flag) for flag in prefix[1:] if flag.startswith("-")):
        return unsure
    return unsure if wanted else "yes"


def _family(name: str) -> str:
    versioned = re.fullmatch(r"(python|pip)[\d.]+", name)
    return versioned[1] if versioned else name.replace("apt-get", "apt")


def _usual(name: str, word: str) -> str:
    """Empty for a word that may be left out."""
    if name in _PACKAGE_MANAGERS:
        return "" if word in ("run", "run-script") else _PACKAGE_VERBS.get(word, word)
    return posixpath.normpath(word)


def _has(name: str, words: list[str], flag: str) -> bool:
    if flag.startswith("--") and "=" in flag:
        option, _, value = flag.partition("=")
        return flag in words or (option, value) in pairwise(words)
    parts = [flag] if flag.startswith("--") else [f"-{letter}" for letter in flag[1:]]
    spellings = (next((same for same in _SAME_FLAGS.get(name, ()) if part in same), (part,)) for part in parts)
    return flag in words or all(has_flag(words, *same) for same in spellings)
