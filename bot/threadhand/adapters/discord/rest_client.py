"""The part of the client that needs no gateway session."""

import asyncio
import time
from collections.abc import Collection
from typing import Any

import discord
from discord.http import Route

from threadhand.adapters.discord import api
from threadhand.adapters.discord.directory import DiscordDirectory

GUILDS_FRESH_SECONDS = 60


class BaseClient(discord.Client):
    def __init__(self, home_guilds: Collection[str], **options: Any) -> None:
        # Without this, each start warns that voice libraries are missing.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(
            allowed_mentions=discord.AllowedMentions.none(),
            max_ratelimit_timeout=30,
            max_messages=None,
            http_trace=api.pacing(),
            **options,
        )
        self.directory = DiscordDirectory(self, home_guilds)

    @property
    def bot_id(self) -> int:
        assert self.user
        return self.user.id

    @property
    def reads_all(self) -> bool:
        """Whether Discord shows the bot what messages say."""
        return self.application is not None and api.reads_messages(self.application)


class RestClient(BaseClient):
    """Signs in at its first use, and fetches the servers, roles and channels that the gateway would have sent."""

    def __init__(self, token: str, home_guilds: Collection[str]) -> None:
        super().__init__(home_guilds, intents=discord.Intents(guilds=True))
        self._token = token
        self._preparing = asyncio.Lock()
        self._fresh_until = 0.0

    async def prepare(self) -> None:
        async with self._preparing, api.calling():
            if self.application is None:
                await self._sign_in()
            if time.monotonic() > self._fresh_until:
                listed = await self.http.request(Route("GET", "/users/@me/guilds"))
                fetched = [await self._fetch_whole_guild(each["id"]) for each in listed]
                for guild in list(self.guilds):
                    self._connection._remove_guild(guild)
                for payload in fetched:
                    self._connection._add_guild_from_data(payload)
                self._fresh_until = time.monotonic() + GUILDS_FRESH_SECONDS

    async def _sign_in(self) -> None:
        # Each try opens an HTTP session of its own, so the one of a failed try is closed first.
        await self.http.close()
        self.http.connector = discord.utils.MISSING
        await self.login(api.clean_token(self._token))

    async def _fetch_whole_guild(self, guild_id: str) -> Any:
        guild = await self.http.get_guild(guild_id, with_counts=False)
        channels = await self.http.get_all_guild_channels(guild_id)
        return {**guild, "channels": channels, "members": [await self.http.get_member(guild_id, self.bot_id)]}
