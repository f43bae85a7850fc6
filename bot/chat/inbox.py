"""What becomes of a message: a request, steering, an answer, a command, context or nothing."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from bot.agent.events import Admitted, Announced, Decided, Event, Said
from bot.agent.log import Thread
from bot.agent.state import State
from bot.chat.access import CODE_FILE, how_to_get_access, is_admin_code, needs_first_admin
from bot.chat.addressing import is_addressed, on_joining
from bot.chat.commands.table import parse_typed, run_command
from bot.chat.display import Message, say
from bot.chat.intake import background, direct_conversation, take_in, unheard
from bot.chat.office import Office, Refusal, Visit
from bot.chat.platform import Heard, Platform, PlatformError, TryLater
from bot.chat.views.text import escaped
from bot.chat.whispers import Whispers
from bot.errors import Problem

log = logging.getLogger(__name__)

MISSED_MESSAGES = 200
TIE_SECONDS = 0.01
"""Two messages can bear the same time."""
REMEMBERED = 10_000
WELCOME = "You are now this bot's admin. Mention me with a task, or let others in with `!allow @name`."


def request_events(state: State, said: Said) -> list[Event]:
    """An addressed message answers an open question if there is one. Otherwise it asks or steers."""
    if any(order.errand == "delete" for order in state.orders.values()):
        raise Refusal("This conversation is being erased. Send that again in a moment.")
    cards = state.active.open_cards if state.active else []
    if question := next((card for card in cards if card.asked.kind == "question"), None):
        return [replace(said, kind="answer"), Decided(question.seq, said.author, "reply", said.text)]
    return [said]


def check_length(text: str, most: int) -> None:
    if len(text) > most:
        raise Refusal(
            f"That is {len(text):,} characters, and the limit is {most:,} (max_message_characters). "
            "Put it in a file instead."
        )


class Inbox:
    def __init__(self, office: Office, platform: Platform) -> None:
        self._office, self._platform = office, platform
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._sent: dict[str, deque[float]] = {}
        self._gapless: dict[str, None] = {}
        """Sessions known to have missed nothing since the last connection."""
        self._connected_at = 0.0
        self._whispers = Whispers(platform)

    def suspect_gaps(self) -> None:
        self._gapless, self._connected_at = {}, time.time()

    async def hear(self, heard: Heard) -> None:
        async with self._locks.setdefault(heard.thread.session, asyncio.Lock()):
            try:
                await self._take_in_order(heard)
            except Problem as problem:
                self._gapless.pop(heard.thread.session, None)
                if heard.mentions_bot or heard.direct:
                    self._whispers.send(heard, say(f"⚠️ I could not take that message in. {problem}"))
                raise

    async def catch_up(self, thread: Thread) -> None:
        async with self._locks.setdefault(thread.session, asyncio.Lock()):
            await self._fill_gap(thread)

    def check_pace(self, person: str, sent: float) -> None:
        most = self._office.services.settings.max_messages_per_minute
        times = deque(self._sent.pop(person, ()), most)
        self._sent[person] = times
        if len(self._sent) > REMEMBERED:
            del self._sent[next(iter(self._sent))]
        # Catching up brings messages out of order.
        if sum(abs(sent - other) < 60 for other in times) >= most:
            raise Refusal(f"That is over {most} messages in a minute (max_messages_per_minute). Wait, then resend it.")
        times.append(sent)

    async def admit_first_admin(self, visit: Visit, text: str) -> bool:
        home, team = visit.settings.home, visit.team
        if not is_admin_code(home, text):
            return False
        admission = [Admitted(visit.person.id, "admin", visit.person)]
        won = await team.record(lambda: admission * needs_first_admin(visit.settings, team.state.admitted.values()))
        (home / CODE_FILE).unlink(missing_ok=True)
        return won

    async def _take_in_order(self, heard: Heard) -> None:
        session = heard.thread.session
        was_away = heard.sent < self._connected_at and session not in self._gapless
        try:
            await self._fill_gap(heard.thread)
        except TryLater:
            # It matters more than those that may have been missed. With no time, it does not move the cursor past them.
            row = await self._office.store.sessions.get(session)
            if row and heard.sent > row.cursor:
                await self._take(replace(heard, sent=0))
                return
        await self._take(heard)
        if was_away:
            # It may have begun a session, and been followed by others.
            self._gapless.pop(session, None)
            with suppress(TryLater):
                await self._fill_gap(heard.thread)

    async def _fill_gap(self, thread: Thread) -> None:
        # If the connection is lost meanwhile, this reading must not vouch for the next one.
        session, gapless = thread.session, self._gapless
        if session in gapless:
            return
        row = await self._office.store.sessions.get(session)
        if row and row.cursor:
            try:
                missed = await self._platform.history(thread, after=row.cursor - TIE_SECONDS, limit=MISSED_MESSAGES)
            except PlatformError as problem:
                log.warning("Cannot catch up on a thread: %s", problem)
                missed = []
            for heard in missed:
                if heard.thread == thread:
                    await self._take(heard)
        gapless[session] = None
        if len(gapless) > REMEMBERED:
            del gapless[next(iter(gapless))]

    async def _take(self, heard: Heard) -> None:
        called = (heard.mentions_bot or heard.direct) and not heard.author.is_app
        if not called and not await self._office.store.sessions.get(heard.thread.session):
            return
        state = (await self._office.services.journals.open(heard.thread.session)).state
        has_joined = state.requests or state.began_with_bot
        if heard.id in state.heard or 0 < heard.sent <= state.erased_at or not (called or has_joined):
            return
        visit = await self._office.visit(self._platform, heard.author, heard.thread)
        await visit.enter()
        visit.mentioned = heard.mentioned
        visit.receipt = Said(visit.person, "", "command", heard.id, heard.sent, in_thread=False)
        try:
            answer = await self._route(visit, heard)
        except Refusal as refusal:
            answer = say(str(refusal))
        if visit.receipt:
            await visit.record(list)
        if answer:
            self._whispers.send(heard, answer)

    async def _route(self, visit: Visit, heard: Heard) -> Message | None:
        state, text = visit.state, heard.text.strip()
        command = None if heard.author.is_app else parse_typed(text, "!")
        if not command and not is_addressed(state, heard):
            await self._overhear(visit, heard)
            return None
        if not (command and command.name == "stop" and visit.roles.user):
            self.check_pace(visit.person.id, heard.sent or time.time())
        if await self.admit_first_admin(visit, text):
            await visit.record(lambda: [Announced(WELCOME)])
            return None
        if not visit.roles.user:
            if state.requests:
                await self._overhear(visit, heard)
            return how_to_get_access(heard.author, visit.settings, visit.team.state)
        check_length(text, visit.settings.max_message_characters)
        opens_thread = heard.id == heard.thread.id or heard.direct
        if command:
            assert visit.receipt
            visit.receipt = replace(visit.receipt, opens_thread=opens_thread)
            if command.is_slow:
                await visit.record(list)
                self._whispers.send_when_ready(heard, run_command(visit, command, "!"))
                return None
            answer = await run_command(visit, command, "!")
            if answer and command.is_confidential:
                self._whispers.send(heard, answer, confidential=True)
                return None
            return answer
        await self._request(visit, heard, opens_thread)
        return None

    async def _request(self, visit: Visit, heard: Heard, opens_thread: bool) -> None:
        state, earlier = visit.state, []
        if not state.requests and not (heard.direct and heard.top_level):
            earlier = await background(visit, self._platform, heard.id, new_thread=heard.top_level)
            earlier += await direct_conversation(visit) if heard.direct else []
        said, *troubles = await take_in(visit, heard, "request")
        assert isinstance(said, Said)
        said = replace(said, text=said.text or "(A mention, with no words: see above.)", opens_thread=opens_thread)

        def events() -> list[Event]:
            if heard.id in state.heard:
                return []
            return [*unheard(state, earlier), *on_joining(state, heard), *request_events(state, said), *troubles]

        await visit.journal.record(events)
        visit.receipt = None

    async def _overhear(self, visit: Visit, heard: Heard) -> None:
        events = await take_in(visit, heard, "context" if visit.roles.user else "quoted")
        state = visit.state
        if heard.withheld and (hint := Announced(escaped(heard.withheld))) not in state.announcements.values():
            events.append(hint)
        await visit.journal.record(lambda: [] if heard.id in state.heard else [*events, *on_joining(state, heard)])
        visit.receipt = None
