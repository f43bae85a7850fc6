"""The prompt of `threadhand chat`."""

import signal
from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory

from threadhand.adapters.terminal.conversation import Conversation
from threadhand.adapters.terminal.dialog import Interrupted
from threadhand.adapters.terminal.keyboard import enter_sends
from threadhand.adapters.terminal.screen import Screen
from threadhand.conversations.context import ActionContext
from threadhand.errors import Problem
from threadhand.session.log import TERMINAL
from threadhand.views.text import brief, count

LEAVING = ("/exit", "/quit")
KEYS = "Enter sends · Alt-Enter starts a line · Ctrl-C stops a run · Ctrl-D leaves · /help lists commands"
RECALLED_SESSIONS = 10
MAX_RECALLED = 1_000
"""Events in a session. Reading longer ones for the prompt's history would slow the start."""


class Commands(Completer):
    def __init__(self, conversation: Conversation) -> None:
        self._context, self._commands = conversation.context, conversation.commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor.lower()
        if not typed.startswith("/"):
            return
        name, space, argument = typed[1:].partition(" ")
        commands, offers = self._commands, {}
        if not space:
            offers = {f"/{each.name}": each.summary for each in commands.values()} | {"/exit": "Leave"}
        elif name in commands:
            offers, typed = dict.fromkeys(commands[name].values(self._context), ""), argument
        for offer, summary in offers.items():
            if offer.lower().startswith(typed):
                yield Completion(offer, -len(typed), display_meta=summary)


async def talk(conversation: Conversation, screen: Screen) -> None:
    conversation.check_model()
    # A Ctrl-C that comes just after a run has ended must not end the program.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    _greet(conversation, screen)
    history = InMemoryHistory()
    await _recall(conversation.context, history)
    prompt: PromptSession[str] = PromptSession(
        [("bold", "› ")],
        history=history,
        multiline=True,
        key_bindings=enter_sends(),
        prompt_continuation="  ",
        completer=Commands(conversation),
        reserve_space_for_menu=5,
        interrupt_exception=Interrupted,
    )
    while True:
        print()
        try:
            text = (await prompt.prompt_async(handle_sigint=False)).strip()
        except Interrupted:
            screen.note("Ctrl-D or /exit leaves.")
            continue
        except EOFError:
            return
        if text.lower() in LEAVING:
            return
        try:
            if text:
                await conversation.take(text)
        except Problem as problem:
            screen.note(str(problem), "yellow")


def _greet(conversation: Conversation, screen: Screen) -> None:
    screen.note(KEYS)
    requests = [request for request in conversation.session.state.requests if not request.forgotten]
    if not requests:
        return
    last = requests[-1]
    screen.note(f"{count(len(requests), 'earlier request')}. The last: {brief(last.messages[last.seq].text, 200)}")
    if last.ended and last.ended.reason == "answered":
        screen.note(f"Its answer: {brief(last.rounds[-1].reply.text, 400)}")
    elif not last.ended or last.ended.reason != "stopped":
        screen.note("It is not finished: /continue picks it up.", "yellow")


async def _recall(context: ActionContext, history: InMemoryHistory) -> None:
    """Fills the prompt's history from the logs. A history file would keep messages that were erased."""
    rows = await context.store.sessions.recent([TERMINAL], limit=RECALLED_SESSIONS)
    others = [row.id for row in reversed(rows) if row.id != context.thread.session and row.seq <= MAX_RECALLED]
    for session in (*others, context.thread.session):
        for request in (await context.services.journals.open(session)).state.requests:
            for said in request.messages.values():
                history.append_string(said.text)
