"""The built-in commands. The help, the slash commands and the reference page are made from these and features'."""

from collections.abc import Iterable

from threadhand.conversations.commands import channel, choices, history, overview, permissions, run, toolset
from threadhand.conversations.commands.command import WORD, Command
from threadhand.conversations.commands.parsing import TypedCommand
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal, UsageProblem
from threadhand.views.blocks import Message, Mono, Option, Picker, line, say
from threadhand.views.text import brief, fitted

MAX_ACTION = 80
HOW_TO_TYPE = {
    "chat": line("Mention me with a task. Type commands as ", Mono("!stop"), " or ", Mono("/threadhand stop"), "."),
    "web": line("Type a task, or a command such as ", Mono("!status"), "."),
    "terminal": line("Type a task, or a command such as ", Mono("/status"), "."),
}


_BUILT_IN = (
    Command("status", "Show the state, settings and grants", overview.status, bare=True),
    Command("stop", "Stop the run and its processes", run.stop, bare=True),
    Command("continue", "Go on after a pause or failure", run.resume, more_roles="an approver, past a budget"),
    Command("tools", "List or switch tools", toolset.tools, "[on|off NAME]", r"((on|off) \S+)?", toolset.server_names),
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
    Command("delete", "Erase the conversation and its files", history.delete, more_roles="its starter, or an admin"),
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
    Command("reload", "Read settings and tools again", permissions.reload, role="admin", in_thread=False, slow=True),
)
# Discord has room for 24 commands under /threadhand, and puts the rest under /th. So new ones go last.
_AFTER_FEATURES = (
    Command("redo", "Bring back what undo took", history.redo),
    Command(
        "channel",
        "Show or set this channel's settings",
        channel.channel,
        "[KEY VALUE]",
        channel.SYNTAX,
        lambda context: channel.KEYS,
        more_roles="an admin, to set",
        in_thread=False,
    ),
)


def command_table(features: Iterable[Command] = ()) -> dict[str, Command]:
    async def list_commands(context: ActionContext, argument: str) -> Message:
        rows = []
        for each in table.values():
            only_admins = " (admins)" if each.role == "admin" else ""
            rows.append(line(Mono(f"{each.name} {each.argument}".strip()), f" {each.summary}", only_admins))
        return Message((HOW_TO_TYPE[context.actor.via], *rows))

    help_command = Command("help", "List the commands", list_commands, in_thread=False, bare=True)
    table = {command.name: command for command in (help_command, *_BUILT_IN, *features, *_AFTER_FEATURES)}
    return table


SPECS = tuple(command.spec for command in command_table().values())


async def run_command(context: ActionContext, typed: TypedCommand, prefix: str) -> Message | None:
    if not (command := typed.commands.get(typed.name)):
        return say(f"There is no command {brief(typed.name, 20)}. Did you mean ", Mono(prefix + typed.meant), "?")
    if not typed.fits and not typed.is_stop:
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
