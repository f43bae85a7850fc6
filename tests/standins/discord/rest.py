"""The REST routes for the application, channels, threads and messages."""

import re
import secrets
import time

from tests.standins.discord import rules
from tests.standins.discord.rules import Refusal
from tests.standins.discord.screen import EPHEMERAL, KEY_MARK, SUPPRESS_EMBEDS
from tests.standins.discord.world import (
    ATTACH,
    CONNECT,
    DIRECT,
    FORUM,
    PRIVATE_THREAD,
    REACT,
    READ_HISTORY,
    SEND,
    SEND_IN_THREADS,
    START_THREADS,
    TEXT,
    THREAD,
    THREAD_STARTER,
    VIEW,
    VOICE,
)

MESSAGE_CONTENT_LIMITED = 1 << 19
REPLY = 19
REQUIRE_TAG = 1 << 4
GATEWAY_ONLY = ("channels", "threads", "members", "member_count", "unavailable")


class Rest:
    def __init__(self, world, gateway, screen):
        self._world, self._gateway, self._screen = world, gateway, screen
        self.url = ""
        self.commands = []
        self.registrations = 0
        self.sessions_a_day = 1000
        self.nonce_seconds = 180
        self.downloads, self.reactions = {}, {}
        self.download_headers = []
        self.closed_to_direct = set()
        self._nonces = {}
        self._opened = set()

    def routes(self):
        messages = "/channels/{channel}/messages"
        return [
            ("GET", "/users/@me", "login", lambda _: self._world.users[self._world.bot]),
            ("GET", "/oauth2/applications/@me", "login", self._application),
            ("GET", "/gateway/bot", "login", self._gateway_address),
            ("GET", "/users/@me/guilds", "look_up", self._guilds),
            ("GET", "/users/{user}", "look_up", self._user),
            ("GET", "/guilds/{guild}", "look_up", self._guild),
            ("GET", "/guilds/{guild}/channels", "look_up", lambda _: self._world.guild()["channels"]),
            ("GET", "/guilds/{guild}/roles", "look_up", lambda _: self._world.guild()["roles"]),
            ("GET", "/guilds/{guild}/threads/active", "look_up", lambda _: _listed(self._world.guild()["threads"])),
            ("GET", "/channels/{channel}/threads/archived/public", "look_up", self._archived_threads),
            ("GET", "/channels/{channel}/users/@me/threads/archived/private", "look_up", self._archived_threads),
            ("PUT", messages + "/{message}/reactions/{emoji}/@me", "react", self._react),
            ("GET", "/guilds/{guild}/members/{user}", "look_up", self._member),
            ("GET", "/channels/{channel}", "look_up", self._channel),
            ("GET", "/channels/{channel}/thread-members/{user}", "look_up", self._thread_member),
            ("POST", "/users/@me/channels", "look_up", self._open_direct),
            ("GET", "/applications/{application}/commands", "commands", lambda _: self.commands),
            ("PUT", "/applications/{application}/commands", "commands", self._register),
            ("PATCH", "/channels/{channel}", "thread", self._unarchive),
            ("POST", "/channels/{channel}/threads", "thread", self._start_forum_post),
            ("POST", messages + "/{message}/threads", "thread", self._start_thread),
            ("GET", messages, "history", self._history),
            ("GET", messages + "/{message}", "history", self._message),
            ("POST", messages, "post", self._post),
            ("PATCH", messages + "/{message}", "edit", self._edit),
        ]

    def _application(self, _):
        return {
            "id": self._world.bot,
            "name": "Threadhand",
            "description": "",
            "icon": None,
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": self._world.users[self._world.owner],
            "verify_key": "",
            "flags": MESSAGE_CONTENT_LIMITED if self._gateway.message_content else 0,
        }

    def _gateway_address(self, _):
        left = self.sessions_a_day - self._gateway.identifies
        limit = {"total": self.sessions_a_day, "remaining": left, "reset_after": 3_600_000, "max_concurrency": 1}
        return {"url": self._gateway.url, "shards": 1, "session_start_limit": limit}

    def _guilds(self, _):
        guild = self._world.guild()
        return [{"id": guild["id"], "name": guild["name"], "permissions": guild["roles"][0]["permissions"]}]

    def _user(self, request):
        if request.match_info["user"] not in self._world.users:
            raise Refusal(404, 10013, "Unknown User")
        return self._world.users[request.match_info["user"]]

    def _guild(self, _):
        return {name: value for name, value in self._world.guild().items() if name not in GATEWAY_ONLY}

    def _archived_threads(self, request):
        parent = self._channel(request, READ_HISTORY)["id"]
        inside = [each for each in self._world.channels.values() if each.get("parent_id") == parent]
        kind = PRIVATE_THREAD if request.path.endswith("private") else THREAD
        seen = [each for each in inside if each["type"] == kind and self._world.can_see(each)]
        archived = [each for each in seen if each["thread_metadata"]["archived"]]
        return _listed(sorted(archived, key=lambda each: each["thread_metadata"]["archive_timestamp"], reverse=True))

    def _react(self, request):
        channel = self._channel(request, READ_HISTORY | REACT)
        if channel.get("thread_metadata", {}).get("archived"):
            raise Refusal(400, 50083, "Thread is archived")
        message = self._world.message(channel["id"], request.match_info["message"])
        self.reactions.setdefault(message["id"], set()).add(request.match_info["emoji"])

    def _member(self, request):
        if request.match_info["guild"] != self._world.guild_id:
            raise Refusal(404, 10004, "Unknown Guild")
        if request.match_info["user"] not in self._world.members:
            raise Refusal(404, 10007, "Unknown Member")
        return self._world.members[request.match_info["user"]]

    def _channel(self, request, needs=0):
        return self._world.channel(request.match_info["channel"], needs)

    def _thread_member(self, request):
        thread, user = self._channel(request), request.match_info["user"]
        if user not in self._world.thread_members[thread["id"]]:
            raise Refusal(404, 10007, "Unknown Member")
        joined = thread["thread_metadata"]["archive_timestamp"]
        return {"id": thread["id"], "user_id": user, "join_timestamp": joined, "flags": 0}

    def _open_direct(self, request):
        channel = self._world.direct(str(request.body["recipient_id"]))
        self._opened.add(channel["id"])
        return channel

    def _register(self, request):
        for command in request.body:
            rules.check_command(command)
        self.registrations += 1
        self.commands = [_stored(command) | {"id": self._world.new_id()} for command in request.body]
        return self.commands

    def _unarchive(self, request):
        rules.require(request.body == {"archived": False}, "the bot may only unarchive")
        thread = self._channel(request, SEND_IN_THREADS)
        self.wake(thread)
        return thread

    def wake(self, channel):
        metadata = channel.get("thread_metadata", {})
        if metadata.get("locked"):
            raise Refusal(403, 160005, "Thread is locked")
        if metadata.get("archived"):
            metadata["archived"] = False
            self._gateway.dispatch("THREAD_UPDATE", channel)

    def _start_thread(self, request):
        parent = self._channel(request, START_THREADS)
        rules.check_thread(request.body)
        if parent["type"] != TEXT:
            raise Refusal(400, 50024, "Cannot execute action on this channel type", blamed=True)
        root = self._world.message(parent["id"], request.match_info["message"])
        if root["id"] in self._world.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        return self.start_thread(parent, root["id"], request.body["name"], self._world.bot)

    def start_thread(self, parent, root_id, name, owner):
        thread = self._world.add_thread(parent["id"], root_id, name, owner)
        if self._world.can_see(thread):
            self._gateway.dispatch("THREAD_CREATE", thread | {"newly_created": True})
        if parent["type"] == TEXT:
            self.store(self._world.new_message(thread, owner, "", type=THREAD_STARTER))
        return thread

    def _start_forum_post(self, request):
        forum, body = self._channel(request, SEND), request.body
        rules.check_thread(body)
        rules.check_message(body["message"])
        tags = {tag["id"]: tag for tag in forum.get("available_tags", ())}
        applied = [tags[str(id)] for id in body.get("applied_tags") or ()]
        if forum.get("flags", 0) & REQUIRE_TAG and not applied:
            raise Refusal(400, 40067, "A tag is required to create a forum post in this channel")
        if any(tag["moderated"] for tag in applied):
            raise Refusal(403, 50013, "Missing Permissions")
        thread = self.start_thread(forum, self._world.new_id(), body["name"], self._world.bot)
        thread["applied_tags"] = [tag["id"] for tag in applied]
        return thread | {"message": self._publish(thread, body["message"], id=thread["id"])}

    def _history(self, request):
        channel, limit = self._channel(request), int(request.query.get("limit", 50))
        rules.require(1 <= limit <= 100, "limit must be between 1 and 100")
        if channel["type"] == VOICE and not self._world.allowed(channel) & CONNECT:
            raise Refusal(403, 50001, "Missing Access")
        if not self._world.allowed(channel) & READ_HISTORY:
            return []
        before, after = int(request.query.get("before", 1 << 64)), int(request.query.get("after", 0))
        found = [each for each in self._world.messages[channel["id"]].values() if after < int(each["id"]) < before]
        page = found[:limit] if "after" in request.query else found[-limit:]
        return [self._world.as_seen(each, reads_all=self._gateway.message_content) for each in reversed(page)]

    def _message(self, request):
        message = self._world.message(self._channel(request, READ_HISTORY)["id"], request.match_info["message"])
        return self._world.as_seen(message, reads_all=self._gateway.message_content)

    def _post(self, request):
        body, files, channel = request.body, request.files, self._channel(request)
        self._channel(
            request, (SEND_IN_THREADS if "thread_metadata" in channel else SEND) | (ATTACH if files else VIEW)
        )
        if channel["type"] == FORUM:
            raise Refusal(400, 50008, "Cannot send messages in a non-text channel", blamed=True)
        if channel["type"] == DIRECT and channel["recipients"][0]["id"] in self.closed_to_direct:
            raise Refusal(403, 50007, "Cannot send messages to this user")
        rules.check_message(body, files)
        rules.require(not body.get("flags", 0) & EPHEMERAL, "only an interaction's answer can be ephemeral")
        sent, earlier = self._nonces.get(body.get("nonce"), (0, None))
        if earlier and body.get("enforce_nonce") and time.monotonic() - sent < self.nonce_seconds:
            return earlier
        self.wake(channel)
        message = self._publish(channel, body, files, **self._reply_fields(channel, body))
        if "nonce" in body:
            self._nonces[body["nonce"]] = time.monotonic(), message
        return message

    def _reply_fields(self, channel, body):
        if not (reference := body.get("message_reference")):
            return {}
        if not self._world.allowed(channel) & READ_HISTORY:
            raise Refusal(403, 160002, "Cannot reply without permission to read message history")
        original = self._world.messages[channel["id"]].get(str(reference["message_id"]))
        rules.require(original or not reference.get("fail_if_not_exists", True), "unknown message_reference")
        return replying_to(original) if original else {}

    def _publish(self, channel, body, files=(), **fields):
        fields |= {"components": body.get("components") or [], "flags": body.get("flags", 0)}
        fields["attachments"] = [self.attach(name, data) for name, data in files]
        message = self._world.new_message(channel, self._world.bot, body.get("content") or "", **fields)
        shown = self._screen.show(message, body)
        shown.files = dict(files)
        if original := message.get("referenced_message"):
            self._screen.whispers.append((original["author"]["id"], shown))
            if body.get("allowed_mentions", {"replied_user": True}).get("replied_user"):
                shown.pinged.add(original["author"]["id"])
        elif channel["id"] in self._opened and not KEY_MARK.search(message["content"]):
            self._screen.whispers.append((channel["recipients"][0]["id"], shown))
        else:
            self._screen.lasting[shown.id] = shown
        return self.store(message)

    def store(self, message):
        self._world.keep(message)
        self._gateway.announce(message)
        return message

    def _edit(self, request):
        body, channel = request.body, self._channel(request)
        message = self._world.message(channel["id"], request.match_info["message"])
        if message["author"]["id"] != self._world.bot:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user", blamed=True)
        if channel.get("thread_metadata", {}).get("archived"):
            raise Refusal(400, 50083, "Thread is archived")
        changes = {name: body[name] for name in ("content", "components") if name in body}
        if "flags" in body:
            changes["flags"] = message["flags"] & ~SUPPRESS_EMBEDS | body["flags"] & SUPPRESS_EMBEDS
        rules.check_message(message | body)
        message.update(changes)
        if shown := self._screen.lasting.get(message["id"]):
            self._screen.update(shown, message, body)
        self._gateway.announce(message, "MESSAGE_UPDATE")
        return message

    def attach(self, name, data, **fields):
        attachment_id, signature = self._world.new_id(), secrets.token_hex(8)
        self.downloads[attachment_id, signature] = data
        url = f"{self.url}/attachments/{attachment_id}/{re.sub(r'[^A-Za-z0-9]', '_', name)}?hm={signature}"
        return {"id": attachment_id, "filename": name, "size": len(data), "url": url, "proxy_url": url} | fields

    def download(self, request):
        self.download_headers.append(dict(request.headers))
        data = self.downloads.get((request.match_info["attachment"], request.query.get("hm")))
        if data is None:
            raise Refusal(404, 0, "This content is no longer available.")
        return data


def replying_to(original):
    reference = {"type": 0, "message_id": original["id"], "channel_id": original["channel_id"]}
    return {"type": REPLY, "message_reference": reference, "referenced_message": original}


def _listed(threads):
    return {"threads": threads, "members": [], "has_more": False}


def _stored(command):
    """Discord leaves out what is false or empty."""
    options = [_stored(option) for option in command.get("options") or ()]
    return {name: value for name, value in (command | {"options": options}).items() if value}
