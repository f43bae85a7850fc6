"""One gateway session: Discord's events go to the listener."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import discord

from threadhand.adapters.discord.api import calling, is_redirected
from threadhand.adapters.discord.directory import can_root_threads
from threadhand.adapters.discord.incoming import messages
from threadhand.adapters.discord.incoming.interactions import DiscordInteractions
from threadhand.adapters.discord.internals import guard_parsers, resume_at_same_gateway
from threadhand.adapters.discord.outgoing import slash
from threadhand.adapters.discord.rest_client import BaseClient
from threadhand.chat.platform import CommandSpec, Listener, PlatformError, TryLater
from threadhand.errors import Problem
from threadhand.settings.schema import Settings
from threadhand_tools.backoff import delay

logger = logging.getLogger(__name__)

MAX_TRIES = 35
"""With waits of up to a minute, these take about half an hour."""
GUILD_WAIT_SECONDS = 10
SILENCE_SECONDS = 60
"""A socket that answers no heartbeat for this long is replaced."""
TRIES_AFTER_A_BUG = 3
"""A message that can never be taken in must not hold up its thread for long."""


class Client(BaseClient):
    def __init__(
        self,
        listener: Listener,
        commands: Sequence[CommandSpec],
        settings: Settings,
        *,
        reads_all: bool,
        only_action: str,
    ) -> None:
        super().__init__(
            settings.guilds,
            intents=discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=reads_all),
            # `on_ready` does the waiting for servers, and stops as soon as the last has arrived.
            guild_ready_timeout=0.01,
            heartbeat_timeout=SILENCE_SECONDS,
        )
        guard_parsers(self)
        self.online = False
        self.guilds_arrived = asyncio.Event()
        self._listener = listener
        self._commands = commands
        self._is_redirected = is_redirected(settings.environ)
        self._only_action = only_action
        self._interactions = DiscordInteractions(self.directory, listener)
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._syncing: asyncio.Task[bool] | None = None
        self._gap_reported = asyncio.Event()

    @property
    def reads_all(self) -> bool:
        return self.intents.message_content

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:
            # `DiscordPlatform.run` starts new sessions, with back-off. discord.py would start one every 5 s.
            raise TryLater("Discord ended the session.")

    async def close(self) -> None:
        self.online = False
        if self._syncing:
            self._syncing.cancel()
        await super().close()

    async def on_connect(self) -> None:
        if self._is_redirected:
            # Through a proxy, the address for resuming would still be Discord's own.
            resume_at_same_gateway(self)
        if not self._only_action:
            self._syncing = self._syncing or asyncio.create_task(_persist("register /threadhand", self._sync))

    async def on_ready(self) -> None:
        self.online = True
        logger.info("Connected to Discord as %s", self.user)
        await self._wait_for_guilds()
        await _persist("catch up", self._listener.connected)
        self._gap_reported.set()

    async def _wait_for_guilds(self) -> None:
        """Discord sends each server some time after READY. A server in an outage never comes, hence the limit."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GUILD_WAIT_SECONDS):
                while any(guild.unavailable for guild in self.guilds):
                    await asyncio.sleep(0.05)
        self.guilds_arrived.set()

    async def on_resumed(self) -> None:
        self.online = True

    async def on_disconnect(self) -> None:
        self.online = False

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        # Discord takes one response to an interaction, and a running bot must be the one to give it.
        data: Mapping[str, Any] = interaction.data or {}
        if data.get("custom_id", "").endswith(self._only_action):
            await self._interactions.answer(interaction)

    async def on_message(self, message: discord.Message) -> None:
        if self._only_action or not messages.is_from_others(message, self.bot_id):
            return
        # Each event runs in its own task. The lock keeps a thread's messages in order while one waits for a look-up.
        starts_thread = isinstance(message.channel, discord.TextChannel) and can_root_threads(message.channel)
        thread_id = message.id if starts_thread else message.channel.id
        async with self._turns.setdefault(thread_id, asyncio.Lock()):
            # A message can arrive before `on_ready`. It waits, so that missed messages are taken in first.
            await self._gap_reported.wait()
            if not await _persist("take in a message", lambda: self._hear(message)):
                self._listener.missed_message(None)

    async def _hear(self, message: discord.Message) -> None:
        async with calling():
            channel = message.channel
            if isinstance(channel, discord.PartialMessageable):
                found = await self.directory.channel(channel.id)
            else:
                found = channel
            author = await self.directory.member(message.author, getattr(found, "guild", None))
        await self._listener.hear(messages.to_message(message, found, author, self.bot_id, reads_all=self.reads_all))

    async def _sync(self) -> None:
        assert self.application_id
        async with calling():
            await slash.sync(self, self.application_id, self._commands)


async def _persist(aim: str, attempt: Callable[[], Awaitable[None]]) -> bool:
    """Whether `attempt` succeeded. It is retried, since Discord never sends an event again. `aim` is for the log."""
    bugs = 0
    for tries in range(1, MAX_TRIES + 1):
        seconds = delay(tries, first=1, longest=60)
        try:
            await attempt()
        except PlatformError as refusal:
            logger.error("Could not %s. %s", aim, refusal)
            return False
        except Problem as problem:
            logger.warning("Could not %s yet. %s", aim, problem)
            asked = problem.seconds if isinstance(problem, TryLater) else None
            await asyncio.sleep(asked or seconds)
        except Exception:
            logger.exception("Could not %s on Discord", aim)
            bugs += 1
            if bugs == TRIES_AFTER_A_BUG:
                break
            await asyncio.sleep(seconds)
        else:
            return True
    logger.error("Gave up trying to %s on Discord", aim)
    return False
