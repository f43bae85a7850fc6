"""The built-in commands. The help, the slash commands and the reference page are made from these and features'."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal

from threadhand.conversations.commands import choices, history, overview, permissions, run, toolset
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal, UsageProblem
from threadhand.views.blocks import Message, Mono, Option, Picker, line, say
from threadhand.views.text import brief, fitted

WORD = r"\S*"
MAX_ACTION = 80
PUNCTUATION = ".,;:!?…。！？"
POLITE_WORDS = ("please", "pls", "now", "now please")
_MARKED_UP = re.compile(rf"([`*_]{{1,3}}|[\"“])\s*(.+?)\s*(?:\1|”)[{PUNCTUATION}]*", re.DOTALL)
MAX_MARKED_UP = 200
HOW_TO_TYPE = {
    "chat": line("Mention me with a task. Type commands as ", Mono("!stop"), " or ", Mono("/threadhand stop"), "."),
    "terminal": line("Type a task, or a command such as ", Mono("/status"), "."),
}


@dataclass(frozen=True)
class CommandSpec:
    """A row of the command table, as a platform registers it."""

    name: str
    summary: str
    argument: str = ""
    """The hint for the command's one optional text argument, if it takes one."""


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    handler: Callable[[ActionContext, str], Awaitable[Message | None]]
    argument: str = ""
    syntax: str = ""
    """A pattern for all that may follow the name."""
    values: Callable[[ActionContext], Sequence[str]] = lambda context: ()
    """Offered while typing."""
    role: Literal["user", "admin"] = "user"
    more_roles: str = ""
    """What the handler demands beyond `role`, in words."""
    in_thread: bool = True
    confidential: bool = False
    """Nobody but the person may see the answer, even where the platform has no private replies."""
    slow: bool = False
    """The command may take longer than a platform waits, so its message is acknowledged first."""
    bare: bool = False
    """A mention with just this command needs no prefix, since nobody would mean that as a task."""
    checks_access: bool = False
    """It also runs for somebody who is not a user, and its handler decides what they may have."""

    @property
    def spec(self) -> CommandSpec:
        return CommandSpec(self.name, self.summary, self.argument)


async def _help(context: ActionContext, argument: str) -> Message:
    rows = []
    for each in context.conversations.commands.values():
        only_admins = " (admins)" if each.role == "admin" else ""
        rows.append(line(Mono(f"{each.name} {each.argument}".strip()), f" {each.summary}", only_admins))
    return Message((HOW_TO_TYPE[context.actor.via], *rows))


COMMANDS = {
    command.name: command
    for command in (
        Command("help", "List the commands", _help, in_thread=False, bare=True),
        Command("status", "Show the state, settings and grants", overview.status, bare=True),
        Command("stop", "Stop the run and its processes", run.stop, bare=True),
        Command("continue", "Go on after a pause or failure", run.resume, more_roles="an approver, past a budget"),
        Command(
            "tools", "List or switch tools", toolset.tools, "[on|off NAME]", r"((on|off) \S+)?", toolset.server_names
        ),
        Command("model", "Show or switch the model", choices.model, "[NAME]", WORD, choices.model_names),
        Command(
            "mode",
            "Show or set the approval mode",
            permissions.mode,
            "[manual|contained|auto]",
            WORD,
            lambda context: list(permissions.MODES),
            more_roles="an admin, to loosen",
        ),
        Command(
            "project",
            "Show or switch the project",
            choices.project,
            "[NAME [REF]]",
            r"\S*( \S+)?",
            choices.project_names,
        ),
        Command("diff", "Upload the changes as a patch", history.diff),
        Command("undo", "Take back the last request's changes", history.undo),
        Command("rewind", "Go back to an earlier message", history.rewind),
        Command("new", "Start afresh, without context or grants", history.new),
        Command("compact", "Summarise older rounds", history.compact),
        Command(
            "export",
            "Upload the whole timeline",
            history.export,
            "[html|json]",
            "(html|json)?",
            lambda context: ("html", "json"),
            slow=True,
        ),
        Command("rename", "Set the thread's title", choices.rename, "TITLE", ".*"),
        Command("pin", "List this thread first", choices.pin),
        Command("unpin", "Undo pin", choices.unpin),
        Command(
            "delete", "Erase the conversation and its files", history.delete, more_roles="its starter, or an admin"
        ),
        Command("mute", "Answer only mentions here", choices.mute),
        Command("unmute", "Undo mute", choices.unmute),
        Command("sessions", "List your threads", overview.sessions, in_thread=False, confidential=True, bare=True),
        Command(
            "usage",
            "Show what was spent",
            overview.usage,
            "[PERIOD]",
            overview.USAGE_PERIOD,
            lambda context: ("today", "yesterday", "this week", "last week", "this month", "last month", "90 days"),
            more_roles="an admin, for everybody's",
            bare=True,
            in_thread=False,
            confidential=True,
        ),
        Command(
            "allow",
            "Let somebody in",
            permissions.allow,
            "[@NAME|everybody [ROLE]]",
            r"([@<‹].*|(everybody|everyone|\*|(?-i:[A-Z0-9]{6,}))( (user|approver|admin|none))?)?",
            role="admin",
            in_thread=False,
        ),
        Command(
            "reload", "Read settings and tools again", permissions.reload, role="admin", in_thread=False, slow=True
        ),
    )
}
SPECS = tuple(command.spec for command in COMMANDS.values())


