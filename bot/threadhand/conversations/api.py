"""The one way into a session. Chat, the terminal and features all call this, each with an explicit actor.

It checks roles and lengths, masks secrets and takes each key once. Appending to the log is what wakes the runner,
through the watcher that `app.py` adds.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from threadhand.agent.session import Services
from threadhand.conversations.access import NotAnApprover, how_to_get_access, roles_of, who_may_approve
from threadhand.conversations.actor import Actor, FrontEnd, Member, Via
from threadhand.conversations.cards import buttons
from threadhand.conversations.commands.table import COMMANDS, Command, TypedCommand, run_command
from threadhand.conversations.context import ActionContext
from threadhand.conversations.feature import Feature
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
from threadhand.errors import Problem, Refusal
from threadhand.session.events import Event, Person, Said, Stopped
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.store.store import Store, StoreError
from threadhand.views.blocks import Message, Response
from threadhand.views.text import cut
from threadhand_tools.backoff import Backoff
from threadhand_tools.text.secrets import mask

log = logging.getLogger(__name__)

MAX_QUOTED = 30_000
STOP_PATIENCE_SECONDS = 2
NO_WORDS = "(A mention, with no words: see above.)"

FetchExtras = Callable[[ActionContext], Awaitable[MessageExtras]]


@dataclass
class Conversations:
    services: Services
    store: Store
    reload: Callable[[], Awaitable[list[str]]]
    commands: dict[str, Command] = field(default_factory=lambda: dict(COMMANDS))
    """The built-in commands, and then the features'."""
    front_ends: dict[str, FrontEnd] = field(default_factory=dict)
    """The platforms, by name. A worker's take no events, and the terminal has none."""
    features: Sequence[Feature] = ()
    open_home: Callable[[str, Person], Awaitable[None]] | None = None
    """Given a platform's name, shows a person their App Home and keeps it current. The inbox feature sets it."""
    redraw_home: Callable[[str, str], None] = lambda platform, person_id: None
    """For a change in a feature's section of App Home that no session's log shows."""
    _late_stops: dict[str, asyncio.Task[None]] = field(default_factory=dict, init=False)

    async def actor(self, member: Member, thread: Thread, front_end: FrontEnd, *, via: Via) -> Actor:
        """A platform's member, with the roles that the settings and the team's log give them in this thread."""
        team = await self.services.journals.open(TEAM)
        settings = self.services.settings.for_channel(thread.channel)
        project = ""
        if any(each.approvers is not None or each.channels is not None for each in settings.projects.values()):
            project = (await self.services.journals.open(thread.session)).state.choice("project")
        roles = await roles_of(member, thread, settings, team.state, front_end, project)
        return Actor(member, roles, via, front_end)

    async def actor_for(self, person: Person, thread: Thread, *, via: Via) -> Actor:
        """For acting in the name of somebody who is not there, with the rights that they have now."""
        front_end = self.front_ends.get(thread.platform)
        if not front_end:
            raise Refusal(f"The bot is not connected to {thread.platform}, so it cannot act for {person.name}.")
        return await self.actor(await front_end.member(person, thread), thread, front_end, via=via)

    async def context(self, actor: Actor, thread: Thread) -> ActionContext:
        return ActionContext(self, actor, thread, await self.services.journals.open(TEAM))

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
        info: MessageInfo = NO_INFO,
        fetch_extras: FetchExtras | None = None,
    ) -> bool:
        """Starts a request, steers the one under way, or answers its question.

        False, with nothing stored, for a key that the session already has, or with `only_if_idle` during a request.
        """
        context = await self.context(actor, thread)
        self.check_request(actor, text)
        await context.enter()
        state = context.state
        extras = await fetch_extras(context) if fetch_extras else MessageExtras()
        said = Said(
            actor.person,
            "\n".join([mask(text, context.secrets), *extras.lines]).strip() or NO_WORDS,
            key=key,
            sent=info.sent,
            images=extras.images,
            opens_thread=info.opens_thread,
            in_thread=actor.is_present,
            quoted=cut(mask(quoted, context.secrets), MAX_QUOTED),
            link="" if state.link else actor.front_end.address(thread),
            via="" if actor.is_present else actor.via,
            heading=mask(heading, context.secrets),
            budget=budget,
        )

        def events() -> list[Event]:
            if (key and key in state.message_keys) or (only_if_idle and (state.active or state.queued_commands)):
                return []
            joined = joining_notice(state, said, direct=info.direct)
            return [*not_yet_stored(state, extras.earlier), *joined, *request_events(state, said), *extras.notices]

        return await context.record(events)

    def check_request(self, actor: Actor, text: str) -> None:
        """Raises the `Refusal` that `submit` would, for a front end that must post something first."""
        if not actor.roles.user:
            raise Refusal(f"{actor.person.name} does not have access to this bot.")
        check_length(text, self.services.settings.max_message_characters)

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
        verb, session, argument = buttons.parse_action(action)
        context = await self.context(actor, thread)
        if not actor.roles.user and not (actor.roles.approver and verb in buttons.FOR_APPROVERS):
            return how_to_get_access(actor.member, context.settings, context.team.state)
        # A picker outside any thread carries the session in the picked value, which a client can set freely.
        if not session and await actor.front_end.link(thread, actor.member) is None:
            raise Refusal("You cannot see that thread.")
        await context.enter()
        try:
            return await buttons.press(context, verb, argument, picked, form)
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
        context = await self.context(actor, thread)
        if not actor.roles.user and not typed.checks_access:
            return how_to_get_access(actor.member, context.settings, context.team.state)
        check_length(typed.argument, context.settings.max_message_characters)
        context.mentioned = info.mentioned
        if key:
            await context.enter()
            if key in context.state.message_keys:
                return None
            context.pending_message = key_only(actor.person, key, info)
        try:
            answer = await run_command(context, typed, prefix)
        except Refusal:
            await context.store_pending_message()
            raise
        await context.store_pending_message()
        return answer

    @asynccontextmanager
    async def stopping(self, member: Member, thread: Thread, front_end: FrontEnd) -> AsyncIterator[None]:
        """Wraps the handling of a Stop. If the database is full or locked, the thread's processes end all the same."""

        async def end_processes(after: float) -> bool:
            nonlocal thread
            await asyncio.sleep(after)
            try:
                thread = await self.store.sessions.at(thread)
                roles = (await self.actor(member, thread, front_end, via="chat")).roles
            except Problem as problem:
                log.error("A Stop could be neither stored nor checked: %s", problem)
                return False
            if roles.user or roles.approver:
                await self.services.environments.stop_processes(thread.session)
            return roles.user or roles.approver

        timer = asyncio.create_task(end_processes(STOP_PATIENCE_SECONDS))
        try:
            yield
        except StoreError as error:
            if not await end_processes(0):
                raise
            if thread.session not in self._late_stops:
                self._late_stops[thread.session] = asyncio.create_task(self._store_stop_later(member.person, thread))
            raise StoreError(
                f"The thread's commands have been ended, but the stop is not stored yet. {error}"
            ) from None
        finally:
            timer.cancel()

    async def _store_stop_later(self, by: Person, thread: Thread) -> None:
        """Without this, the request would go on by itself as soon as the database works again."""
        backoff = Backoff(first=0.2, longest=1)
        try:
            journal = await self.services.journals.open(thread.session)
            request = journal.state.active
            # The thread may be erased meanwhile, to free the disk. Its request is then gone without having ended.
            while request and request is journal.state.active and not request.stopped_by:
                try:
                    await journal.record(lambda: [Stopped(by)] if request is journal.state.active else [])
                except StoreError:
                    await asyncio.sleep(backoff.next_delay())
        except StoreError as error:
            log.error("A Stop could not be stored: %s", error)
        finally:
            del self._late_stops[thread.session]
