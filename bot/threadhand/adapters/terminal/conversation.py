"""One person, one session, this process: takes what they type and runs the agent until it is done or needs them."""

import asyncio
import os
import pwd
import re
import secrets
import shutil
import signal
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from threadhand.adapters.terminal.actor import terminal_actor
from threadhand.adapters.terminal.ansi import Ansi, safe
from threadhand.adapters.terminal.dialog import Dialog, Interrupted, Keyboard, turn_down
from threadhand.adapters.terminal.screen import Screen
from threadhand.agent.loop import advance
from threadhand.agent.session import Session
from threadhand.conversations.api import Conversations
from threadhand.conversations.commands.parsing import TypedCommand, parse_typed
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageInfo, check_length
from threadhand.errors import Problem, Refusal, UsageProblem
from threadhand.locks import sole_use
from threadhand.session.events import CommandDone, ContextSet, Entry, Person, Stopped, ThreadNotice, wakes
from threadhand.session.journal import Journal
from threadhand.session.log import TERMINAL, Thread
from threadhand.session.request import Card, Request

SESSION_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,31}")
NEED_A_CHOICE = ("rewind", "delete")
MAX_SHOWN_PATCH = 200_000


def session_name(typed: str | None) -> str:
    name = secrets.token_hex(4) if typed is None else typed.strip().lower()
    if not SESSION_NAME.fullmatch(name):
        raise UsageProblem("--session takes up to 32 letters, digits, dots, dashes and underscores, as in fix-login.")
    return name


def local_person() -> Person:
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"user {os.getuid()}"
    return Person(name, name)


@asynccontextmanager
async def open_conversation(
    conversations: Conversations, thread: Thread, person: Person, screen: Screen, keyboard: Keyboard | None, resume: str
) -> AsyncIterator["Conversation"]:
    """With no keyboard, whatever needs a person is turned down."""
    name, services = thread.session, conversations.services
    taken = f"The session {name} is open in another terminal. Close it there, or choose another --session."
    with sole_use(services.settings.home / "locks" / f"session-{name}", taken):
        row = await conversations.store.sessions.get(name)
        if row and row.thread.platform != TERMINAL:
            raise UsageProblem(f"The session {name} belongs to {row.thread.platform}. Choose another --session.")
        context = await conversations.context(terminal_actor(person), thread)
        await context.enter()
        session = await services.session(thread, screen.progress)
        screen.begin(session, resume)
        conversation = Conversation(conversations, context, session, screen, keyboard)
        services.journals.watchers.append(conversation.watch)
        try:
            yield conversation
        finally:
            services.journals.watchers.remove(conversation.watch)


