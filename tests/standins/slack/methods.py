"""What each Web API method does, once a call has been let in."""

import asyncio
import time
from dataclasses import dataclass, field

from tests.standins.chat import OpenForm, Place, Reaction, Shown
from tests.standins.slack.blocks import Refusal, check_message, check_view, chosen, require
from tests.standins.slack.sockets import DEADLINE_SECONDS
from tests.standins.slack.workspace import BOT_ID, BOT_USER, TEAM, place_of, retained

EMOJI = {"eyes": "👀"}


@dataclass
class Act:
    """One click, submission or command, and what came of it."""

    person: str
    place: Place
    reaction: Reaction = field(default_factory=lambda: Reaction(False))
    began: float = field(default_factory=time.monotonic)
    waiting: bool = True
    trigger_used: bool = False
    responses: int = 0
    dialog: str = ""


def open_form(view, place):
    check_view(view)
    inputs = {block["label"]["text"]: block["element"] for block in view["blocks"] if block["type"] == "input"}
    values = {
        label: element.get("initial_value") or "".join(option["text"]["text"] for option in chosen(element))
        for label, element in inputs.items()
    }
    options = {
        label: [option["text"]["text"] for option in element["options"]]
        for label, element in inputs.items()
        if "options" in element
    }
    return OpenForm(view["title"]["text"], values, options, {"view": view, "place": place})


def check_content(content, text_limit=40_000):
    require(content.get("text") or content.get("blocks"), "", "no_text")
    require(len(content.get("text", "")) <= text_limit, f"text over {text_limit}", "msg_too_long")
    require("markdown_text" not in content, "", "markdown_text_conflict")
    check_message(content.get("blocks") or [])


