"""Who and what Slack's ids stand for."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Literal, TypeVar

from cachetools import LRUCache

from threadhand.adapters.slack import links
from threadhand.adapters.slack.api import Api, Json, Refused
from threadhand.adapters.slack.people import Identity, Roster, member_of
from threadhand.chat.lookups import looked_up
from threadhand.chat.platform import ChannelInfo, Location, Member, Readers
from threadhand.errors import Problem
from threadhand.session.events import Person
from threadhand.session.log import Thread

T = TypeVar("T")

NAME = links.NAME
FRESH_SECONDS = 300
ACCOUNT_FRESH_SECONDS = 20
"""For somebody in whose name the bot acts unasked. Whoever has just written or clicked is not deactivated."""
GROUPS_FRESH_SECONDS = 60
CHANNELS_FRESH_SECONDS = 60
MAX_REMEMBERED = 5_000


class SlackDirectory:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._identity: Identity | None = None
        self._answers: LRUCache[tuple[str, ...], tuple[float, asyncio.Task[Any]]] = LRUCache(MAX_REMEMBERED)
        """For each method and its arguments: when it was asked, and the call that gives the answer."""
        self.roster = Roster(api, self.identity, self._user)

    @property
    def workspace_url(self) -> str:
        """Empty until the bot has signed in."""
        return self._identity.url.rstrip("/") if self._identity else ""

    async def identity(self) -> Identity:
        if self._identity is None:
            who = await self.api.call("auth.test")
            self._identity = Identity(
                who["user_id"], who["bot_id"], who["team_id"], who.get("enterprise_id") or "", who["url"], who["user"]
            )
        return self._identity

    async def member(self, user_id: str) -> Member:
        bot = await self.identity()
        user = await self._user(user_id)
        if user is None:
            return Member(Person(user_id, user_id), at_home=False, guest=True)
        return member_of(user, bot)

    async def current_member(self, person: Person) -> Member:
        user = await self._user(person.id, ACCOUNT_FRESH_SECONDS)
        if user is None or user.get("deleted"):
            return Member(person, at_home=False, guest=True, has_left=True)
        return member_of(user, await self.identity())

    async def time_zone(self, user_id: str) -> str:
        return str((await self._user(user_id) or {}).get("tz") or "")

    async def _user(self, user_id: str, seconds: float = FRESH_SECONDS) -> Json | None:
        try:
            return dict((await self._remembered("users.info", seconds, user=user_id))["user"])
        except Refused as refusal:
            if refusal.code not in ("user_not_found", "user_not_visible"):
                raise
            return None

    async def name(self, id: str) -> str:
        """The name of a person, group or channel. If it cannot be looked up, the id is returned instead."""
        try:
            if id.startswith("S"):
                return next((group["handle"] for group in await self.groups() if group["id"] == id), id)
            if id.startswith(("C", "G")):
                return str((await self.channel(id) or {}).get("name", id))
            return (await self.member(id)).person.name
        except Problem:
            return id

    async def groups(self) -> list[Json]:
        """Slack allows 20 of these calls a minute, so the list is kept until an event says that it changed."""
        answer = await self._remembered("usergroups.list", GROUPS_FRESH_SECONDS, include_users="true")
        return list(answer["usergroups"])

    def forget_groups(self) -> None:
        self._answers.pop(("usergroups.list", "true"), None)

    async def channel(self, id: str) -> Json | None:
        """None if the bot cannot see the channel."""
        try:
            return dict((await self._remembered("conversations.info", CHANNELS_FRESH_SECONDS, channel=id))["channel"])
        except Refused as refusal:
            if refusal.code != "channel_not_found":
                raise
            return None

    def forget_channel(self, id: str) -> None:
        self._answers.pop(("conversations.info", id), None)
        self._answers.pop(("conversations.members", id), None)
        self._forget_joined()

    def note_joined(self, channel_id: str, user_id: str) -> None:
        """A large channel's members take many calls to read, so the newcomer is added to those that are known."""
        if (members := self._answer(("conversations.members", channel_id))) is None:
            self._answers.pop(("conversations.members", channel_id), None)
        else:
            members.add(user_id)
        self._answers.pop(("conversations.info", channel_id), None)

    def _forget_joined(self) -> None:
        for key in [key for key in self._answers if key[0] == "users.conversations"]:
            del self._answers[key]

    async def has_joined(self, id: str) -> bool:
        self.forget_channel(id)
        channel = await self.channel(id)
        return channel is not None and bool(channel.get("is_member") or channel.get("is_im"))

    async def channel_info(self, id: str) -> ChannelInfo | None:
        if (channel := await self.channel(id)) is None:
            return None
        return ChannelInfo("", "direct") if channel.get("is_im") else _described(channel)

    async def direct_channel(self, user_id: str) -> str | None:
        """An app without the scope im:write reaches only those who have written to it."""
        try:
            return str((await self.api.call("conversations.open", users=user_id))["channel"]["id"])
        except Refused as refusal:
            if refusal.code != "missing_scope":
                raise
        async for channel in self.api.pages("users.conversations", "channels", types="im", limit=999):
            if channel["user"] == user_id:
                return str(channel["id"])
        return None

    async def joined_channels(self) -> dict[str, ChannelInfo]:
        joined: dict[str, ChannelInfo] = {}
        page = {"types": "public_channel,private_channel,mpim", "limit": "999"}
        while True:
            answer = await self._remembered("users.conversations", CHANNELS_FRESH_SECONDS, **page)
            joined |= {channel["id"]: _described(channel) for channel in answer["channels"]}
            page["cursor"] = answer.get("response_metadata", {}).get("next_cursor")
            if not page["cursor"]:
                return joined

    async def locate(self, where: str) -> Location | None:
        """Only the channels that the bot has joined are found by name. It cannot read the others."""
        if location := links.parse(where):
            return location
        name = where.removeprefix("#").casefold()
        # The bot may just have been invited.
        self._forget_joined()
        named = (id for id, channel in (await self.joined_channels()).items() if channel.name.casefold() == name)
        return next((Location(Thread(NAME, id)) for id in named), None)

    async def can_see(self, viewer: Member, channel_id: str) -> bool:
        channel = await self.channel(channel_id)
        if channel is None:
            return False
        if channel.get("is_im"):
            return bool(channel.get("user") == viewer.person.id)
        if viewer.at_home and _is_public(channel):
            return True
        try:
            return viewer.person.id in await looked_up(("slack", channel_id), partial(self._members, channel_id))
        except Refused as refusal:
            if refusal.code != "channel_not_found":
                raise
            return False

    async def readers(self, channel_id: str) -> Readers:
        if (channel := await self.channel(channel_id)) is None:
            return "unknown"
        if _is_shared(channel):
            return "outsiders"
        people = {channel["user"]} if channel.get("is_im") else await self._known_members(channel_id)
        standings = set((await self.roster.standings(people)).values())
        return "outsiders" if "outsider" in standings else "guests" if "guest" in standings else "members"

    async def guests_can_see(self, channel_id: str, public_id: str) -> bool:
        standings = await self.roster.standings(await self._known_members(channel_id))
        others = {id for id, standing in standings.items() if standing != "member"}
        return not others or others <= await self._known_members(public_id)

    async def _known_members(self, channel_id: str) -> set[str]:
        """Each thousand members cost a call, so a large channel is read less often. Events report who joins."""
        key = ("conversations.members", channel_id)
        seconds = max(CHANNELS_FRESH_SECONDS, len(self._answer(key) or ()) / 50)
        return set(await self._kept(key, seconds, partial(self._members, channel_id)))

    async def _members(self, channel_id: str) -> set[str]:
        return {id async for id in self.api.pages("conversations.members", "members", channel=channel_id, limit=1000)}

    async def _remembered(self, method: str, seconds: float, **arguments: str) -> Json:
        return await self._kept((method, *arguments.values()), seconds, lambda: self.api.call(method, **arguments))

    def _answer(self, key: tuple[str, ...]) -> Any:
        """None unless the call has succeeded."""
        _, call = self._answers.get(key, (0, None))
        return call.result() if call and call.done() and not call.cancelled() and not call.exception() else None

    async def _kept(self, key: tuple[str, ...], seconds: float, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Callers that ask at once share one call. A failure is not remembered."""
        now = time.monotonic()
        asked, call = self._answers.get(key, (0, None))
        if call is None or (call.done() and self._answer(key) is None) or now - asked > seconds:
            call = asyncio.create_task(ask())
            self._answers[key] = now, call
        answer: T = await asyncio.shield(call)
        return answer


def _described(channel: Json) -> ChannelInfo:
    kind: Literal["public", "private"] = "public" if _is_public(channel) else "private"
    return ChannelInfo(channel["name"], kind, has_outsiders=_is_shared(channel))


def _is_shared(channel: Json) -> bool:
    """An organisation that has only been invited will read the channel's history too."""
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


def _is_public(channel: Json) -> bool:
    return not (channel.get("is_private") or channel.get("is_mpim"))
