"""`run` and `chat`: the agent in the current folder."""

import os
import shlex
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from threadhand.adapters.terminal.conversation import Conversation, local_person, open_conversation, session_name
from threadhand.adapters.terminal.json_screen import JsonScreen, emit
from threadhand.adapters.terminal.keyboard import Prompts, has_terminal
from threadhand.adapters.terminal.screen import Screen
from threadhand.app import open_app
from threadhand.conversations.commands.choices import current_model
from threadhand.conversations.messages import check_length
from threadhand.errors import Problem, Refusal, UsageProblem
from threadhand.policy.permissions import mode_of
from threadhand.session.events import NOBODY
from threadhand.session.log import TERMINAL, Thread
from threadhand.session.request import Request
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings

Flags = Mapping[str, object]
MCP_PATIENCE = 20
EXIT_CODES = {"answered": 0, "failed": 1, "stopped": 130}
AT_A_LIMIT = 3
NOBODY_TO_ASK = 4


async def run(task: str, *, session: str | None, as_json: bool, flags: Flags) -> int:
    try:
        return await _run(task, session, JsonScreen() if as_json else Screen(), flags)
    except Problem as problem:
        if as_json:
            emit("error", message=str(problem), exit_code=2 if isinstance(problem, UsageProblem) else 1)
        raise


async def _run(task: str, session: str | None, screen: Screen, flags: Flags) -> int:
    thread = _thread(session)
    resume = _command("run", thread, {**flags, "json": isinstance(screen, JsonScreen)}, "/continue")
    settings, flags = _settings(thread, flags)
    task = _task(task, settings.max_message_characters)
    async with _open(settings, flags, thread, screen, resume, named=session is not None) as conversation:
        if isinstance(screen, JsonScreen):
            screen.start(current_model(conversation.context))
        request = await conversation.take(task)
        if isinstance(screen, JsonScreen):
            screen.finish(request, exit_code(request))
        return exit_code(request)


async def chat(*, session: str | None, flags: Flags) -> int:
    if not has_terminal() or not sys.stdout.isatty():
        raise UsageProblem("chat needs a terminal. In a script or a pipe, use `threadhand run TASK`.")
    from threadhand.adapters.terminal.chat import talk
    from threadhand.adapters.terminal.live_screen import LiveScreen

    thread, screen = _thread(session), LiveScreen()
    again = _command("chat", thread, flags)
    settings, flags = _settings(thread, flags)
    async with _open(settings, flags, thread, screen, "/continue", named=session is not None) as conversation:
        await talk(conversation, screen)
        if conversation.session.state.requests:
            screen.note(f"To come back: {again}")
    return 0


def exit_code(request: Request | None) -> int:
    if not request or not request.ended:
        return 0
    decisions = [call.decision for round in request.rounds for call in round.calls if call.decision]
    if request.ended.reason == "answered" and any(decision.by == NOBODY for decision in decisions):
        return NOBODY_TO_ASK
    return EXIT_CODES.get(request.ended.reason, AT_A_LIMIT)


@asynccontextmanager
async def _open(
    settings: Settings, flags: Flags, thread: Thread, screen: Screen, resume: str, *, named: bool
) -> AsyncIterator[Conversation]:
    keyboard = Prompts() if has_terminal() else None
    async with (
        open_app(settings, flags, mcp_patience=MCP_PATIENCE) as app,
        open_conversation(app.conversations, thread, local_person(), screen, keyboard, resume) as conversation,
    ):
        context = conversation.context
        if not isinstance(screen, JsonScreen):
            name = f"{'New session' if named and not context.state.seq else 'Session'} {thread.id}"
            mode = mode_of(context.settings, context.state)
            screen.note(f"{name} · model {current_model(context)} · {mode} mode · in {thread.channel}")
        conversation.warn()
        yield conversation


def _thread(session: str | None) -> Thread:
    try:
        folder = os.getcwd()
        folder.encode()
    except FileNotFoundError:
        raise UsageProblem("The current folder no longer exists. Change to one that does.") from None
    except UnicodeEncodeError:
        raise UsageProblem("The current folder's name is not UTF-8. Rename it, or work in another.") from None
    return Thread(TERMINAL, folder, session_name(session))


def _settings(thread: Thread, flags: Flags) -> tuple[Settings, Flags]:
    """Whoever sits at the terminal owns the settings, so a second person would guard nothing."""
    flags = {**flags, "self_approval": True}
    settings = load_settings(flags)
    if not settings.for_channel(thread.channel).self_approval:
        flags = {**flags, "channels": {thread.channel: {"self_approval": True}}}
        settings = load_settings(flags)
    return settings, flags


def _task(typed: str, most: int) -> str:
    # A character is at most four bytes, so endless input is refused without being read.
    limit = most * 4 + 4
    data = sys.stdin.buffer.read(limit) if typed == "-" else os.fsencode(typed)
    if len(data) >= limit:
        raise UsageProblem(f"The task is over {most:,} characters (max_message_characters). Put it in a file instead.")
    try:
        task = data.decode("utf-8-sig").replace("\r\n", "\n").strip()
        check_length(task, most)
    except UnicodeDecodeError:
        raise UsageProblem("The task is not UTF-8 text. Save it as UTF-8, and try again.") from None
    except Refusal as refusal:
        raise UsageProblem(str(refusal)) from None
    if not task:
        raise UsageProblem('The task is empty. Give one, as in: threadhand run "Summarise README.md"')
    return task


def _command(verb: str, thread: Thread, flags: Flags, *rest: str) -> str:
    """With this run's flags, since without them it might not continue on the same model."""
    words = ["threadhand", verb, "--session", thread.id]
    for key, value in flags.items():
        if value is not None and value is not False and key != "api_key":
            words += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join([*words, *rest])
