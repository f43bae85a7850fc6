"""Slack behind the `Platform` contract."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import aiohttp
from cachetools import LRUCache

from threadhand.adapters.reconnect import reconnecting
from threadhand.adapters.slack import files, home, incoming, links, outgoing
from threadhand.adapters.slack.api import APP_TOKEN, BOT_TOKEN, Api, Json, Refused
from threadhand.adapters.slack.connection import SocketConnection, reconnect_backoff
from threadhand.adapters.slack.directory import NAME, SlackDirectory
from threadhand.adapters.slack.history import History, active_threads
from threadhand.adapters.slack.interactions import InteractionSource, SlackInteractions, whisper
from threadhand.adapters.slack.routing import Events, bolt_app
from threadhand.chat.platform import (
    Attachment,
    ChannelInfo,
    CommandSpec,
    Gone,
    IncomingMessage,
    Limits,
    Listener,
    Location,
    Member,
    Page,
    Places,
    Platform,
    Rate,
    Readers,
)
from threadhand.errors import Problem
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Message
from threadhand_tools.tool import File

logger = logging.getLogger(__name__)

CLOCK_SKEW_SECONDS = 300
"""How far this machine's clock may be ahead of Slack's."""
REACTIONS = Rate(50, 60)
MAX_DELETED = 1_000
THREAD_DELETED = "The message that began the thread was deleted."
PLAN_HIDES_HISTORY = "This Slack workspace's plan hides its older messages."


class SlackPlatform(Platform):
    name = NAME
    limits = Limits(
        status_seconds=3,
        posts=Rate(3, 3, per_channel=True),
        edits=Rate(50, 60),
        field_characters=outgoing.MAX_FIELD,
        upload_bytes=1_000_000_000,
    )

    def __init__(self, settings: Settings, commands: Sequence[CommandSpec]) -> None:
        """Slack learns the `commands` from the manifest, so nothing is registered here."""
        environ = settings.environ
        self._api = Api(BOT_TOKEN, environ.get(BOT_TOKEN.variable, ""), environ)
        self._socket_api = Api(APP_TOKEN, environ.get(APP_TOKEN.variable, ""), environ)
        self._directory = SlackDirectory(self._api)
        self._uploads = files.Uploads(self._api)
        self._connection: SocketConnection | None = None
        self._reacted_at: deque[float] = deque(maxlen=REACTIONS.count)
        self._deleted: LRUCache[Thread, bool] = LRUCache(MAX_DELETED)

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and self._connection.is_open

    async def run(self, listener: Listener) -> None:
        await self.run_for_action(listener, "")

    async def run_for_action(self, listener: Listener, action: str) -> None:
        async def after_gap() -> None:
            logger.info("Connected to Slack as @%s.", bot.name)
            self._directory.forget_groups()
            await listener.connected()

        async with aiohttp.ClientSession() as session:
            self._api.client.session = session
            bot = await reconnecting(self._directory.identity, reconnect_backoff())
            self._connection = SocketConnection(self._socket_api, session, action)
            interactions = SlackInteractions(self._api, self._directory, listener, self._connection.spawn)
            app = bolt_app(self._api, bot, Events(self._directory, listener), interactions)
            if not action:
                self._connection.spawn(self._directory.roster.keep_fresh())
            await self._connection.run(app, after_gap)

    def fits(self, message: Message) -> bool:
        return outgoing.fits(message)

    async def post(self, thread: Thread, message: Message, key: str, *, title: str = "") -> str:
        spot = outgoing.Spot(thread.id, thread.id)
        place = {"channel": thread.channel, "thread_ts": thread.id or None}
        if thread in self._deleted:
            raise Gone(THREAD_DELETED)
        sent = await self._send("chat.postMessage", message, lambda each: place | outgoing.as_post(each, key, spot))
        # Slack does not refuse a reply to a deleted message, but puts it in the channel.
        if thread.id and "message" in sent and "thread_ts" not in sent["message"]:
            self._deleted[thread] = True
            with suppress(Problem):
                await self._api.call("chat.delete", channel=thread.channel, ts=sent["ts"])
            raise Gone(THREAD_DELETED)
        return str(sent["ts"])

    async def edit(self, thread: Thread, message_id: str, message: Message, key: str) -> None:
        spot = outgoing.Spot(thread.id, thread.id)
        place = {"channel": thread.channel, "ts": message_id}
        names = {id: await self._directory.name(id) for id in outgoing.pinged(message)}
        await self._send("chat.update", message, lambda each: place | outgoing.as_edit(each, key, spot, names))

    async def _send(self, method: str, message: Message, arguments: Callable[[Message], Json]) -> Json:
        try:
            return await self._api.call(method, **arguments(message))
        except Refused as refusal:
            # Slack has unpublished limits on rendered Markdown. If one is hit, send the same words unformatted.
            literal = outgoing.unformatted(message)
            if refusal.code not in ("invalid_blocks", "msg_blocks_too_long", "msg_too_long") or literal == message:
                raise
            return await self._api.call(method, **arguments(literal))

    async def upload(self, thread: Thread, file: File, key: str, *, title: str = "") -> str:
        if thread in self._deleted:
            raise Gone(THREAD_DELETED)
        return await self._uploads.send(thread, file, key)

    async def find(self, thread: Thread, key: str, since: float) -> str | None:
        await self._uploads.settle(thread, key)
        bot = await self._directory.identity()
        async for message in History(self._api, thread, since - CLOCK_SKEW_SECONDS).messages():
            if incoming.is_own(message, bot) and outgoing.is_marked(message, key):
                return str(message["ts"])
        return None

    async def whisper(self, to: IncomingMessage, message: Message, *, confidential: bool = False) -> None:
        spot = outgoing.Spot(to.thread.id, "" if to.top_level else to.thread.id)
        await whisper(self._api, InteractionSource(to.author.person.id, to.thread.channel, spot), message)

    async def open_thread(self, channel: str, root: Message, *, key: str = "") -> Thread:
        return incoming.thread_of(channel, {"ts": await self.post(Thread(NAME, channel), root, key)})

    async def find_thread(self, channel: str, key: str, since: float) -> Thread | None:
        id = await self.find(Thread(NAME, channel), key, since)
        return incoming.thread_of(channel, {"ts": id}) if id else None

    async def direct_thread(self, person_id: str) -> Thread | None:
        channel = await self._directory.direct_channel(person_id) if person_id.startswith(("U", "W")) else None
        return Thread(NAME, channel) if channel else None

    async def history(self, thread: Thread, *, after: float = 0, before: str = "", limit: int) -> list[IncomingMessage]:
        bot = await self._directory.identity()
        found = await History(self._api, thread, after, before).newest(
            limit, lambda each: incoming.is_from_others(each, bot)
        )
        return [await incoming.to_message(thread.channel, message, self._directory) for message in found]

    async def read(self, thread: Thread, *, since: float = 0, until: float = 0, limit: int) -> Page:
        # Slack leaves out both ends of a span, and counts in microseconds.
        history = History(self._api, thread, since - 1e-6, f"{until:.6f}" if until else "")
        found = await history.newest(limit, incoming.is_spoken)
        messages = [await incoming.to_message(thread.channel, message, self._directory) for message in found]
        return Page(tuple(messages), history.older, PLAN_HIDES_HISTORY if history.is_limited else "")

    async def active_channels(self, since: float) -> Places:
        """Slack does not say where something was written lately. Whatever is in a direct conversation is a request."""
        kinds = "public_channel,private_channel,mpim,im"
        joined = self._api.pages("users.conversations", "channels", types=kinds, exclude_archived="true", limit=999)
        found = [channel async for channel in joined if not channel.get("is_user_deleted")]
        found.sort(key=lambda channel: (not channel.get("is_im"), -channel.get("created", 0)))
        return Places(tuple(Thread(NAME, channel["id"]) for channel in found))

    async def active_threads(self, channel: str, since: float) -> Places:
        return await active_threads(self._api, channel, since)

    def time_of(self, message_id: str) -> float:
        return float(message_id) if re.fullmatch(r"[0-9]{10}\.[0-9]{6}", message_id) else 0

    async def locate(self, where: str, viewer: Member, near: Thread) -> Location | None:
        location = await self._directory.locate(where.strip())
        return location if location and await self.can_see(location.thread, viewer) else None

    async def channel_info(self, thread: Thread) -> ChannelInfo | None:
        return await self._directory.channel_info(thread.channel)

    async def channels(self) -> dict[str, ChannelInfo]:
        return await self._directory.joined_channels()

    async def readers(self, thread: Thread) -> Readers:
        try:
            return await self._directory.readers(thread.channel)
        except Problem as problem:
            logger.warning("Cannot tell who reads a Slack channel. %s", problem)
            return "unknown"

    async def guests_can_see(self, channel: str, public_channel: str) -> bool:
        return await self._directory.guests_can_see(channel, public_channel)

    async def channel_name(self, channel: str) -> str:
        with suppress(Problem):
            if info := await self._directory.channel_info(channel):
                return info.name
        return ""

    async def time_zone(self, person: Person) -> str:
        return await self._directory.time_zone(person.id)

    async def react(self, message: IncomingMessage) -> None:
        now = time.monotonic()
        if len(self._reacted_at) == REACTIONS.count and now - self._reacted_at[0] < REACTIONS.seconds:
            return
        self._reacted_at.append(now)
        with suppress(Problem):
            await self._api.call("reactions.add", channel=message.thread.channel, timestamp=message.id, name="eyes")

    async def publish_home(self, person_id: str, sections: Sequence[Message]) -> None:
        await self._api.call("views.publish", user_id=person_id, view=home.page(sections))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await files.download(self._api, attachment, max_bytes)

    async def member(self, person: Person, where: Thread) -> Member:
        return await self._directory.current_member(person)

    async def groups(self, member: Member, where: Thread, among: Collection[str]) -> set[str]:
        groups = await self._directory.groups() if any(id.startswith("S") for id in among) else []
        held = {group["id"] for group in groups if member.person.id in group.get("users", ())}
        if member.at_home and any(id.startswith("T") for id in among):
            held.add(await self.everybody(where))
        return held.intersection(among)

    async def everybody(self, where: Thread) -> str:
        return (await self._directory.identity()).team_id

    def is_own_id(self, id: str) -> bool:
        return re.fullmatch(r"[UWST][A-Z0-9]+", id) is not None

    async def name_of(self, id: str) -> str:
        return "everybody" if id.startswith("T") else await self._directory.name(id)

    async def link(self, thread: Thread, viewer: Member) -> str | None:
        if not await self._directory.can_see(viewer, thread.channel):
            return None
        await self._directory.identity()
        return self.address(thread)

    def address(self, thread: Thread) -> str:
        return self.message_link(thread, thread.id)

    def message_link(self, thread: Thread, message_id: str) -> str:
        workspace_url = self._directory.workspace_url
        return links.to_message(workspace_url, thread, message_id) if workspace_url else ""
