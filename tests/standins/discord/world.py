"""One server and its people, channels and messages, kept in the shapes that Discord sends."""

import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.standins.chat import Place
from tests.standins.discord.rules import Refusal

EPOCH_MS = 1420070400000
TEXT, DIRECT, VOICE, THREAD, PRIVATE_THREAD, FORUM = 0, 1, 2, 11, 12, 15
VIEW, SEND, ATTACH, READ_HISTORY, START_THREADS, SEND_IN_THREADS = (1 << bit for bit in (10, 11, 15, 16, 35, 38))
REACT, MENTION_EVERYONE, CONNECT = 1 << 6, 1 << 17, 1 << 20
ORDINARY = REACT | VIEW | SEND | ATTACH | READ_HISTORY | START_THREADS | SEND_IN_THREADS
THREAD_STARTER = 21
IS_GUEST = 1 << 4
ROLE_OVERWRITE, MEMBER_OVERWRITE = 0, 1


def now():
    return datetime.now(UTC).isoformat()


class World:
    def __init__(self):
        self._last_id = self._past_ids = 0
        self.users, self.members, self.roles, self.channels = {}, {}, {}, {}
        self.messages = defaultdict(dict)
        """By channel, then by id, oldest first."""
        self.thread_members = defaultdict(set)
        self.guild_id, self.features = self.new_id(), []
        self.add_role("@everyone", id=self.guild_id, permissions=str(ORDINARY | CONNECT))
        self.owner = self.add_user("owner")
        self.other_app = self.add_user("builds", bot=True)
        self.bot = self.add_user("threadhand", bot=True)
        self.bot_role = self.add_role("threadhand", managed=True, tags={"bot_id": self.bot})
        self.members[self.bot]["roles"].append(self.bot_role)

    def new_id(self):
        self._last_id = max(self._last_id + 1, (int(time.time() * 1000) - EPOCH_MS) << 22)
        return str(self._last_id)

    def id_at(self, seconds):
        self._past_ids += 1
        return str(((int(seconds * 1000) - EPOCH_MS) << 22) + self._past_ids)

    def add_user(self, name, *, bot=False, guest=False, member=True):
        user = {"id": self.new_id(), "username": name, "discriminator": "0", "avatar": None, "bot": bot}
        self.users[user["id"]] = user
        if member:
            flags = IS_GUEST if guest else 0
            self.members[user["id"]] = {"user": user, "roles": [], "joined_at": now(), "flags": flags}
        return user["id"]

    def add_role(self, name, **fields):
        role = {"id": self.new_id(), "name": name, "permissions": "0", "position": len(self.roles)}
        role |= {"mentionable": True} | fields
        self.roles[role["id"]] = role
        return role["id"]

    def add_channel(self, kind, **fields):
        channel = {"id": self.new_id(), "type": kind} | fields
        if kind != DIRECT:
            channel = {"guild_id": self.guild_id, "position": 0, "permission_overwrites": []} | channel
        self.channels[channel["id"]] = channel
        return channel

    def add_thread(self, parent, thread_id, name, owner, kind=THREAD):
        metadata = {"archived": False, "locked": False, "auto_archive_duration": 1440, "archive_timestamp": now()}
        counts = {"message_count": 0, "member_count": 1}
        return self.add_channel(
            kind, id=thread_id, parent_id=parent, name=name, owner_id=owner, thread_metadata=metadata, **counts
        )

    def direct(self, person):
        recipients = [self.users[person]]
        known = (channel for channel in self.channels.values() if channel.get("recipients") == recipients)
        return next(known, None) or self.add_channel(DIRECT, recipients=recipients)

    def new_message(self, channel, author, content, **fields):
        message = {
            "id": self.new_id(),
            "type": 0,
            "channel_id": channel["id"],
            "author": self.users[author],
            "content": content,
            "timestamp": now(),
            "edited_timestamp": None,
            "flags": 0,
        }
        message |= dict.fromkeys(("tts", "pinned", "mention_everyone"), False)
        message |= {name: [] for name in ("mentions", "mention_roles", "attachments", "embeds", "components")}
        return message | fields

    def keep(self, message):
        self.messages[message["channel_id"]][message["id"]] = message
        channel = self.channels[message["channel_id"]]
        if message["type"] != THREAD_STARTER:
            channel["last_message_id"] = max(channel.get("last_message_id", "0"), message["id"], key=int)
        if "thread_metadata" in channel and message["id"] != channel["id"] and message["type"] != THREAD_STARTER:
            channel["message_count"] += 1

    def place(self, channel):
        return Place(channel["parent_id"], channel["id"]) if "thread_metadata" in channel else Place(channel["id"])

    def allowed(self, channel):
        """The bot's permissions in a channel."""
        if channel["type"] == DIRECT:
            return ORDINARY
        bits = int(self.roles[self.guild_id]["permissions"])
        overwrites = self.channels[self.place(channel).channel]["permission_overwrites"]
        for target in (self.guild_id, self.bot):
            for overwrite in overwrites:
                if overwrite["id"] == target:
                    bits = bits & ~int(overwrite["deny"]) | int(overwrite["allow"])
        return bits

    def can_see(self, channel):
        invited = channel["type"] != PRIVATE_THREAD or self.bot in self.thread_members[channel["id"]]
        return invited and bool(self.allowed(channel) & VIEW)

    def channel(self, channel_id, needs=0):
        """A channel as the bot reaches it."""
        channel = self.channels.get(channel_id)
        if channel is None:
            raise Refusal(404, 10003, "Unknown Channel")
        if not self.can_see(channel):
            raise Refusal(403, 50001, "Missing Access")
        if self.allowed(channel) & needs != needs:
            raise Refusal(403, 50013, "Missing Permissions")
        return channel

    def message(self, channel_id, message_id):
        if message_id not in self.messages[channel_id]:
            raise Refusal(404, 10008, "Unknown Message")
        return self.messages[channel_id][message_id]

    def as_seen(self, message, *, reads_all):
        """Without the message-content intent, most messages of a server come blank."""
        if original := message.get("referenced_message"):
            message = message | {"referenced_message": self.as_seen(original, reads_all=reads_all)}
        if message["id"] in self.channels and message["id"] != message["channel_id"]:
            message = message | {"thread": self.channels[message["id"]]}
        involved = [message["author"], *message.get("mentions", ())]
        if reads_all or self.channels[message["channel_id"]]["type"] == DIRECT or self.users[self.bot] in involved:
            return message
        return message | {"content": "", "attachments": [], "embeds": [], "components": [], "message_snapshots": []}

    def guild(self):
        """Without the members intent only the bot is listed, and archived threads never are."""
        inside = [channel for channel in self.channels.values() if channel["type"] != DIRECT]
        threads = [channel for channel in inside if "thread_metadata" in channel and self.can_see(channel)]
        return {
            "id": self.guild_id,
            "name": "Workshop",
            "owner_id": self.owner,
            "unavailable": False,
            "features": self.features,
            "member_count": len(self.members),
            "roles": list(self.roles.values()),
            "members": [self.members[self.bot]],
            "channels": [channel for channel in inside if "thread_metadata" not in channel],
            "threads": [thread for thread in threads if not thread["thread_metadata"]["archived"]],
        }
