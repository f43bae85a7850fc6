"""All that a feature may use of the running bot, outside a session."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Protocol, TypedDict, Unpack

from threadhand.accounts.accounts import Accounts
from threadhand.agent.session import Session
from threadhand.chat.audience import Audience
from threadhand.chat.platform import Platform
from threadhand.conversations.access import actor_in
from threadhand.conversations.actor import Actor, FrontEnd, Member
from threadhand.conversations.api import Conversations, FetchExtras
from threadhand.conversations.messages import NO_INFO, MessageInfo, key_only
from threadhand.errors import Problem, Refusal
from threadhand.feature import Features
from threadhand.outside_events import EventSource
from threadhand.session.events import Person, ThreadNotice, Via
from threadhand.session.journal import Journals
from threadhand.session.log import UNOPENED, Thread
from threadhand.settings.schema import Settings
from threadhand.store.store import Store
from threadhand.views.blocks import Message
from threadhand.views.text import escaped

log = logging.getLogger(__name__)


class Wiring(Protocol):
    """The parts that are made after the features, from them. So a feature uses them only once it runs."""

    conversations: Conversations
    features: Features
    platforms: Mapping[str, Platform]


class SubmitOptions(TypedDict, total=False):
    key: str
    quoted: str
    heading: str
    budget: float
    coauthors: Sequence[Person]
    answers_outside: bool
    info: MessageInfo
    fetch_extras: FetchExtras


class Host:
    def __init__(self, store: Store, journals: Journals, wiring: Wiring) -> None:
        self.store, self.journals, self._wiring = store, journals, wiring

    @property
    def settings(self) -> Settings:
        """As of the last reload."""
        return self._wiring.conversations.services.settings

    @property
    def platforms(self) -> Mapping[str, Platform]:
        """By name. A worker's take no events, and the terminal has none."""
        return self._wiring.platforms

    @property
    def conversations(self) -> Conversations:
        """Only for a feature that is a front end, and acts for people who are present."""
        return self._wiring.conversations

    @property
    def features(self) -> Features:
        return self._wiring.features

    @property
    def accounts(self) -> Accounts:
        return self._wiring.conversations.services.accounts

    @property
    def secrets(self) -> tuple[str, ...]:
        return self._wiring.conversations.services.shared_tools.secrets

    def add_secret(self, value: str) -> None:
        self._wiring.conversations.services.shared_tools.add_secret(value)

    async def submit(self, actor: Actor, thread: Thread, text: str, **options: Unpack[SubmitOptions]) -> bool:
        """As `Conversations.submit`. A feature never steers, so during a request it returns False."""
        return await self._wiring.conversations.submit(actor, thread, text, only_if_idle=True, **options)

    def event_source(self, kind: str) -> EventSource | None:
        return next(filter(None, (feature.events(kind) for feature in self._wiring.features)), None)

    def audience(self, session: Session) -> Audience:
        return Audience.of(self.platforms.get(session.thread.platform), session)

    async def actor_for(self, person: Person, thread: Thread, *, via: Via) -> Actor:
        """For acting in the name of somebody who is not there. Raises `Refusal` unless they could ask in person."""
        if not (platform := self.platforms.get(thread.platform)):
            raise Refusal(f"The bot is not connected to {thread.platform}, so it cannot act for {person.name}.")
        place = thread if thread.is_opened else Thread(thread.platform, thread.channel)
        member, services = await platform.member(person, place), self._wiring.conversations.services
        actor = await actor_in(services, place, member, platform, via=via)
        if not actor.roles.user:
            raise Refusal(f"Its owner, {actor.person.name}, does not have access to this bot.")
        if await platform.link(place, member) is None:
            raise Refusal(f"Its owner, {actor.person.name}, cannot see the channel that it posts in.")
        return replace(actor, sees_thread=True)

    async def announce(self, thread: Thread, by: Person, key: str, notice: ThreadNotice) -> None:
        """Posts the notice once, however often this is called with the same key."""
        await self.store.sessions.create(thread.session, thread, by)
        journal = await self.journals.open(thread.session)
        await journal.record(lambda: [] if key in journal.state.message_keys else [key_only(by, key, NO_INFO), notice])

    def platform_of(self, person: Person) -> str:
        """The platform that knows the person, wherever they act. Chat comes first."""
        return next((name for name, platform in self.platforms.items() if platform.is_own_id(person.id)), "")

    async def tell(self, person: Person, key: str, text: str) -> None:
        """Sends plain text as a direct message, once for each key, if the person can be reached."""
        platform = self.platforms.get(self.platform_of(person))
        try:
            if platform and (direct := await platform.direct_thread(person.id)):
                place = top_level(direct.platform, direct.channel, "told")
                await self.announce(place, person, key, ThreadNotice(escaped(text)))
        except Problem as problem:
            log.warning("Could not write to %s: %s", person.id, problem)

    async def home_sections(self, member: Member, front_end: FrontEnd) -> list[Message]:
        return await self._wiring.features.home(member, front_end)

    def redraw_home(self, platform: str, person_id: str) -> None:
        self._wiring.features.home_changed(platform, person_id)


def new_thread(platform: str, channel: str, name: str) -> Thread:
    """A thread that is opened once its run has something to post. The same name gives the same session."""
    return Thread(platform, channel, UNOPENED, own_session=_session_named(platform, channel, name))


def top_level(platform: str, channel: str, name: str) -> Thread:
    """For notices in the channel itself. With a session of their own, they do not make the channel a conversation."""
    return Thread(platform, channel, own_session=_session_named(platform, channel, name))


def _session_named(platform: str, channel: str, name: str) -> str:
    return sha256(f"{platform}:{channel}::{name}".encode(errors="replace")).hexdigest()[:16]
