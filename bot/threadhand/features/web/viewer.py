"""A signed-in person, for one request. Their roles and what they see are asked of the API and their platform."""

from dataclasses import dataclass, field, replace
from typing import Self

from aiohttp import web

from threadhand.chat.platform import Member, Platform
from threadhand.conversations.access import actor_in, has_role_anywhere
from threadhand.conversations.actor import Actor, Roles
from threadhand.conversations.commands.parsing import parse_typed
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageInfo
from threadhand.errors import Refusal
from threadhand.features.web.live import Followers
from threadhand.features.web.platform import WEB, WebPlatform, channel_of
from threadhand.features.web.store import SignIn, SignIns
from threadhand.host import Host
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.store.store import SessionRow
from threadhand.views.blocks import Message

NOT_FOUND = "There is no such thread, or it is closed to you."
"""The same for both, so that a refusal tells nothing."""


@dataclass(frozen=True)
class Console:
    host: Host
    platform: WebPlatform
    followers: Followers

    @property
    def sign_ins(self) -> SignIns:
        return SignIns(self.host.store.database)


@dataclass
class Viewer:
    console: Console
    secret: str
    sign_in: SignIn
    home: Thread
    """The top level of their channel in the browser."""
    actor: Actor
    """Their roles there."""
    _members: dict[str, Member] = field(default_factory=dict)

    @classmethod
    async def of(cls, console: Console, secret: str) -> Self:
        if not (secret and (sign_in := await console.sign_ins.find(secret, is_link=False))):
            raise web.HTTPUnauthorized(text="You are not signed in, or your sign-in has ended.")
        host, platform = console.host, console.platform
        home = Thread(WEB, channel_of(sign_in.platform, sign_in.person.id))
        member = await platform.member(sign_in.person, home)
        actor = await actor_in(host.conversations.services, home, member, platform, via="web")
        team = host.journals.team.state
        if not (actor.roles.user or await has_role_anywhere(member, home, host.settings, team, platform)):
            raise web.HTTPForbidden(text="You no longer have access to this bot. An admin can let you in.")
        return cls(console, secret, sign_in, home, actor)

    @property
    def host(self) -> Host:
        return self.console.host

    @property
    def person(self) -> Person:
        return self.actor.person

    @property
    def roles(self) -> Roles:
        return self.actor.roles

    @property
    def chat(self) -> Platform | None:
        return self.host.platforms.get(self.sign_in.platform)

    async def actor_in(self, thread: Thread) -> Actor | None:
        """None if they cannot see the thread. A browser can name any thread, so each use of one begins here."""
        if thread.platform == WEB:
            front_end: Platform = self.console.platform
            member = self.actor.member
        elif self.chat and thread.platform == self.chat.name:
            front_end = self.chat
            if thread.channel not in self._members:
                self._members[thread.channel] = await front_end.member(self.sign_in.person, thread)
            member = self._members[thread.channel]
        else:
            return None
        if not thread.is_opened or await front_end.link(thread, member) is None:
            return None
        actor = await actor_in(self.host.conversations.services, thread, member, front_end, via="web")
        return replace(actor, sees_thread=True) if actor.roles.user or actor.roles.approver else None

    async def find(self, session: str) -> tuple[SessionRow, Actor]:
        row = await self.host.store.sessions.get(session) if session.isascii() and session.isalnum() else None
        if not row or not (actor := await self.actor_in(row.thread)):
            raise web.HTTPNotFound(text=NOT_FOUND)
        return row, actor

    async def read(self, session: str) -> tuple[SessionRow, ActionContext]:
        row, actor = await self.find(session)
        return row, await self.host.conversations.read(actor, row.thread)

    async def places(self) -> dict[str, Thread]:
        """Their direct conversations, by platform. A command that belongs to no thread is run in one of these."""
        in_chat = await self.console.platform.in_chat(self.home.channel)
        return {**({in_chat[0].name: in_chat[1]} if in_chat else {}), WEB: self.home}

    async def command(self, thread: Thread, text: str) -> Message | None:
        conversations = self.host.conversations
        if not (actor := await self.actor_in(thread)):
            raise web.HTTPNotFound(text=NOT_FOUND)
        if not (typed := parse_typed(f"!{text}", "!", conversations.commands)):
            raise Refusal("This bot has no such command. Its feature may be turned off.")
        return await conversations.command(actor, thread, typed, prefix="!", info=MessageInfo(direct=not thread.id))

    async def place_name(self, thread: Thread) -> str:
        """Only for a thread that they can see."""
        if thread.platform == WEB or not self.chat:
            return "Browser"
        name = await self.chat.channel_name(thread.channel)
        return f"#{name}" if name else f"{self.chat.name.title()}, direct"
