"""The people, channels and messages of one Slack workspace."""

import itertools
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.standins.chat import Place, Shown
from tests.standins.slack.blocks import Reading, Refusal, chosen, controls

TEAM, APP, BOT_USER, BOT_ID = "T0HOME", "A0THREAD", "U0BOT", "B0BOT"
PROFILE = {"id": BOT_ID, "app_id": APP, "name": "Threadhand"}


@dataclass
class Channel:
    id: str
    name: str
    members: set | None = None
    """None: public, and everybody has joined."""
    has_bot: bool = True
    messages: dict = field(default_factory=dict)
    is_shared: bool = False

    @property
    def kind(self):
        return "im" if self.id.startswith("D") else "channel" if self.members is None else "group"


class Workspace:
    def __init__(self):
        self.users, self.groups, self.channels, self.files = {}, {}, {}, {}
        self.names = {}
        self.shown, self.homes = {}, {}
        self.deleted = set()
        self.hidden_before = 0
        """A free workspace hides what is older than 90 days."""
        self.whispers = defaultdict(list)
        self._numbers, self._last_tick = itertools.count(1), 0
        self.add_user(BOT_USER, "threadhand", is_bot=True)

    def new_id(self, prefix):
        return f"{prefix}{next(self._numbers):08}"

    def new_ts(self):
        self._last_tick = max(self._last_tick + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_tick, 1_000_000))

    def add_user(self, id, name, **fields):
        profile = {"display_name": name, "real_name": name.title()}
        self.users[id] = {"id": id, "name": name, "team_id": TEAM, "profile": profile, **fields}
        self.names[id] = name
        return id

    def direct(self, person):
        id = f"D{person[1:]}"
        return self.channels.setdefault(id, Channel(id, "directmessage", {person}))

    def visible(self, id):
        channel = self.channels.get(id)
        if channel is None or (channel.members is not None and not channel.has_bot):
            raise Refusal("channel_not_found", mistake=False)
        return channel

    def joined(self, id):
        if not (channel := self.visible(id)).has_bot:
            raise Refusal("not_in_channel", mistake=False)
        return channel

    def store(self, place, **fields):
        message = {"type": "message", "ts": self.new_ts(), **fields}
        messages = self.channels[place.channel].messages
        # A reply to a deleted message lands in the channel.
        place = Place(place.channel) if place.thread in self.deleted else place
        if root := messages.get(place.thread):
            if root.get("thread_ts", place.thread) != place.thread:
                raise Refusal("invalid_thread_ts", "a reply's ts was given for its root's")
            root.update(thread_ts=place.thread, reply_count=root.get("reply_count", 0) + 1)
            root["latest_reply"] = max(root.get("latest_reply", ""), message["ts"])
        if place.thread:
            message["thread_ts"] = place.thread
        messages[message["ts"]] = message
        return message

    def store_own(self, place, content, **fields):
        message = self.store(place, user=BOT_USER, bot_id=BOT_ID, bot_profile=PROFILE, **retained(content), **fields)
        landed = Place(place.channel, message.get("thread_ts", ""))
        self.shown[message["ts"]] = self.show(Shown(message["ts"], landed), content)
        return message

    def show(self, shown, content):
        reading, blocks = Reading(content, self.names), content.get("blocks") or []
        if shown.versions:
            # An edit has no switch for previews. Whether Slack then makes them is undocumented, so assume so.
            shown.unfurls |= bool(reading.links - Reading(shown.raw, self.names).links)
        elif not (content.get("unfurl_links") is False and content.get("unfurl_media") is False):
            shown.unfurls = bool(reading.links)
        shown.text, shown.raw = reading.text, content
        shown.pinged |= reading.pinged
        shown.buttons = [button["text"]["text"] for _, button in controls(blocks, "button")]
        shown.pickers = [
            {option["text"]["text"]: option in chosen(menu) for option in menu["options"]}
            for _, menu in controls(blocks, "select")
        ]
        shown.versions.append((time.monotonic(), shown.text))
        return shown

    def whisper(self, place, content):
        return self.show(Shown(self.new_ts(), place), content)


def retained(content):
    """Slack keeps no `block_id` of a `markdown` block."""
    blocks = [
        {name: value for name, value in block.items() if (block["type"], name) != ("markdown", "block_id")}
        for block in content.get("blocks") or ()
    ]
    return {"text": content.get("text", ""), "blocks": blocks}


def place_of(arguments, channel="channel"):
    return Place(arguments[channel], arguments.get("thread_ts") or "")
