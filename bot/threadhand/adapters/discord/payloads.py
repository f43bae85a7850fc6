"""Makes Discord's payloads safe to parse. discord.py needs some fields that Discord may leave out."""

import logging
from collections.abc import Callable
from typing import Any

import discord

logger = logging.getLogger(__name__)

Json = dict[str, Any]

_LISTS = ("attachments", "components", "embeds", "mentions", "mention_roles")
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)


def completed(message: Json) -> Json:
    """The message with every optional field, and likewise the messages inside it."""
    message = {"content": "", "edited_timestamp": None} | message | {name: message.get(name) or [] for name in _LISTS}
    if message.get("referenced_message"):
        message["referenced_message"] = completed(message["referenced_message"])
    forwards = message.get("message_snapshots") or ()
    return message | {"message_snapshots": [{"message": completed(each["message"])} for each in forwards]}


def message_of(client: discord.Client, channel: Any, payload: Any) -> discord.Message | None:
    """None if it cannot be parsed, so that one odd message does not hide those around it."""
    try:
        complete: Any = completed(payload)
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
                parse(completed(payload) if event == "MESSAGE_CREATE" else payload)
            except _UNREADABLE:
                logger.exception("A %s event from Discord could not be parsed, and is left out", event)

        return parse_or_log

    parsers = client._connection.parsers
    # Without these two there is no session to go on with.
    parsers |= {event: guarded(event, parse) for event, parse in parsers.items() if event not in ("READY", "RESUMED")}
