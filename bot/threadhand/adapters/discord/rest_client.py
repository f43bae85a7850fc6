"""The part of the client that needs no gateway session."""

import asyncio
import time
from typing import Any

import discord

from threadhand.adapters.discord import api, internals
from threadhand.adapters.discord.directory import DiscordDirectory
from threadhand.settings.schema import Settings

GUILDS_FRESH_SECONDS = 60


class BaseClient(internals.PatchedClient):
    def __init__(self, settings: Settings, **options: Any) -> None:
        super().__init__(
            allowed_mentions=discord.AllowedMentions.none(),
            max_ratelimit_timeout=30,
            max_messages=None,
            http_trace=api.pacing(),
            proxy=api.proxy_for(settings.environ),
            **options,
        )
        self.directory = DiscordDirectory(self, settings.guilds)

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

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, intents=discord.Intents(guilds=True))
        self._token = settings.environ.get("DISCORD_TOKEN", "")
        self._preparing = asyncio.Lock()
        self._fresh_until = 0.0

    async def prepare(self) -> None:
        async with self._preparing, api.calling():
            if self.application is None:
                await self.login(api.clean_token(self._token))
            if time.monotonic() > self._fresh_until:
                listed = await internals.request(self, "GET", "/users/@me/guilds")
                internals.replace_guilds(self, [await self._fetch_whole_guild(each["id"]) for each in listed])
                self._fresh_until = time.monotonic() + GUILDS_FRESH_SECONDS

    async def _fetch_whole_guild(self, guild_id: str) -> Any:
        guild, channels, bot = [
            await internals.request(self, "GET", "/guilds/{guild_id}" + part, guild_id=guild_id)
            for part in ("", "/channels", f"/members/{self.bot_id}")
        ]
        return {**guild, "channels": channels, "members": [bot]}