class Methods:
    def __init__(self, workspace, sockets):
        self.workspace, self.sockets = workspace, sockets
        self.url = ""
        self.acts = {}
        self.page_size = 1000
        self.has_home = True
        self.markdown_bytes = None
        """Slack also has limits that it does not publish. This sets one."""
        self.sharing_seconds = 0.05

    def announce(self, channel, message, kind="message"):
        extra = {"channel_type": self.workspace.channels[channel].kind} if kind == "message" else {}
        return self.sockets.emit(message | {"type": kind, "channel": channel, "event_ts": message["ts"], **extra})

    def auth_test(self, _):
        who = {"user": "threadhand", "user_id": BOT_USER, "bot_id": BOT_ID, "team": "Acme", "team_id": TEAM}
        return who | {"url": "https://acme.slack.com/"}

    def apps_connections_open(self, _):
        return {"url": f"{self.url.replace('http', 'ws')}/link?ticket={self.sockets.ticket()}"}

    def chat_postMessage(self, arguments):
        person = arguments["channel"] if arguments["channel"] in self.workspace.users else None
        channel = self.workspace.direct(person) if person else self.workspace.joined(arguments["channel"])
        check_content(arguments)
        markdown = "".join(block["text"] for block in arguments.get("blocks") or () if block["type"] == "markdown")
        if self.markdown_bytes and len(markdown.encode()) > self.markdown_bytes:
            raise Refusal("msg_too_long", mistake=False)
        message = self.workspace.store_own(Place(channel.id, arguments.get("thread_ts") or ""), arguments)
        if person:
            self.tell(person, self.workspace.shown[message["ts"]])
        self.announce(channel.id, message)
        return {"channel": channel.id, "ts": message["ts"], "message": message}

    def chat_update(self, arguments):
        channel, ts = self.workspace.joined(arguments["channel"]), arguments["ts"]
        if (message := channel.messages.get(ts)) is None:
            raise Refusal("message_not_found", mistake=False)
        require(message.get("user") == BOT_USER, "", "cant_update_message")
        check_content(arguments, 4_000)
        content = {"blocks": message["blocks"]} | arguments
        message.update(retained(content), edited={"user": BOT_USER, "ts": self.workspace.new_ts()})
        self.workspace.show(self.workspace.shown[ts], content)
        changed = {"subtype": "message_changed", "hidden": True, "ts": message["edited"]["ts"], "message": message}
        self.announce(channel.id, changed)
        return {"channel": channel.id, "ts": ts}

    def chat_delete(self, arguments):
        channel = self.workspace.joined(arguments["channel"])
        require(channel.messages[arguments["ts"]].get("user") == BOT_USER, "", "cant_delete_message")
        self.delete(channel, arguments["ts"])
        return {}

    def delete(self, channel, ts):
        """A message that has replies leaves a tombstone, and its thread goes on."""
        self.workspace.shown.pop(ts, None)
        event = {"hidden": True, "ts": self.workspace.new_ts(), "previous_message": dict(channel.messages[ts])}
        if channel.messages[ts].get("reply_count"):
            channel.messages[ts] |= {"subtype": "tombstone", "user": "USLACKBOT", "text": "This message was deleted."}
            self.announce(channel.id, event | {"subtype": "message_changed", "message": channel.messages[ts]})
        else:
            if root := channel.messages.get(channel.messages.pop(ts).get("thread_ts")):
                root["reply_count"] -= 1
            self.workspace.deleted.add(ts)
            self.announce(channel.id, event | {"subtype": "message_deleted", "deleted_ts": ts})

    def change(self, channel, ts, **fields):
        """Returns the event's delivery."""
        previous = dict(channel.messages[ts])
        channel.messages[ts] |= fields
        event = {"subtype": "message_changed", "hidden": True, "ts": self.workspace.new_ts()}
        return self.announce(channel.id, event | {"message": channel.messages[ts], "previous_message": previous})[1]

    def reactions_add(self, arguments):
        if (message := self.workspace.joined(arguments["channel"]).messages.get(arguments["timestamp"])) is None:
            raise Refusal("message_not_found", mistake=False)
        require(arguments["name"] in EMOJI, arguments["name"], "invalid_name")
        if any(reaction["name"] == arguments["name"] for reaction in message.get("reactions", ())):
            raise Refusal("already_reacted", mistake=False)
        message.setdefault("reactions", []).append({"name": arguments["name"], "users": [BOT_USER], "count": 1})
        return {}

    def chat_postEphemeral(self, arguments):
        channel, place = self.workspace.joined(arguments["channel"]), place_of(arguments)
        if channel.members is not None and arguments["user"] not in channel.members:
            raise Refusal("user_not_in_channel", mistake=False)
        check_content(arguments)
        has_replies = any(m.get("thread_ts") == place.thread != m["ts"] for m in channel.messages.values())
        require(not place.thread or has_replies, "nobody would see it: the thread has no reply", "invisible")
        shown = self.workspace.whisper(place, arguments)
        self.tell(arguments["user"], shown)
        return {"message_ts": shown.id}

    def tell(self, person, shown):
        """Slack does not say which act a private message answers. One in a thread answers an act in that thread."""
        waiting = (
            act
            for act in self.acts.values()
            if act.waiting and act.person == person and (act.place == shown.place or not shown.place.thread)
        )
        if act := next((act for act in waiting if act.reaction.message is None), None):
            act.reaction.message = shown
        else:
            self.workspace.whispers[person].append(shown)

    def respond(self, act, content):
        act.responses += 1
        require(act.responses <= 5 and time.monotonic() - act.began < 1800, "", "used_url")
        require(content.get("response_type", "ephemeral") == "ephemeral", "the answer is not private", "not_modelled")
        require(
            not act.place.thread or content.get("replace_original") is False, "it replaces the card", "not_modelled"
        )
        check_content(content)
        act.reaction.message = self.workspace.whisper(Place(act.place.channel), content)

    def views_open(self, arguments):
        act = self.acts.get(arguments["trigger_id"])
        require(act, "", "invalid_trigger_id")
        require(not act.trigger_used, "", "exchanged_trigger_id")
        require(time.monotonic() - act.began <= DEADLINE_SECONDS, "", "expired_trigger_id")
        act.trigger_used = True
        return self.show_dialog(act, arguments["view"])

    def views_update(self, arguments):
        act = next((act for act in reversed(self.acts.values()) if act.dialog == arguments["view_id"]), None)
        require(act, "", "not_found")
        return self.show_dialog(act, arguments["view"])

    def show_dialog(self, act, view):
        """A dialog with no inputs counts as a private message."""
        view = view | {"id": act.dialog or self.workspace.new_id("V")}
        form = open_form(view, act.place)
        if form.values:
            act.reaction.form = form
        else:
            act.reaction.message = self.workspace.whisper(act.place, view)
        return {"view": view}

    def views_publish(self, arguments):
        if not self.has_home:
            raise Refusal("not_enabled", mistake=False)
        check_view(arguments["view"], "home")
        home = self.workspace.homes.setdefault(arguments["user_id"], Shown(self.workspace.new_id("V"), Place("")))
        self.workspace.show(home, arguments["view"] | {"id": home.id})
        return {"view": home.raw}

    def conversations_history(self, arguments):
        messages = reversed(self.workspace.joined(arguments["channel"]).messages.values())
        top = [m for m in messages if m.get("thread_ts", m["ts"]) == m["ts"] or m.get("subtype") == "thread_broadcast"]
        shown = [message for message in top if float(message["ts"]) >= self.workspace.hidden_before]
        is_limited = len(within(shown, arguments)) < len(within(top, arguments))
        return self.history_page(shown, arguments) | ({"is_limited": True} if is_limited else {})

    def history_page(self, top, arguments):
        if "oldest" not in arguments or "latest" in arguments:
            return self.page("messages", within(top, arguments), arguments)
        # With `oldest` alone the pages start at the old end, though each page still lists its newest first.
        page = self.page("messages", within(top[::-1], arguments), arguments)
        return page | {"messages": page["messages"][::-1]}

    def conversations_replies(self, arguments):
        messages, root = self.workspace.joined(arguments["channel"]).messages, arguments["ts"]
        if root not in messages:
            raise Refusal("thread_not_found", mistake=False)
        replies = [message for message in messages.values() if message.get("thread_ts") == root != message["ts"]]
        page = self.page("messages", within(replies, arguments), arguments)
        return page | {"messages": [messages[root], *page["messages"]]}

    def conversations_info(self, arguments):
        channel = self.workspace.visible(arguments["channel"])
        return {"channel": described(channel) | ({} if channel.kind == "im" else {"is_member": channel.has_bot})}

    def conversations_open(self, arguments):
        if arguments["users"] not in self.workspace.users:
            raise Refusal("user_not_found", mistake=False)
        return {"channel": {"id": self.workspace.direct(arguments["users"]).id}}

    def users_conversations(self, arguments):
        types = arguments.get("types", "public_channel").split(",")
        kinds = [
            {"public_channel": "channel", "private_channel": "group", "mpim": "mpim", "im": "im"}[each]
            for each in types
        ]
        joined = [each for each in self.workspace.channels.values() if each.has_bot and each.kind in kinds]
        require(int(arguments.get("limit", 100)) < 1000, "limit", "invalid_limit")
        return self.page("channels", list(map(described, joined)), arguments)

    def conversations_members(self, arguments):
        members = self.workspace.visible(arguments["channel"]).members
        at_home = [id for id, user in self.workspace.users.items() if user["team_id"] == TEAM]
        return self.page("members", sorted(at_home if members is None else members), arguments)

    def page(self, name, items, arguments):
        start, size = int(arguments.get("cursor") or 0), int(arguments.get("limit", 100))
        require(0 < size <= 1000, "limit", "invalid_limit")
        end = start + min(size, self.page_size)
        more = end < len(items)
        return {name: items[start:end], "has_more": more, "response_metadata": {"next_cursor": str(end) * more}}

    def users_info(self, arguments):
        if arguments["user"] not in self.workspace.users:
            raise Refusal("user_not_found", mistake=False)
        return {"user": self.workspace.users[arguments["user"]]}

    def users_list(self, arguments):
        return self.page(
            "members", [user for user in self.workspace.users.values() if user["team_id"] == TEAM], arguments
        )

    def usergroups_list(self, arguments):
        hidden = () if arguments.get("include_users") in ("1", "true") else ("users",)
        groups = self.workspace.groups.values()
        return {"usergroups": [{name: group[name] for name in group if name not in hidden} for group in groups]}

    def new_file(self, name, size, media_type="application/octet-stream"):
        id = self.workspace.new_id("F")
        info = {"id": id, "name": name, "size": size, "mimetype": media_type}
        self.workspace.files[id] = {"info": info | {"url_private_download": f"{self.url}/files/{id}"}, "data": None}
        return self.workspace.files[id]

    def files_getUploadURLExternal(self, arguments):
        require(0 < int(arguments["length"]) <= 10**9, "length", "invalid_arguments")
        id = self.new_file(arguments["filename"], int(arguments["length"]))["info"]["id"]
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def files_completeUploadExternal(self, arguments):
        place, file = place_of(arguments, "channel_id"), self.workspace.files[arguments["files"][0]["id"]]
        self.workspace.joined(place.channel)
        require(file["data"] is not None and not file.get("completed"), "", "file_not_found")
        check_message(arguments.get("blocks") or [])
        file["completed"] = True

        async def share():
            await asyncio.sleep(self.sharing_seconds)
            content = {"text": arguments.get("initial_comment", ""), "blocks": arguments.get("blocks")}
            message = self.workspace.store_own(place, content, subtype="file_share", files=[dict(file["info"])])
            self.workspace.shown[message["ts"]].files[file["info"]["name"]] = file["data"]
            file["info"]["shares"] = {"public": {place.channel: [{"ts": message["ts"]}]}}
            self.announce(place.channel, message)

        self.sockets.spawn(share())
        return {"files": [file["info"]]}

    def files_info(self, arguments):
        if arguments["file"] not in self.workspace.files:
            raise Refusal("file_not_found", mistake=False)
        file = self.workspace.files[arguments["file"]]
        file["info"] |= file["later"].pop(0) if file.get("later") else {}
        return {"file": file["info"]}


def described(channel):
    if channel.kind == "im":
        return {"id": channel.id, "is_im": True, "user": min(channel.members)}
    flags = {"is_private": channel.kind == "group", "is_ext_shared": channel.is_shared}
    return {"id": channel.id, "name": channel.name, **flags}


def within(messages, arguments):
    oldest, latest = float(arguments.get("oldest", 0)), float(arguments.get("latest", "inf"))
    return [message for message in messages if oldest < float(message["ts"]) < latest]
