"""What becomes of a message: a request, steering, an answer, a command, context or nothing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from cachetools import LRUCache, TTLCache

from threadhand.chat.delivery.opening import finish_opening
from threadhand.chat.incoming.actors import chat_actor
from threadhand.chat.incoming.addressing import MENTION_HINT, is_addressed, may_expect_an_answer
from threadhand.chat.incoming.edits import as_further_message, edit_key, meaning_of
from threadhand.chat.incoming.private_replies import PrivateReplies
from threadhand.chat.incoming.to_events import attachments_of, background, direct_conversation, overheard, time_zone_of
from threadhand.chat.platform import IncomingMessage, Platform, PlatformError, TryLater
from threadhand.conversations.access import NoAccess
from threadhand.conversations.api import Conversations
from threadhand.conversations.commands.parsing import TypedCommand, parse_mention, parse_typed
from threadhand.conversations.context import ActionContext
from threadhand.conversations.erasing import Eraser
from threadhand.conversations.messages import NO_INFO, MessageExtras, MessageInfo, joining_notice, key_only
from threadhand.errors import Problem, Refusal
from threadhand.session.events import Event, ModelNote, ThreadNotice
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.views.blocks import Message, say
from threadhand.views.text import escaped

log = logging.getLogger(__name__)

MISSED_MESSAGES = 200
TIE_SECONDS = 0.01
"""Two messages can bear the same time."""
REMEMBERED = 10_000
REPORT_AGAIN_SECONDS = 600
WELCOME = "You are now this bot's admin. Mention me with a task, or let others in with `!allow @name`."

Route = Callable[[ActionContext, IncomingMessage], Awaitable[Message | None]]
"""Returns the private reply, if there is one."""


class MessageRouter:
    def __init__(self, conversations: Conversations, platform: Platform) -> None:
        self._conversations, self._platform = conversations, platform
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._gapless: LRUCache[str, bool] = LRUCache(REMEMBERED)
        """By place: True if a thread has missed no message since the last connection, False if one was not stored."""
        self._reported: TTLCache[tuple[str, str, str], bool] = TTLCache(REMEMBERED, REPORT_AGAIN_SECONDS)
        self._connected_at = 0.0
        self._private_replies = PrivateReplies(platform)

    def suspect_gaps(self) -> None:
        """After a new connection, any thread may have missed messages."""
        self._gapless = LRUCache(REMEMBERED)
        self._connected_at = time.time()

    def suspect_gap(self, thread: Thread) -> None:
        self._gapless[thread.place] = False

    async def hear(self, incoming: IncomingMessage) -> None:
        async with self._guard_stop(incoming), self._locks.setdefault(incoming.thread.place, asyncio.Lock()):
            try:
                incoming = replace(incoming, thread=await self._thread_of(incoming))
                await self._take_in_order(incoming)
            except Problem as problem:
                self.suspect_gap(incoming.thread)
                if incoming.mentions_bot or incoming.direct or self._is_stop(incoming):
                    self._report_failure(incoming, problem)
                raise

    async def _thread_of(self, incoming: IncomingMessage) -> Thread:
        """A mention must not begin a second session in a thread that an unattended run is opening."""
        store, journals = self._conversations.store, self._conversations.services.journals
        thread = await store.sessions.at(incoming.thread)
        if not incoming.mentions_bot or incoming.top_level or thread.own_session or await self._cursor(thread):
            return thread
        with suppress(TryLater, PlatformError):
            await finish_opening(self._platform, store, journals, thread)
        return await store.sessions.at(thread)

    async def hear_edit(self, edit: IncomingMessage) -> None:
        conversations = self._conversations
        async with self._locks.setdefault(edit.thread.place, asyncio.Lock()):
            thread = await conversations.store.sessions.at(edit.thread)
            if not edit.mentions_bot and not await conversations.store.sessions.get(thread.session):
                return
            edit = replace(edit, thread=thread)
            meaning = meaning_of(edit, (await conversations.services.journals.open(thread.session)).state)
            if meaning == "new":
                await self._take_in_order(edit)
            elif meaning != "nothing":
                await self._handle(edit, partial(self._route_edit, is_request=meaning == "request"))

    async def erase(self, thread: Thread, message_id: str) -> None:
        """Waits for the thread's turn, because the deleted message may still be on its way into the log."""
        services, store = self._conversations.services, self._conversations.store
        async with self._locks.setdefault(thread.place, asyncio.Lock()):
            await Eraser(services.settings.home, store, services.journals).erase_message(message_id)

    def _report_failure(self, incoming: IncomingMessage, problem: Problem) -> None:
        """The platform offers a failed message again, so a person is told of one failure only once in a while."""
        failure = (incoming.thread.session, incoming.author.person.id, str(problem))
        if failure not in self._reported:
            self._reported[failure] = True
            self._private_replies.send(incoming, say(f"⚠️ I could not take that message in. {problem}"))

    async def catch_up(self, thread: Thread) -> None:
        async with self._locks.setdefault(thread.place, asyncio.Lock()):
            await self._fill_gap(await self._conversations.store.sessions.at(thread))

    def _command_in(self, incoming: IncomingMessage) -> TypedCommand | None:
        if incoming.author.is_app:
            return None
        text, commands = incoming.text.strip(), self._conversations.commands
        is_called = (incoming.mentions_bot or incoming.direct) and not incoming.attachments
        return parse_typed(text, "!", commands) or (parse_mention(text, commands) if is_called else None)

    def _command_here(self, state: State, incoming: IncomingMessage) -> TypedCommand | None:
        """Without its `!`, a word answers an open question, and "stop" in one's own thread ends the run."""
        text, commands, request = incoming.text.strip(), self._conversations.commands, state.active
        if not request or incoming.author.is_app or parse_typed(text, "!", commands):
            return self._command_in(incoming)
        if any(card.asked.kind == "question" for card in request.open_cards):
            return None
        word = parse_mention(text, commands) if is_addressed(state, incoming) else None
        return word if word and word.is_stop else self._command_in(incoming)

    def _is_stop(self, incoming: IncomingMessage) -> bool:
        command = self._command_in(incoming)
        return command is not None and command.is_stop

    def _guard_stop(self, incoming: IncomingMessage) -> AbstractAsyncContextManager[None]:
        """The API guards a Stop too, but this one may first wait behind a message that cannot be stored."""
        if not self._is_stop(incoming):
            return nullcontext()
        return self._conversations.stop_guard.around(incoming.author, incoming.thread, self._platform)

    async def _take_in_order(self, incoming: IncomingMessage) -> None:
        """Stores any messages that were missed in the thread, and then this one."""
        cursor = await self._cursor(incoming.thread)
        if not cursor:
            await self._take_first(incoming)
            return
        try:
            await self._fill_gap(incoming.thread)
        except (TryLater, PlatformError) as problem:
            if isinstance(problem, PlatformError):
                log.warning("Cannot catch up on a thread: %s", problem)
            # History is unavailable, so take this message anyway. `sent=0` leaves the cursor where it is,
            # so the gap is fetched later.
            if incoming.sent > cursor:
                incoming = replace(incoming, sent=0)
        await self._take(incoming, self._route)

    async def _take_first(self, incoming: IncomingMessage) -> None:
        """Stores a message that may begin a session. If it arrived late, reads the replies that it already has."""
        thread, gapless = incoming.thread, self._gapless
        may_be_late = incoming.sent < self._connected_at or thread.place in gapless
        await self._take(incoming, self._route)
        has_begun = bool(await self._cursor(thread))
        gapless[thread.place] = has_begun and not may_be_late
        if has_begun:
            with suppress(TryLater, PlatformError):
                await self._fill_gap(thread)

    async def _cursor(self, thread: Thread) -> float:
        row = await self._conversations.store.sessions.get(thread.session)
        return row.cursor if row else 0

    async def _fill_gap(self, thread: Thread) -> None:
        # A reconnection during the read replaces `_gapless`. Marking the old one then leaves the thread suspect.
        gapless, journals = self._gapless, self._conversations.services.journals
        if gapless.get(thread.place) or not (cursor := await self._cursor(thread)):
            return
        missed = await self._platform.history(thread, after=cursor - TIE_SECONDS, limit=MISSED_MESSAGES)
        if len(missed) == MISSED_MESSAGES:
            journal = await journals.open(thread.session)
            await journal.append(ModelNote("Some of what was written here while you were offline may be missing."))
        # A mention that came while the bot could not tell that this thread is a run's has a session of its own.
        answered = (await journals.open(thread.place)).state.message_keys if missed and thread.own_session else ()
        restored_at = await self._conversations.store.properties.restored_at() if missed else 0
        for incoming in missed:
            if incoming.thread == thread and incoming.id not in answered:
                # A message that a restored log lacks may have been acted on, so it is only context.
                route = self._overhear if incoming.sent < restored_at else self._route
                await self._take(replace(incoming, thread=thread), route)
        gapless[thread.place] = True

    async def _take(self, incoming: IncomingMessage, route: Route) -> None:
        conversations, thread = self._conversations, incoming.thread
        is_called = (incoming.mentions_bot or incoming.direct) and not incoming.author.is_app
        if not is_called and not await conversations.store.sessions.get(thread.session):
            return
        state = (await conversations.services.journals.open(thread.session)).state
        has_joined = state.requests or state.began_with_bot
        was_erased = 0 < incoming.sent <= state.erased_at
        if incoming.id in state.message_keys or was_erased or not (is_called or has_joined):
            return
        await self._handle(incoming, route)

    async def _handle(self, incoming: IncomingMessage, route: Route) -> None:
        conversations, thread = self._conversations, incoming.thread
        actor = await chat_actor(conversations.services, self._platform, incoming.author, thread, acted_in=thread)
        context = await conversations.context(actor, thread)
        await context.enter()
        try:
            answer = await route(context, incoming)
        except NoAccess as refusal:
            answer = refusal.message
            if context.state.requests:
                await self._overhear(context, incoming)
        except Refusal as refusal:
            answer = say(str(refusal))
        await self._mark_handled(context, incoming)
        if answer:
            self._private_replies.send(incoming, answer)

    async def _mark_handled(self, context: ActionContext, incoming: IncomingMessage) -> None:
        """Stores the key of a message that left nothing else in the log, so that it is not answered twice."""
        if incoming.id not in context.state.message_keys:
            await context.record(lambda: [key_only(context.person, incoming.id, MessageInfo(incoming.sent))])
        if incoming.edited and (key := edit_key(incoming)) not in context.state.message_keys:
            await context.record(lambda: [key_only(context.person, key, NO_INFO)])

    async def _route_edit(self, context: ActionContext, edit: IncomingMessage, *, is_request: bool) -> None:
        further = as_further_message(edit)
        if not is_request:
            await self._overhear(context, further)
            return
        info = MessageInfo(direct=edit.direct, timezone=await time_zone_of(self._platform, context.person))
        if await self._conversations.submit(context.actor, context.thread, further.text, key=further.id, info=info):
            self.react(edit)

    async def _route(self, context: ActionContext, incoming: IncomingMessage) -> Message | None:
        command = self._command_here(context.state, incoming)
        if not command and not is_addressed(context.state, incoming):
            await self._overhear(context, incoming)
            return await self._hint_once(context, incoming)
        opens_thread = incoming.id == incoming.thread.id or incoming.direct
        info = MessageInfo(incoming.sent, opens_thread, incoming.direct, incoming.mentioned)
        if await self._conversations.claim_admin(context.actor, context.thread, incoming.text.strip(), incoming.sent):
            await context.journal.append(ThreadNotice(WELCOME))
        elif command:
            await self._command(context, incoming, command, info)
        else:
            await self._request(context, incoming, info)
        return None

    async def _command(
        self, context: ActionContext, incoming: IncomingMessage, command: TypedCommand, info: MessageInfo
    ) -> None:
        conversations, actor, thread = self._conversations, context.actor, context.thread
        if command.is_slow:
            # The message's key is stored at once, and the command goes on after the acknowledgement.
            await context.record(lambda: [key_only(actor.person, incoming.id, info)])
            work = conversations.command(actor, thread, command, prefix="!", info=info)
            self._private_replies.send_when_ready(incoming, work, confidential=command.is_confidential)
        elif answer := await conversations.command(actor, thread, command, prefix="!", key=incoming.id, info=info):
            self._private_replies.send(incoming, answer, confidential=command.is_confidential)

    async def _request(self, context: ActionContext, incoming: IncomingMessage, info: MessageInfo) -> None:
        async def fetch_extras(context: ActionContext) -> MessageExtras:
            earlier: list[Event] = []
            if not context.state.requests and not (incoming.direct and incoming.top_level):
                earlier = await background(context, self._platform, incoming.id, new_thread=incoming.top_level)
                if incoming.direct:
                    earlier += await direct_conversation(context)
            files = await attachments_of(context, self._platform, incoming, context.settings.max_attachments)
            return replace(files, earlier=earlier)

        info = replace(info, timezone=await time_zone_of(self._platform, context.person))
        if await self._conversations.submit(
            context.actor, context.thread, incoming.text.strip(), key=incoming.id, info=info, fetch_extras=fetch_extras
        ):
            self.react(incoming)

    def react(self, incoming: IncomingMessage) -> None:
        self._private_replies.react(incoming)

    async def _hint_once(self, context: ActionContext, incoming: IncomingMessage) -> Message | None:
        state, key = context.state, f"mention hint {context.person.id}"
        if not context.roles.user or not may_expect_an_answer(state, incoming):
            return None
        is_first = await context.record(
            lambda: [] if key in state.message_keys else [key_only(context.person, key, NO_INFO)]
        )
        return say(MENTION_HINT) if is_first else None

    async def _overhear(self, context: ActionContext, incoming: IncomingMessage) -> None:
        state = context.state
        said = await overheard(context, self._platform, incoming, "context" if context.roles.user else "quoted")
        hint = ThreadNotice(escaped(incoming.withheld))
        hints = [hint] if incoming.withheld and hint not in state.announcements.values() else []

        def events() -> list[Event]:
            if incoming.id in state.message_keys:
                return []
            return [said, *hints, *joining_notice(state, said, direct=incoming.direct)]

        await context.record(events)
