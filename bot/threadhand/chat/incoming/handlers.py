"""Receives what an adapter reports, and turns clicks and slash commands into calls of the conversations API."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from cachetools import LRUCache

from threadhand.chat.incoming.actors import chat_actor
from threadhand.chat.incoming.catch_up.reader import OVERLAP_SECONDS, CatchUp
from threadhand.chat.incoming.catch_up.review import review
from threadhand.chat.incoming.hand_over import QUOTED_CHARACTERS, VERB, HandOvers, asked_notice, time_for_cursor
from threadhand.chat.incoming.private_replies import explained
from threadhand.chat.incoming.router import REMEMBERED, WELCOME, MessageRouter
from threadhand.chat.incoming.to_events import background, time_zone_of
from threadhand.chat.platform import IncomingMessage, Listener, Member, Platform, PlatformError, TryLater
from threadhand.conversations.actor import Actor
from threadhand.conversations.api import Conversations
from threadhand.conversations.cards.buttons import parse_action, starts_work
from threadhand.conversations.commands.choices import project_names
from threadhand.conversations.commands.parsing import parse_slash
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras, MessageInfo
from threadhand.errors import Problem, Refusal
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Message, Response, line, say
from threadhand.views.text import brief, cut
from threadhand_tools.text.secrets import mask

UNREAD = "Nothing was done: I cannot yet read what was written here while I was away. Click again in a moment."
RETRY_SECONDS = 0.25
"""How long a click waits before its one retry of a failed read."""


class ChatHooks(Protocol):
    """What the features learn from a platform. `Feature` explains each."""

    async def hear_app(self, platform: Platform, post: IncomingMessage) -> None: ...

    def connected(self, platform: Platform) -> None: ...

    def home_opened(self, platform: Platform, person: Person) -> None: ...


class ChatHandlers(Listener):
    def __init__(
        self,
        conversations: Conversations,
        platform: Platform,
        features: ChatHooks,
        wake_undelivered: Callable[[], Awaitable[None]],
    ) -> None:
        self._conversations, self._platform, self._features = conversations, platform, features
        self._wake_undelivered = wake_undelivered
        self._router = MessageRouter(conversations, platform)
        self._hand_overs = HandOvers(conversations, platform)
        self._catching_up: asyncio.Task[None] | None = None
        self._heard_since = time.time()
        self._reviewed: LRUCache[str, bool] = LRUCache(REMEMBERED)
        """By place: True once a thread's edits have been read since the last gap, False if one may have been lost."""

    async def connected(self) -> None:
        self.close()
        self.missed_message(None)
        self._features.connected(self._platform)
        catch_up = CatchUp(self._conversations, self._platform, self._router, self)
        self._catching_up = asyncio.create_task(self._catch_up(catch_up))

    async def _catch_up(self, catch_up: CatchUp) -> None:
        with suppress(Problem):
            await self._wake_undelivered()  # A long outage has ended the retries of what waited to be posted.
        await catch_up.run()

    def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()

    async def hear(self, message: IncomingMessage) -> None:
        if message.author.is_app:
            await self._features.hear_app(self._platform, message)
        await self._router.hear(message)

    async def edited(self, message: IncomingMessage) -> None:
        await self._router.hear_edit(message)

    async def deleted(self, thread: Thread, message_id: str) -> None:
        await self._router.erase(thread, message_id)

    async def thread_deleted(self, thread: Thread) -> None:
        await review(self._conversations.store, self._platform, self, thread, time.time())

    def missed_message(self, thread: Thread | None) -> None:
        if thread:
            self._router.suspect_gap(thread)
            self._reviewed[thread.place] = False
        else:
            self._router.suspect_gaps()
            self._heard_since, self._reviewed = time.time(), LRUCache(REMEMBERED)

    async def press(self, member: Member, where: Thread, action: str, picked: Sequence[str] = ()) -> Response:
        return await explained(self._act(member, where, action, picked, None))

    async def submit(self, member: Member, where: Thread, action: str, values: Mapping[str, str]) -> Response:
        verb, _, token = parse_action(action)
        if verb == VERB:
            return await explained(self._take_over(member, token, (values.get("task") or "").strip()))
        return await explained(self._act(member, where, action, (), values))

    async def hand_over(self, member: Member, message: IncomingMessage) -> Response:
        return await explained(self._offer_to_take_over(member, message))

    async def slash(self, member: Member, where: Thread, text: str, *, direct: bool, task: bool) -> Response:
        return await explained(self._slash(member, where, text.strip(), direct, task))

    async def suggest(self, member: Member, where: Thread, command: str, typed: str) -> list[str]:
        context = await self._context(member, where)
        return await self._conversations.suggest(context.actor, context.thread, command, typed)

    async def home_opened(self, member: Member) -> None:
        self._features.home_opened(self._platform, member.person)

    async def _context(self, member: Member, where: Thread) -> ActionContext:
        where = await self._conversations.store.sessions.at(where)
        actor = await chat_actor(self._conversations.services, self._platform, member, where, acted_in=where)
        return await self._conversations.context(actor, where)

    async def _act(
        self, member: Member, where: Thread, action: str, picked: Sequence[str], form: Mapping[str, str] | None
    ) -> Response:
        conversations = self._conversations
        verb, session, _ = parse_action(action)
        # A picker outside any thread names the session in the picked value.
        row = await conversations.store.sessions.get(session or next(iter(picked), ""))
        if not row or row.thread.platform != self._platform.name:
            return say("I no longer know the conversation that this belongs to.")
        actor = await chat_actor(conversations.services, self._platform, member, row.thread, acted_in=where)
        if starts_work(verb, form):
            await self._take_in_earlier_messages(row.thread)
        return await conversations.decide(actor, row.thread, action, picked=picked, form=form)

    async def _take_in_earlier_messages(self, thread: Thread) -> None:
        """A message or an edit may withdraw the call, though it is not in the log yet or came in the bot's absence."""
        for is_retry in (False, True):
            try:
                with suppress(PlatformError):
                    await self._router.catch_up(thread)
                with suppress(PlatformError):
                    await self._review_once(thread)
                return
            except TryLater as error:
                if is_retry or (error.seconds or 0) > RETRY_SECONDS:
                    raise Refusal(UNREAD) from None
            await asyncio.sleep(RETRY_SECONDS)

    async def _review_once(self, thread: Thread) -> None:
        """Takes in the edits and deletions since the newest request began, unless the bot has heard them all."""
        store, reviewed = self._conversations.store, self._reviewed
        request = (await self._conversations.services.journals.open(thread.session)).state.latest
        if not request or reviewed.get(thread.place):
            return
        if request.began_at < self._heard_since or thread.place in reviewed:
            await review(store, self._platform, self, thread, request.began_at - OVERLAP_SECONDS)
            reviewed[thread.place] = True

    async def _offer_to_take_over(self, member: Member, message: IncomingMessage) -> Response:
        context = await self._context(member, message.thread)
        await self._conversations.check_request(context.actor, context.thread, "")
        return self._hand_overs.form(member.person.id, message)

    async def _take_over(self, member: Member, token: str, task: str) -> Response:
        message = self._hand_overs.message(member.person.id, token, task)
        context = await self._context(member, message.thread)
        if await self._hand_overs.submit(context, message, token, task):
            self._router.react(message)
        return None

    async def _slash(self, member: Member, where: Thread, text: str, direct: bool, task: bool) -> Response:
        conversations, context = self._conversations, await self._context(member, where)
        command = None if task and text else parse_slash(text, project_names(context), conversations.commands)
        actor, where = context.actor, context.thread
        if await conversations.claim_admin(actor, where, text):
            return say(WELCOME.replace("`", ""))
        if command:
            return await conversations.command(
                actor, where, command, prefix="/threadhand ", info=MessageInfo(direct=direct)
            )
        await conversations.check_request(actor, where, text)
        await self._start(actor, where, text, direct)
        return None

    async def _start(self, actor: Actor, where: Thread, task: str, direct: bool) -> None:
        """A slash command leaves no message behind, so the bot posts the task for everybody to see."""
        services = self._conversations.services
        name = brief(actor.person.name, 40)
        quote = cut(mask(task, services.shared_tools.secrets), QUOTED_CHARACTERS)
        is_new = not where.id and not direct
        if is_new:
            where = await self._platform.open_thread(where.channel, Message((line(Bold(name), " asked: ", quote),)))

        async def fetch_extras(context: ActionContext) -> MessageExtras:
            extras = MessageExtras()
            if not context.state.requests and not direct:
                root = where.id if is_new else ""
                extras.earlier += await background(context, self._platform, root, new_thread=is_new)
            if not is_new:
                extras.earlier.append(asked_notice(context, task))
            return extras

        info = MessageInfo(await time_for_cursor(services, where), direct or (is_new and bool(where.id)), direct)
        info = replace(info, timezone=await time_zone_of(self._platform, actor.person))
        await self._conversations.submit(actor, where, task, info=info, fetch_extras=fetch_extras)
