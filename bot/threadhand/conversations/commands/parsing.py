"""Tells a command from a task, in what somebody typed."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from threadhand.conversations.commands.command import MANY_LINES, Command

PUNCTUATION = ".,;:!?…。！？"
POLITE_WORDS = ("please", "pls", "now", "now please")
_MARKED_UP = re.compile(rf"([`*_]{{1,3}}|[\"“])\s*(.+?)\s*(?:\1|”)[{PUNCTUATION}]*", re.DOTALL)
MAX_MARKED_UP = 200


@dataclass(frozen=True)
class TypedCommand:
    """A command as somebody typed it."""

    name: str
    """Not in the table if it is mistyped."""
    argument: str
    commands: Mapping[str, Command] = field(compare=False, repr=False)

    @property
    def fits(self) -> bool:
        """The command exists, and takes this argument."""
        command = self.commands.get(self.name)
        return bool(command and re.fullmatch(command.syntax, self.argument, re.IGNORECASE))

    @property
    def meant(self) -> str:
        """The command that the name is closest to, if any is close."""
        return next(iter(get_close_matches(self.name[:20], self.commands, 1, 0.74)), "")

    @property
    def is_stop(self) -> bool:
        """`stop` is carried out whatever follows the word."""
        return self.name == "stop"

    @property
    def needs_thread(self) -> bool:
        return self.fits and self.commands[self.name].in_thread

    @property
    def is_confidential(self) -> bool:
        return self.fits and self.commands[self.name].confidential

    @property
    def checks_access(self) -> bool:
        return self.fits and self.commands[self.name].checks_access

    @property
    def is_slow(self) -> bool:
        return self.fits and self.commands[self.name].slow


def _typed(text: str, commands: Mapping[str, Command]) -> TypedCommand:
    """Drops what people add out of habit: the full stop, and "please". Free text, such as a title, is kept whole."""
    name, *words = text.split() or [""]
    name, argument = name.lower().rstrip(PUNCTUATION), " ".join(words)
    if not (command := commands.get(name)):
        return TypedCommand(name, argument, commands)
    if MANY_LINES in command.syntax:
        argument = "".join(text.split(maxsplit=1)[1:]).strip()
    elif ".*" not in command.syntax:
        argument = argument.rstrip(PUNCTUATION + " ")
        argument = "" if argument.lower() in POLITE_WORDS else argument
    return TypedCommand(name, argument, commands)


def _caught(text: str, commands: Mapping[str, Command]) -> TypedCommand | None:
    parts = ((name, command.catch(text)) for name, command in commands.items())
    return next((TypedCommand(name, part, commands) for name, part in parts if part), None)


def _without_markup(text: str) -> str:
    """A command copied from the help or the manual comes as code, in bold or in quotes."""
    marked = _MARKED_UP.fullmatch(text) if len(text) <= MAX_MARKED_UP else None
    return marked[2] if marked else text


def parse_typed(text: str, prefix: str, commands: Mapping[str, Command]) -> TypedCommand | None:
    """`!important` and `/etc/hosts is wrong` resemble no command, so they stay messages."""
    if caught := _caught(text, commands):
        return caught
    text = _without_markup(text)
    if prefix == "!":
        text = re.sub(r"(?i)^[!！](threadhand\s+)?", "!", text)
    if not text.startswith(prefix) or text[len(prefix) : len(prefix) + 1].isspace():
        return None
    typed = _typed(text.removeprefix(prefix), commands)
    return typed if typed.meant else None


def parse_slash(text: str, projects: Collection[str], commands: Mapping[str, Command]) -> TypedCommand | None:
    """A command only if all of it fits: `delete the old flags` and `project plan review` are tasks."""
    typed = _caught(text, commands) or _typed(_without_markup(text).removeprefix("!") or "help", commands)
    name, _, ref = typed.argument.lower().partition(" ")
    if typed.name == "project" and ref and name not in map(str.lower, projects):
        return None
    return typed if typed.fits or (typed.meant and not typed.argument) else None


def parse_mention(text: str, commands: Mapping[str, Command]) -> TypedCommand | None:
    """For words addressed to the bot: `help`, `/status` and `/threadhand undo` are commands, and `undo` is a task."""
    text = _without_markup(text)
    words = re.sub(r"(?i)^/(threadhand\s+|th\s+)?", "", text)
    typed = _typed(words, commands)
    return typed if typed.fits and (words != text or commands[typed.name].bare) else None
