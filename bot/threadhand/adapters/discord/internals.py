"""All that needs names which discord.py does not document. test_internals.py fails when one of them moves."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import discord
import yarl
from discord.gateway import DiscordWebSocket, KeepAliveHandler
from discord.http import Route

logger = logging.getLogger(__name__)

Json = dict[str, Any]

_LISTS = ("attachments", "components", "embeds", "mentions", "mention_roles")
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)


class PatchedClient(discord.Client):
    def __init__(self, **options: Any) -> None:
        # Without this, each start warns that voice libraries are missing.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        super().__init__(**options)

    async def close(self) -> None:
        # discord.py leaves the heartbeat running for a socket that never got as far as a session.
        for thread in threading.enumerate():
            if isinstance(thread, KeepAliveHandler) and thread.ws._connection is self._connection:
                thread.stop()
        await super().close()

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        # A client that is closed just after connecting still dispatches `ready`, and discord.py then raises.
        if not self.is_closed():
            super().dispatch(event, *args, **kwargs)

    async def login(self, token: str) -> None:
        # Each try opens an HTTP session of its own, so the one of a failed try is closed first.
        await self.http.close()
        self.http.connector = discord.utils.MISSING
        await super().login(token)


def set_api_url(url: str) -> None:
    """discord.py keeps its addresses in class attributes, for the whole process."""
    Route.BASE = url


def set_gateway_url(url: yarl.URL) -> None:
    DiscordWebSocket.DEFAULT_GATEWAY = url


def has_socket(client: discord.Client) -> bool:
    return client.ws is not None


def resume_at_same_gateway(client: discord.Client) -> None:
    client.ws.gateway = DiscordWebSocket.DEFAULT_GATEWAY


async def request(client: discord.Client, method: str, path: str, json: object = None, **ids: int | str) -> Any:
    """A REST call that has no public method, or whose method drops what is needed. `ids` fill the path's fields."""
    body: Json = {} if json is None else {"json": json}
    return await client.http.request(Route(method, path, **ids), **body)  # type: ignore[arg-type]


async def raw_message(client: discord.Client, channel_id: int | str, message_id: int | str) -> Any:
    return await client.http.get_message(channel_id, message_id)


async def raw_messages(client: discord.Client, channel_id: int, limit: int, before: int | None) -> list[Any]:
    return await client.http.logs_from(channel_id, limit, before=before)


def replace_guilds(client: discord.Client, payloads: list[Any]) -> None:
    """Fills the cache as the gateway would."""
    for guild in list(client.guilds):
        client._connection._remove_guild(guild)
    for payload in payloads:
        client._connection._add_guild_from_data(payload)


def _completed(message: Json) -> Json:
    """Adds the fields that Discord may leave out and discord.py needs, also to the messages inside this one."""
    message = {"content": "", "edited_timestamp": None} | message | {name: message.get(name) or [] for name in _LISTS}
    if message.get("referenced_message"):
        message["referenced_message"] = _completed(message["referenced_message"])
    forwards = message.get("message_snapshots") or ()
    return message | {"message_snapshots": [{"message": _completed(each["message"])} for each in forwards]}


def message_of(client: discord.Client, channel: Any, payload: Any) -> discord.Message | None:
    """None if it cannot be parsed, so that one odd message does not hide those around it."""
    try:
        complete: Any = _completed(payload)
        message = client._connection.create_message(channel=channel, data=complete)
        if message.thread and "thread" in payload:
            # discord.py keeps the count from when it first saw the thread.
            message.thread.message_count = payload["thread"]["message_count"]
        return message
    except _UNREADABLE:
        logger.exception("A message from Discord could not be parsed, and is left out")
        return None


def guard_parsers(client: discord.Client) -> None:
    """An error in one of discord.py's parsers would otherwise end the connection."""

    def guarded(event: str, parse: Callable[[Any], None]) -> Callable[[Any], None]:
        def parse_or_log(payload: Any) -> None:
            try:
                parse(_completed(payload) if event in ("MESSAGE_CREATE", "MESSAGE_UPDATE") else payload)
            except _UNREADABLE:
                logger.exception("A %s event from Discord could not be parsed, and is left out", event)

        return parse_or_log

    parsers = client._connection.parsers
    # Without these two there is no session to go on with.
    parsers |= {event: guarded(event, parse) for event, parse in parsers.items() if event not in ("READY", "RESUMED")}
