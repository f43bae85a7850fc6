"""The one way into a session. Chat, the terminal and features all call this, each with an explicit actor.

It makes every check, so that no front end can forget one: the role, whether the actor can see the thread, the pace and
length of messages, and the guard around Stop. It masks secrets and takes each key once. Appending to the log is what
wakes the runner, through the watcher that `app.py` adds.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from threadhand.agent.session import Services
from threadhand.conversations.access import CODE, NoAccess, NotAnApprover, claim_platform, who_may_approve
from threadhand.conversations.actor import Actor
from threadhand.conversations.cards import buttons
from threadhand.conversations.cards.readers import note_readers, require_open_to_readers
from threadhand.conversations.commands.command import Command
from threadhand.conversations.commands.parsing import TypedCommand, parse_typed
from threadhand.conversations.commands.table import run_command, thread_picker
from threadhand.conversations.context import ActionContext, MessageUndecided
from threadhand.conversations.messages import (
    NO_INFO,
    MessageExtras,
    MessageInfo,
    check_length,
    joining_notice,
    key_only,
    not_yet_stored,
    request_events,
)
from threadhand.conversations.pace import Pace
from threadhand.conversations.stop_guard import StopGuard
from threadhand.errors import Refusal
from threadhand.session.events import Event, Person, Said
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.store.store import Store
from threadhand.views.blocks import Message, Response
from threadhand.views.text import cut
from threadhand_tools.text.secrets import mask

MAX_CLICK_WAIT_SECONDS = 600
MAX_QUOTED = 30_000
NO_WORDS = "(A mention, with no words: see above.)"

FetchExtras = Callable[[ActionContext], Awaitable[MessageExtras]]


class Conversations:
    def __init__(
        self,
        services: Services,
        store: Store,
        commands: Mapping[str, Command],
        reload: Callable[[], Awaitable[list[str]]],
    ) -> None:
        self.services, self.store, self.commands, self._reload = services, store, commands, reload
        self.stop_guard = StopGuard(services, store)
        self._pace = Pace()

    async def context(self, actor: Actor, thread: Thread) -> ActionContext:
        team = await self.services.journals.open(TEAM)
        return ActionContext(self.services, self.store, self._reload, actor, thread, team)

    async def submit(
        self,
        actor: Actor,
        thread: Thread,
        text: str,
        *,
        key: str = "",
        quoted: str = "",
        only_if_idle: bool = False,
        heading: str = "",
        budget: float = 0,
        coauthors: Sequence[Person] = (),
        answers_outside: bool = False,
        info: MessageInfo = NO_INFO,
        fetch_extras: FetchExtras | None = None,
    ) -> bool:
        """Starts a request, steers the one under way, or answers its question.

        False, with nothing stored, for a key that the session already has, or with `only_if_idle` during a request.
        """
        context = await self.context(actor, thread)
        self._count(actor, info.sent)
        await _check_request(context, text)
        await context.enter()
        await note_readers(context)
        state = context.state
        extras = await fetch_extras(context) if fetch_extras else MessageExtras()
        said = Said(
            actor.person,
            "\n".join([mask(text, context.secrets), *extras.lines]).strip() or NO_WORDS,
            key=key,
            sent=info.sent,
            images=extras.images,
            quotes=extras.quotes,
            opens_thread=info.opens_thread,
            in_thread=actor.is_present,
            quoted=cut(mask(quoted, context.secrets), MAX_QUOTED),
            link="" if state.link else actor.front_end.address(thread),
            via="" if actor.is_present else actor.via,
            heading=mask(heading, context.secrets),
            budget=budget,
            timezone=_known_zone(info.timezone or context.settings.timezone),
            coauthors=tuple(coauthors),
            answers_outside=answers_outside,
            accounts=extras.accounts,
        )

        def events() -> list[Event]:
            if (key and key in state.message_keys) or (only_if_idle and (state.active or state.queued_commands)):
                return []
            joined = joining_notice(state, said, direct=info.direct)
            return [*not_yet_stored(state, extras.earlier), *joined, *request_events(state, said), *extras.notices]

        return await context.record(events)

    async def check_request(self, actor: Actor, thread: Thread, text: str) -> None:
        """Raises the `Refusal` that `submit` would, for a front end that must post or ask something first."""
        self._pace.check(actor, 0, self.services.settings.max_messages_per_minute)
        try:
            await _check_request(await self.context(actor, thread), text)
        except Refusal:
            self._count(actor, 0)
            raise

    async def claim_admin(self, actor: Actor, thread: Thread, text: str, sent: float = 0) -> bool:
        """True if the text is a one-time code, and has made the actor the platform's first admin."""
        if not CODE.fullmatch(text):
            return False
        # A wrong guess is counted when it is then refused as a request.
        self._pace.check(actor, sent, self.services.settings.max_messages_per_minute)
        return await claim_platform(await self.context(actor, thread), text)

    async def decide(
        self,
        actor: Actor,
        thread: Thread,
        action: str,
        *,
        picked: Sequence[str] = (),
        form: Mapping[str, str] | None = None,
    ) -> Response:
        """A click, a pick or a submitted form. `action` is the control's own: `VERB:SESSION:ARGUMENT`."""
        verb, _, argument = buttons.parse_action(action)
        if verb == "in" and (typed := parse_typed(f"!{argument}", "!", self.commands)):
            return await self.command(actor, thread, typed, prefix="/threadhand ")
        async with self._guard(actor, thread, is_stop=verb == "stop"):
            context = await self.context(actor, thread)
            if not actor.roles.user and not (actor.roles.approver and verb in buttons.FOR_APPROVERS):
                raise NoAccess(context)
            await _check_visibility(actor, thread)
            await context.enter()
            if (command := self.commands.get(verb)) and command.press:
                return await command.press(context, argument, form)
            try:
                return await _when_messages_are_decided(
                    context, partial(buttons.press, context, verb, argument, picked, form)
                )
            except NotAnApprover as refusal:
                raise Refusal(f"{refusal} {await who_may_approve(context)}") from None

    async def command(
        self,
        actor: Actor,
        thread: Thread,
        typed: TypedCommand,
        *,
        prefix: str,
        key: str = "",
        info: MessageInfo = NO_INFO,
    ) -> Message | None:
        """Returns what only the actor is shown. `prefix` is how commands are typed there, for hints.

        With a `key`, the command's message is stored with its effect, so a redelivery does nothing.
        """
        async with self._guard(actor, thread, is_stop=typed.is_stop):
            if not (typed.is_stop and actor.roles.user):
                self._count(actor, info.sent)
            context = await self.context(actor, thread)
            if not actor.roles.user and not typed.checks_access:
                raise NoAccess(context)
            check_length(typed.argument, context.settings.max_message_characters)
            if typed.needs_thread or typed.is_stop:
                if not (key or thread.id or info.direct or await self.store.sessions.get(thread.session)):
                    return await thread_picker(context, typed)
                await _check_visibility(actor, thread)
            context.mentioned = info.mentioned
            if key:
                await context.enter()
                if key in context.state.message_keys:
                    return None
                context.pending_message = key_only(actor.person, key, info)
            if actor.member.guest and typed.needs_thread and not typed.is_stop:
                # A command can be a thread's first message, and its answer may describe projects and servers.
                await context.enter()
                await note_readers(context)
            try:
                answer = await run_command(context, typed, prefix)
            except Refusal:
                await context.store_pending_message()
                raise
            await context.store_pending_message()
            return answer

    async def read(self, actor: Actor, thread: Thread) -> ActionContext:
        """For a front end that shows a whole session. It makes the checks that Details does."""
        context = await self.context(actor, thread)
        if not (actor.roles.user or actor.roles.approver):
            raise NoAccess(context)
        await _check_visibility(actor, thread)
        await context.enter()
        await require_open_to_readers(context)
        return context

    async def suggest(self, actor: Actor, thread: Thread, name: str, typed: str) -> list[str]:
        """The values of a command's argument that hold what has been typed."""
        if not actor.roles.user or not (command := self.commands.get(name)):
            return []
        return [value for value in command.values(await self.context(actor, thread)) if typed.lower() in value.lower()]

    def _count(self, actor: Actor, sent: float) -> None:
        self._pace.count(actor, sent, self.services.settings.max_messages_per_minute)

    def _guard(self, actor: Actor, thread: Thread, *, is_stop: bool) -> AbstractAsyncContextManager[None]:
        return self.stop_guard.around(actor.member, thread, actor.front_end) if is_stop else nullcontext()


async def _when_messages_are_decided(context: ActionContext, press: Callable[[], Awaitable[Response]]) -> Response:
    """A click waits in memory, since a crash closes the card anyway."""
    deadline = time.monotonic() + MAX_CLICK_WAIT_SECONDS
    while True:
        try:
            return await press()
        except MessageUndecided:
            if time.monotonic() > deadline:
                raise
        with suppress(TimeoutError):
            await asyncio.wait_for(context.journal.until(lambda: not context.has_undecided_message), 1)
        await context.journal.refresh()  # In a cluster, a worker decides.


async def _check_request(context: ActionContext, text: str) -> None:
    if not context.roles.user:
        raise NoAccess(context)
    check_length(text, context.settings.max_message_characters)
    await _check_visibility(context.actor, context.thread)


async def _check_visibility(actor: Actor, thread: Thread) -> None:
    if not actor.sees_thread and await actor.front_end.link(thread, actor.member) is None:
        raise Refusal("You cannot see that thread.")


def _known_zone(name: str) -> str:
    """A platform may know a zone that this machine does not."""
    with suppress(ZoneInfoNotFoundError, ValueError):
        return "" if name == "UTC" else ZoneInfo(name).key
    return ""
