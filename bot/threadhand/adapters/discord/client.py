"""One gateway session: Discord's events go to the listener."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import discord
from cachetools import FIFOCache

from threadhand.adapters.discord.api import calling, is_redirected
from threadhand.adapters.discord.directory import NAME, can_root_threads
from threadhand.adapters.discord.incoming import messages
from threadhand.adapters.discord.incoming.interactions import DiscordInteractions
from threadhand.adapters.discord.internals import guard_parsers, resume_at_same_gateway
from threadhand.adapters.discord.outgoing import slash
from threadhand.adapters.discord.rest_client import BaseClient
from threadhand.chat.platform import CommandSpec, IncomingMessage, Listener, PlatformError, TryLater
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand_tools.backoff import delay

logger = logging.getLogger(__name__)

MAX_TRIES = 35
"""With waits of up to a minute, these take about half an hour."""
GUILD_WAIT_SECONDS = 10
CLOCK_SKEW_SECONDS = 300
"""How far this machine's clock may be ahead of Discord's."""
MAX_EDITS = 2_000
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
            settings,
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
        self._began = time.time()
        self._edits: FIFOCache[int, float] = FIFOCache(MAX_EDITS)
        """The time of the last edit that was reported, by message."""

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
        if messages.is_from_others(message, self.bot_id):
            await self._in_turn(message.channel.id, message.id, lambda: self._hear(message))

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        async def report() -> None:
            await self._listener.edited(await self._translated(message))

        # A link's preview and a pin are updates too. They leave the time of the last edit as it was.
        message = event.message
        edited = message.edited_at.timestamp() if message.edited_at else 0
        is_new = edited > self._edits.get(message.id, self._began - CLOCK_SKEW_SECONDS)
        if is_new and messages.is_from_others(message, self.bot_id):
            self._edits[message.id] = edited
            await self._in_turn(event.channel_id, message.id, report)

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        await self._report_deleted(event.channel_id, event.message_id)

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        for message_id in sorted(event.message_ids):
            await self._report_deleted(event.channel_id, message_id)

    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        thread = Thread(NAME, str(event.parent_id), str(event.thread_id))
        await self._in_turn(event.thread_id, event.thread_id, lambda: self._listener.thread_deleted(thread))

    async def _report_deleted(self, channel_id: int, message_id: int) -> None:
        async def report() -> None:
            async with calling():
                channel = await self.directory.channel(channel_id)
            await self._listener.deleted(messages.answered_in(channel, message_id), str(message_id))

        await self._in_turn(channel_id, message_id, report)

    async def _in_turn(self, channel_id: int, message_id: int, report: Callable[[], Awaitable[None]]) -> None:
        """Each event runs in its own task. The lock keeps a thread's events in order while one waits for a look-up."""
        if self._only_action:
            return
        channel = self.get_channel(channel_id)
        thread_id = message_id if channel and can_root_threads(channel) else channel_id
        async with self._turns.setdefault(thread_id, asyncio.Lock()):
            # An event can arrive before `on_ready`. It waits, so that missed messages are taken in first.
            await self._gap_reported.wait()
            if not await _persist("take in a message", report):
                self._listener.missed_message(None)

    async def _hear(self, message: discord.Message) -> None:
        await self._listener.hear(await self._translated(message))

    async def _translated(self, message: discord.Message) -> IncomingMessage:
        async with calling():
            channel = message.channel
            if isinstance(channel, discord.PartialMessageable):
                found = await self.directory.channel(channel.id)
            else:
                found = channel
            author = await self.directory.member(message.author, getattr(found, "guild", None))
        return messages.to_message(message, found, author, self.bot_id, reads_all=self.reads_all)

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