class Conversation:
    def __init__(
        self,
        conversations: Conversations,
        context: ActionContext,
        session: Session,
        screen: Screen,
        keyboard: Keyboard | None,
    ) -> None:
        self.context, self.session = context, session
        self._conversations, self.commands = conversations, conversations.commands
        self._screen, self._state = screen, session.state
        self._dialog = Dialog(conversations, context, keyboard) if keyboard else None
        self._interrupt = asyncio.Event()
        self._woken = False
        self._failure: Problem | None = None
        self._warned: set[str] = set()
        self._unknown_names = session.services.shared_tools.unknown_names
        self._cut_short = bool(self._state.active)
        """The process that had this session ended in the middle of a request."""

    def watch(self, journal: Journal, entry: Entry) -> None:
        if journal is not self.session.journal:
            return
        self._woken |= wakes(entry.event)
        if isinstance(entry.event, ThreadNotice) and entry.event.failed:
            self._failure = Problem(safe(f"{entry.event.text} {entry.event.verbatim}"))
        elif isinstance(entry.event, ThreadNotice):
            self._announce(entry.seq, entry.event)
        else:
            self.warn()
            if isinstance(entry.event, ContextSet):
                # The request has waited for the MCP servers by now, and goes on without those that are late.
                self._note_once(self.session.services.shared_tools.mcp.still_starting())
            self._screen.entry(entry)

    def warn(self) -> None:
        """Says once what is missing: the sandbox, a server's tools."""
        shared_tools = self.session.services.shared_tools
        problems = [*shared_tools.problems, *self._unknown_names]
        if problem := self.session.environment.sandbox_problem:
            problems.insert(0, f"There is no sandbox, so every command asks first. {problem}")
        self._note_once(problems)

    def _note_once(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                self._screen.note(problem, "yellow")

    async def take(self, text: str) -> Request | None:
        """Returns the request that was worked on, if one was. Raises a `Problem` if nothing could be done."""
        check_length(text, self.context.settings.max_message_characters)
        active = self._state.active
        if command := parse_typed(text, "/", self.commands):
            await self._command(command)
        else:
            self.check_model()
            await self._conversations.submit(
                self.context.actor, self.context.thread, text, info=MessageInfo(time.time())
            )
        if not self._woken:
            return None
        request = self._state.active or active
        await self._settle()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        return request and self._state.latest

    def check_model(self) -> str:
        """The model's name. Raises `UsageProblem` if the model is not set up."""
        return self.session.model.name

    async def _command(self, command: TypedCommand) -> None:
        if command.name == "continue" and command.fits and self._state.active:
            self._woken = True
            return
        if command.name in NEED_A_CHOICE and not self._dialog:
            raise Refusal(f"/{command.name} asks before it acts, so it needs a terminal.")
        answer = await self._conversations.command(self.context.actor, self.context.thread, command, prefix="/")
        if answer and not command.fits:
            raise UsageProblem(Ansi().message(answer))
        if answer:
            self._screen.message(answer)
        if answer and self._dialog:
            with suppress(Interrupted):
                await self._dialog.offer(answer)

    async def _settle(self) -> None:
        self._interrupt.clear()
        loop = asyncio.get_running_loop()
        before = signal.getsignal(signal.SIGINT)
        loop.add_signal_handler(signal.SIGINT, self._interrupt.set)
        try:
            await self._advance()
            while self._state.active:
                if card := next(iter(self._state.active.open_cards), None):
                    await self._ask(card)
                await self._advance()
        finally:
            self._woken = False
            loop.remove_signal_handler(signal.SIGINT)
            signal.signal(signal.SIGINT, before)

    async def _advance(self) -> None:
        recovering, self._cut_short = self._cut_short, False
        work = asyncio.create_task(advance(self.session, recovering=recovering))
        try:
            while not work.done():
                with self._screen.working():
                    await _first_of(work, self._interrupt.wait(), self.session.journal.until(self._open_form))
                if self._interrupt.is_set():
                    await self._stop(work)
                elif card := self._open_form():
                    await self._ask(card)
        finally:
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()

    def _open_form(self) -> Card | None:
        """An MCP server's open form. It is the only card that a running call waits for."""
        cards = self._state.active.open_cards if self._state.active else []
        return next((card for card in cards if card.asked.kind == "form"), None)

    async def _ask(self, card: Card) -> None:
        if not self._dialog:
            await turn_down(self.context, card)
            return
        with self._screen.held():
            asking = asyncio.create_task(self._dialog.decide(card))
            lapsed = self.session.journal.until(lambda: not card.is_open and not card.decision)
            await _first_of(asking, lapsed, self._interrupt.wait())
            asking.cancel()
            await asyncio.wait([asking])
        if not asking.cancelled():
            try:
                asking.result()
            except Interrupted:
                self._interrupt.set()
        if self._interrupt.is_set():
            await self._stop(None)

    async def _stop(self, work: asyncio.Task[None] | None) -> None:
        self._interrupt.clear()
        await self.context.record(lambda: [Stopped(self.context.person)] if self._state.active else [])
        # Only a summary is cancelled: it can take minutes, and changes nothing until it is complete.
        queued = self._state.queued_commands
        if work and queued and queued[seq := min(queued)].name == "compact":
            work.cancel()
            await self.context.record(lambda: [CommandDone(seq), ThreadNotice("Stopped. Nothing was summarised.")])

    def _announce(self, seq: int, announced: ThreadNotice) -> None:
        """Files are kept with the session, so that they never litter the person's folder and go when it is erased."""
        blobs, files, patch = self.context.blobs.folder, [], ""
        for position, blob in enumerate(announced.files):
            name = re.sub(r"[^\w.-]", "_", blob.name)[-60:]
            file = blobs / self.session.id / f"{seq}{f'.{position}' if position else ''}-{name}"
            files.append(Path(shutil.copyfile(blobs / blob.path, file)))
            if blob.media_type == "text/x-diff" and file.stat().st_size <= MAX_SHOWN_PATCH:
                patch = file.read_bytes().decode(errors="replace")
        self._screen.announcement(announced, files, patch)


async def _first_of(task: asyncio.Task[None], *waits: Coroutine[None, None, object]) -> None:
    """Waits until `task` or one of `waits` ends. The waits are then cancelled, but `task` is not."""
    others = [asyncio.create_task(wait) for wait in waits]
    try:
        await asyncio.wait([task, *others], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for other in others:
            other.cancel()
