"""Receives what an adapter reports, and turns clicks and slash commands into calls of the conversations API."""

import asyncio
import time
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import nullcontext

from threadhand.chat.hooks import chat_features
from threadhand.chat.incoming.actors import chat_actor
from threadhand.chat.incoming.catch_up import catch_up
from threadhand.chat.incoming.hand_over import QUOTED_CHARACTERS, VERB, HandOvers, asked_notice
from threadhand.chat.incoming.router import WELCOME, MessageRouter
from threadhand.chat.incoming.to_events import background
from threadhand.chat.platform import IncomingMessage, Member, Platform
from threadhand.conversations.access import how_to_get_access
from threadhand.conversations.actor import Actor
from threadhand.conversations.api import Conversations
from threadhand.conversations.cards.buttons import parse_action
from threadhand.conversations.commands.choices import project_names
from threadhand.conversations.commands.table import parse_slash, thread_picker
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras, MessageInfo
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Message, Response, line, say
from threadhand.views.text import brief, cut
from threadhand_tools.text.secrets import mask


class ChatHandlers:
    def __init__(self, conversations: Conversations, platform: Platform) -> None:
        self._conversations, self._platform = conversations, platform
        self._router = MessageRouter(conversations, platform)
        self._hand_overs = HandOvers(platform)
        self._catching_up: asyncio.Task[None] | None = None

    async def connected(self) -> None:
        self.close()
        self._router.suspect_gaps()
        self._catching_up = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        features = (feature.catch_up(self._platform) for feature in chat_features(self._conversations))
        await asyncio.gather(catch_up(self._router, self._platform, self._conversations.store.sessions), *features)

    def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()

    async def hear(self, message: IncomingMessage) -> None:
        if message.author.is_app:
            for feature in chat_features(self._conversations):
                await feature.hear_app(self._platform, message)
        await self._router.hear(message)

    def missed_message(self, thread: Thread | None) -> None:
        if thread:
            self._router.suspect_gap(thread)
        else:
            self._router.suspect_gaps()

    async def press(self, member: Member, where: Thread, action: str, picked: Sequence[str] = ()) -> Response:
        return await _explained(self._act(member, action, picked, None))

    async def submit(self, member: Member, where: Thread, action: str, values: Mapping[str, str]) -> Response:
        verb, _, token = parse_action(action)
        if verb == VERB:
            return await _explained(self._take_over(member, token, (values.get("task") or "").strip()))
        return await _explained(self._act(member, action, (), values))

    async def hand_over(self, member: Member, message: IncomingMessage) -> Response:
        return await _explained(self._offer_to_take_over(member, message))

    async def slash(self, member: Member, where: Thread, text: str, *, direct: bool, task: bool) -> Response:
        return await _explained(self._slash(member, where, text.strip(), direct, task))

    async def suggest(self, member: Member, where: Thread, command: str, typed: str) -> list[str]:
        context = await self._context(member, where)
        known = self._conversations.commands.get(command)
        if not context.roles.user or not known:
            return []
        return [value for value in known.values(context) if typed.lower() in value.lower()]

    async def home_opened(self, member: Member) -> None:
        if open_home := self._conversations.open_home:
            await open_home(self._platform.name, member.person)

    async def _context(self, member: Member, where: Thread) -> ActionContext:
        where = await self._conversations.store.sessions.at(where)
        actor = await chat_actor(self._conversations, self._platform, member, where)
        return await self._conversations.context(actor, where)

    async def _act(
        self, member: Member, action: str, picked: Sequence[str], form: Mapping[str, str] | None
    ) -> Response:
        conversations = self._conversations
        verb, session, _ = parse_action(action)
        # A picker outside any thread names the session in the picked value.
        row = await conversations.store.sessions.get(session or next(iter(picked), ""))
        if not row or row.thread.platform != self._platform.name:
            return say("I no longer know the conversation that this belongs to.")
        async with conversations.stopping(member, row.thread, self._platform) if verb == "stop" else nullcontext():
            actor = await chat_actor(conversations, self._platform, member, row.thread)
            return await conversations.decide(actor, row.thread, action, picked=picked, form=form)

    async def _offer_to_take_over(self, member: Member, message: IncomingMessage) -> Response:
        context = await self._context(member, message.thread)
        if not context.roles.user:
            return how_to_get_access(member, context.settings, context.team.state)
        return self._hand_overs.form(member.person.id, message)

    async def _take_over(self, member: Member, token: str, task: str) -> Response:
        message = self._hand_overs.message(member.person.id, token, task)
        context = await self._context(member, message.thread)
        self._conversations.check_request(context.actor, task)
        self._router.check_pace(member.person.id, time.time())
        if await self._hand_overs.submit(context, message, token, task):
            self._router.react(message)
        return None

    async def _slash(self, member: Member, where: Thread, text: str, direct: bool, task: bool) -> Response:
        conversations, context = self._conversations, await self._context(member, where)
        command = None if task and text else parse_slash(text, project_names(context), conversations.commands)
        where, is_stop = context.thread, command is not None and command.name == "stop"
        if not is_stop:
            self._router.check_pace(member.person.id, time.time())
        if await self._router.admit_first_admin(context, text):
            return say(WELCOME.replace("`", ""))
        if not (command and command.checks_access):
            if not context.roles.user:
                return how_to_get_access(member, context.settings, context.team.state)
            conversations.check_request(context.actor, text)
        if not command:
            await self._start(context.actor, where, text, direct)
            return None
        if command.needs_thread and not (where.id or direct or await conversations.store.sessions.get(where.session)):
            return await thread_picker(context, command)
        async with conversations.stopping(member, where, self._platform) if is_stop else nullcontext():
            return await conversations.command(context.actor, where, command, prefix="/threadhand ")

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

        # Catching up needs a time to start from. The bot's own clock serves only until the platform has given one.
        has_cursor = (await services.journals.open(where.session)).state.last_message_at
        info = MessageInfo(0 if has_cursor else time.time(), direct or (is_new and bool(where.id)), direct)
        await self._conversations.submit(actor, where, task, info=info, fetch_extras=fetch_extras)


async def _explained(work: Awaitable[Response]) -> Response:
    try:
        return await work
    except Problem as problem:
        return say(cut(str(problem), 900))
