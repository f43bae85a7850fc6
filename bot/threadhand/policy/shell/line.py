"""What a shell line means for rules, worked out once a call."""
# ruff: noqa: SIM905

import re
import shlex
from functools import cached_property

from threadhand.policy import hazards, paths
from threadhand.policy.rules import Rule
from threadhand.policy.shell.options import runs_another_program
from threadhand.policy.shell.parsing import Command, Word, is_too_long, parse
from threadhand.policy.shell.programs import arguments, has_flag, program, runs_anything, see_through
from threadhand.policy.shell.readonly import has_unsafe_flag, only_reads
from threadhand.policy.shell.spellings import Match, resembles

_NEEDS_SUBCOMMAND = frozenset("git gh npm pnpm yarn pip uv cargo go docker kubectl helm terraform aws gcloud".split())


class ShellLine:
    def __init__(self, text: str, folder: str) -> None:
        self.too_long = is_too_long(text)
        self.written = parse(text)
        self.seen = see_through(self.written, len(text))
        self.folders, self._knows_folders = paths.folders_of(self.seen, folder)

    def meets(self, rule: Rule) -> Match:
        """Whether a deny or ask rule applies to anything in the line."""
        found: set[Match] = set()
        if rule.command:
            prefix = shlex.split(rule.command)
            matches = {resembles(command, prefix) for command in self.seen.commands}
            found.add("yes" if "yes" in matches else "maybe" if "maybe" in matches or self.seen.opaque else "no")
        if rule.path:
            found.add(self._touches(rule.path))
        return "no" if "no" in found else "maybe" if "maybe" in found else "yes"

    def allowed_by(self, rule: Rule, command: Command) -> bool:
        """Allow rules are taken word for word. With a path too, every further word must be such a path."""
        prefix = shlex.split(rule.command)
        if not prefix or [word.text for word in command[: len(prefix)]] != prefix:
            return False
        if _has_unsafe_option(command) and not _has_unsafe_option(command[: len(prefix)]):
            return False
        if not rule.path:
            return True
        rest = command[len(prefix) :]
        named = paths.named(rest, self.folders)
        only_paths = bool(named) and self._knows_folders and not any(word.text.startswith("-") for word in rest)
        return only_paths and all(paths.covers(rule.path, path) for path in named)

    @cached_property
    def risky_targets(self) -> list[str]:
        changing = [command for command in self.seen.commands if not only_reads(command)]
        words = [*self.seen.writes, *(word for command in changing for word in command[1:])]
        named = paths.named(words, self.folders) + (self.folders if changing else [])
        if any(map(hazards.changes_git_config, changing)):
            named.append(".git/config")
        patterns = (word.text for word in words if not word.literal)
        return hazards.risky_targets([*named, *hazards.names_matching(patterns)], "May change")

    @cached_property
    def destruction(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(hazards.destruction, self.seen.commands))))

    @cached_property
    def acts_remotely(self) -> bool:
        return any(map(hazards.acts_remotely, self.seen.commands))

    @cached_property
    def _words(self) -> list[Word]:
        """Every word that may be a path. A program counts only if it is named with a slash."""
        operands: list[Word] = []
        for command in self.seen.commands:
            operands += command if "/" in command[0].text else command[1:]
        return [*self.seen.reads, *self.seen.writes, *operands]

    @cached_property
    def _named(self) -> list[str]:
        return self.folders + paths.named(self._words, self.folders)

    def _touches(self, glob: str) -> Match:
        if any(paths.guards(glob, path) for path in self._named):
            return "yes"
        unknown = self.seen.opaque or not self._knows_folders or not all(word.literal for word in self._words)
        above = any(paths.leads_to(glob, path) for path in self._named)
        return "maybe" if unknown or above or any(map(_searches_folders, self.seen.commands)) else "no"


def prefix_to_offer(command: Command) -> str:
    """The program with its subcommand, or nothing if a rule for it would allow just about anything."""
    if runs_anything(command) or _has_unsafe_option(command):
        return ""
    words = [word.text for word in command]
    length = 3 if words[1:2] in (["run"], ["run-script"]) else 2
    if len(words) >= length and all(re.fullmatch(r"[a-z][\w:-]*", word) for word in words[1:length]):
        return shlex.join(words[:length])
    return "" if length == 3 or program(command) in _NEEDS_SUBCOMMAND else shlex.quote(words[0])


def _has_unsafe_option(command: Command) -> bool:
    return has_unsafe_flag(command) or runs_another_program(command)


def _searches_folders(command: Command) -> bool:
    name = program(command)
    recursive = name in ("grep", "egrep", "fgrep") and has_flag(arguments(command), "-r", "-R", "--recursive")
    return recursive or name == "rg" or resembles(command, ["git", "grep"]) == "yes"