@dataclass(frozen=True)
class TypedCommand:
    """A command as somebody typed it."""

    name: str
    """Not in the table if it is mistyped."""
    argument: str = ""
    commands: Mapping[str, Command] = field(default_factory=lambda: COMMANDS, compare=False, repr=False)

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
    if ".*" not in command.syntax:
        argument = argument.rstrip(PUNCTUATION + " ")
        argument = "" if argument.lower() in POLITE_WORDS else argument
    return TypedCommand(name, argument, commands)


def _without_markup(text: str) -> str:
    """A command copied from the help or the manual comes as code, in bold or in quotes."""
    marked = _MARKED_UP.fullmatch(text) if len(text) <= MAX_MARKED_UP else None
    return marked[2] if marked else text


def parse_typed(text: str, prefix: str, commands: Mapping[str, Command] = COMMANDS) -> TypedCommand | None:
    """`!important` and `/etc/hosts is wrong` resemble no command, so they stay messages."""
    text = _without_markup(text)
    if prefix == "!":
        text = re.sub(r"(?i)^[!！](threadhand\s+)?", "!", text)
    if not text.startswith(prefix) or text[len(prefix) : len(prefix) + 1].isspace():
        return None
    typed = _typed(text.removeprefix(prefix), commands)
    return typed if typed.meant else None


def parse_slash(
    text: str, projects: Collection[str] = (), commands: Mapping[str, Command] = COMMANDS
) -> TypedCommand | None:
    """A command only if all of it fits: `delete the old flags` and `project plan review` are tasks."""
    typed = _typed(_without_markup(text).removeprefix("!") or "help", commands)
    name, _, ref = typed.argument.lower().partition(" ")
    if typed.name == "project" and ref and name not in map(str.lower, projects):
        return None
    return typed if typed.fits or (typed.meant and not typed.argument) else None


def parse_mention(text: str, commands: Mapping[str, Command] = COMMANDS) -> TypedCommand | None:
    """For words addressed to the bot: `help`, `/status` and `/threadhand undo` are commands, and `undo` is a task."""
    text = _without_markup(text)
    words = re.sub(r"(?i)^/(threadhand\s+|th\s+)?", "", text)
    typed = _typed(words, commands)
    return typed if typed.fits and (words != text or commands[typed.name].bare) else None


async def run_command(context: ActionContext, typed: TypedCommand, prefix: str) -> Message | None:
    if not (command := context.conversations.commands.get(typed.name)):
        return say(f"There is no command {brief(typed.name, 20)}. Did you mean ", Mono(prefix + typed.meant), "?")
    # `stop` is carried out whatever follows the word.
    if not typed.fits and command.name != "stop":
        return say(
            "Nothing was done. It is written as ", Mono(f"{prefix}{command.name} {command.argument}".strip()), "."
        )
    if command.role == "admin" and not context.roles.admin:
        raise Refusal(f"Only an admin may use {command.name}.")
    if command.in_thread:
        await context.enter()
    try:
        answer = await command.handler(context, typed.argument)
    except UsageProblem as problem:
        raise Refusal(f"Nothing has changed. {brief(str(problem), 800)}") from None
    return answer and fitted(answer, context.fits)


async def thread_picker(context: ActionContext, typed: TypedCommand) -> Message:
    text = f"{typed.name} {typed.argument}".strip()
    action = f"in::{text}"
    rows = await overview.own_sessions(context, 25)
    if not rows or len(action) > MAX_ACTION or not action.isascii():
        return say("That belongs to a thread. Type ", Mono(f"!{brief(text, 100)}"), " in the thread that you mean.")
    options = tuple(Option(brief(row.title, 70) or "(untitled)", row.id) for row, _ in rows)
    return Message(
        (line(Mono(text), " in which thread? If that was a task, mention me with it instead."),),
        pickers=(Picker("Pick a thread", action, options),),
    )
