"""Links to Slack's channels and messages, written and read."""

import re

from threadhand.chat.platform import Location
from threadhand.session.log import Thread

NAME = "slack"
MAX_LINK = 2_000

_CHANNEL = re.compile(r"(?:<#|#)?([CGD][A-Z0-9]{8,})(?:\|[^<>]*)?>?")
_LINK = re.compile(
    r"https://[\w.-]*\bslack(?:-gov)?\.com/(?:archives|client/\w+)/(?P<channel>[CGD][A-Z0-9]+)"
    r"(?:/p(?P<seconds>\d{10})(?P<fraction>\d{6}))?(?:\S*[?&;]thread_ts=(?P<root>\d{10}\.\d{6}))?"
)


def to_message(workspace_url: str, thread: Thread, message_id: str) -> str:
    """With no message, the channel's link."""
    channel = f"{workspace_url.rstrip('/')}/archives/{thread.channel}"
    if not message_id:
        return channel
    link = f"{channel}/p{message_id.replace('.', '')}"
    return link if thread.id in ("", message_id) else f"{link}?thread_ts={thread.id}&cid={thread.channel}"


def parse(where: str) -> Location | None:
    """Reads a link, or a channel's id or mention. Ids are upper case, which a channel's name never is."""
    if channel := _CHANNEL.fullmatch(where):
        return Location(Thread(NAME, channel[1]))
    if not (link := _LINK.search(where[:MAX_LINK])):
        return None
    message_id = f"{link['seconds']}.{link['fraction']}" if link["seconds"] else ""
    return Location(Thread(NAME, link["channel"], link["root"] or message_id), message_id)
