"""The Bolt app: which payload goes where, and when it is acknowledged."""

import asyncio
import logging
import re
from weakref import WeakValueDictionary

from cachetools import FIFOCache
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult

from threadhand.adapters.slack import incoming
from threadhand.adapters.slack.api import Api, Json
from threadhand.adapters.slack.directory import SlackDirectory
from threadhand.adapters.slack.interactions import SlackInteractions
from threadhand.adapters.slack.people import Identity
from threadhand.chat.platform import Listener
from threadhand.errors import Problem
from threadhand.session.log import Thread

logger = logging.getLogger(__name__)

MAX_ACCEPTED = 2_000


class Events:
    def __init__(self, directory: SlackDirectory, listener: Listener) -> None:
        self._directory = directory
        self._listener = listener
        self._turns: WeakValueDictionary[Thread, asyncio.Lock] = WeakValueDictionary()
        self._accepted: FIFOCache[tuple[str, str], None] = FIFOCache(MAX_ACCEPTED)

    async def receive(self, event: Json) -> None:
        await self._update_directory(event)
        if event.get("subtype") in ("message_changed", "message_deleted"):
            await self._take_change(event)
        # An edit that holds a mention fires `app_mention` anew, beside `message_changed`.
        elif event["type"] in ("message", "app_mention") and "edited" not in event:
            await self._take_message(event)

    async def _update_directory(self, event: Json) -> None:
        kind = event.get("subtype") or event["type"]
        is_join = kind in ("member_joined_channel", "channel_join", "group_join")
        if kind.startswith("subteam_"):
            self._directory.forget_groups()
        elif is_join and event["user"] != (await self._directory.identity()).user_id:
            self._directory.note_joined(event["channel"], event["user"])
        # Slack posts a notice in a channel that is renamed or made private.
        elif is_join or kind.startswith(("channel_", "group_")):
            self._directory.forget_channel(event["channel"])

    async def _take_change(self, event: Json) -> None:
        channel, previous = event["channel"], event.get("previous_message") or {}
        message = event.get("message") or previous | {"ts": event["deleted_ts"]}
        thread, bot = incoming.thread_of(channel, message), await self._directory.identity()
        async with self._turns.setdefault(thread, asyncio.Lock()):
            # A deleted message that has replies stays as a tombstone.
            if "deleted_ts" in event or message.get("subtype") == "tombstone":
                # A new try at the message's own event may still be on its way.
                self._accepted[channel, message["ts"]] = None
                await self._listener.deleted(thread, message["ts"])
            elif incoming.is_from_others(message, bot) and incoming.is_edit(message, previous):
                await self._listener.edited(await incoming.to_message(channel, message, self._directory))

    async def _take_message(self, event: Json) -> None:
        if not incoming.is_from_others(event, await self._directory.identity()):
            return
        channel = event["channel"]
        thread = incoming.thread_of(channel, event)
        # The lock keeps a thread's messages in order. A mention comes as two events, and only the first is taken.
        async with self._turns.setdefault(thread, asyncio.Lock()):
            if (channel, event["ts"]) in self._accepted:
                return
            try:
                message = await incoming.to_message(channel, event, self._directory)
            except Problem:
                self._listener.missed_message(thread)
                raise
            await self._listener.hear(message)
            self._accepted[channel, event["ts"]] = None


def bolt_app(api: Api, bot: Identity, events: Events, interactions: SlackInteractions) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        return AuthorizeResult(enterprise_id=None, team_id=bot.team_id, bot_user_id=bot.user_id, bot_id=bot.bot_id)

    async def on_event(event: Json) -> None:
        if event["type"] == "app_home_opened" and event.get("tab") == "home":
            interactions.show_home(event["user"])
        await events.receive(event)

    async def on_click(ack: AsyncAck, body: Json) -> None:
        await interactions.click(body)
        await ack()

    async def on_slash(ack: AsyncAck, body: Json) -> None:
        await interactions.slash(body)
        await ack()

    async def on_shortcut(ack: AsyncAck, body: Json) -> None:
        await interactions.hand_over(body)
        await ack()

    async def on_submit(ack: AsyncAck, body: Json) -> None:
        await ack(**await interactions.submit(body))

    async def on_error(error: Exception) -> BoltResponse:
        trace = None if isinstance(error, Problem) else error
        logger.warning("A Slack event was left unacknowledged. %s", error, exc_info=trace)
        return BoltResponse(status=500)

    app = AsyncApp(
        # Bolt sets the level of the logger that has this name, so it must not be "threadhand".
        name="slack_bolt.app",
        client=api.client,
        logger=api.client.logger,
        authorize=authorize,
        # By default Bolt acknowledges an event before its listener has run, and a crash then loses it.
        process_before_response=True,
        request_verification_enabled=False,
        attaching_conversation_kwargs_enabled=False,
    )
    # An event that no listener matches is never acknowledged.
    anything = re.compile("")
    app.event(anything)(on_event)
    app.block_action(anything)(on_click)
    app.command(anything)(on_slash)
    app.message_shortcut(anything)(on_shortcut)
    app.view_submission(anything)(on_submit)
    app.error(on_error)
    return app
