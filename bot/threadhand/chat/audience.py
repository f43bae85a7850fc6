"""The one rule for what may be brought into a conversation from another: by reading, by a search or as a note."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from threadhand.agent.session import Session
from threadhand.chat.platform import ChannelInfo, Member, Platform
from threadhand.policy.holdings import inherited_writers, writers_on_cards
from threadhand.session.events import Person
from threadhand.session.log import Thread

NOT_SEEN = "I cannot find that, or it is closed to me or to whoever asked."
"""The same for what does not exist and for what is hidden, so that a refusal tells nothing."""
NOT_HERE = "Not everybody here can see that conversation. Ask in it, or in a direct message to me."


class Audience:
    """The readers of one conversation. Make one for each use, because it remembers what the platform said."""

    def __init__(self, platform: Platform | None, here: Thread, askers: Iterable[Person]) -> None:
        """With no platform, as in the terminal, nothing comes from another channel."""
        self.platform, self.here = platform, here
        self._askers = list(askers)
        self._members: list[Member] = []
        self._infos: dict[Thread, ChannelInfo | None] = {}
        self._refusals: dict[Thread, str] = {}

    @classmethod
    def of(cls, platform: Platform | None, session: Session) -> Self:
        """For the request under way. Whoever has steered it counts as an asker too."""
        request = session.root.state.latest
        assert request
        # An unattended run that has posted nothing yet will be read by its channel.
        here = session.thread if session.thread.is_opened else replace(session.thread, id="")
        # A reviewer may be known by an id of another platform.
        inherited = [
            each for each in inherited_writers(session.root.state) if not platform or platform.is_own_id(each.id)
        ]
        askers = {person.id: person for person in (*request.writers, *writers_on_cards(request), *inherited)}
        return cls(platform, here, askers.values())

    @property
    def asker(self) -> Person:
        return self._askers[0]

    @property
    def has_one_asker(self) -> bool:
        return len(self._askers) == 1

    async def members(self) -> list[Member]:
        if self.platform and not self._members:
            self._members = [await self.platform.member(person, self.here) for person in self._askers]
        return self._members

    async def info(self, thread: Thread) -> ChannelInfo | None:
        if self.platform and thread not in self._infos:
            self._infos[thread] = await self.platform.channel_info(thread)
        return self._infos.get(thread)

    async def is_direct(self) -> bool:
        info = await self.info(self.here)
        return bool(info and info.kind == "direct")

    async def is_public(self) -> bool:
        info = await self.info(self.here)
        return bool(info and info.kind == "public")

    async def refusal(self, source: Thread) -> str:
        """Why nothing from `source` may be shown here. Empty if it may."""
        here, platform = self.here, self.platform
        if source.platform != here.platform:
            return NOT_SEEN
        is_same_channel = source.channel == here.channel
        if is_same_channel and source.id in ("", here.id):
            return ""
        if not platform or not (info := await self.info(source)):
            return NOT_SEEN
        if is_same_channel and not info.private_thread:
            return ""
        # Other threads have their channel's readers, so one answer serves for them all.
        place = source if info.private_thread else Thread(source.platform, source.channel)
        if place not in self._refusals:
            self._refusals[place] = await self._ask_about(platform, place, info)
        return self._refusals[place]

    async def _ask_about(self, platform: Platform, source: Thread, info: ChannelInfo) -> str:
        if not all(await asyncio.gather(*(platform.can_see(source, member) for member in await self.members()))):
            return NOT_SEEN
        if not await self.admits(info):
            return NOT_HERE
        return (
            ""
            if await self.is_direct() or await platform.guests_can_see(self.here.channel, source.channel)
            else NOT_HERE
        )

    async def admits(self, source: ChannelInfo) -> bool:
        """Whether the full members who read here could read a channel of this sort, given that the askers can."""
        here = await self.info(self.here)
        if not here:
            return False
        if here.kind == "direct":
            return True
        return source.kind == "public" and source.server == here.server and not here.has_outsiders
