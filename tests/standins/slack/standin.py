"""Slack on loopback, from the side of the people who use it."""

import asyncio
import itertools
import mimetypes
import re
import time
from contextlib import suppress

from aiohttp import web

from tests.standins.chat import ChatStandIn, Place, Sent
from tests.standins.slack.blocks import Refusal, controls
from tests.standins.slack.methods import EMOJI, Act, Methods
from tests.standins.slack.server import APP_TOKEN, BOT_TOKEN, Server
from tests.standins.slack.sockets import Sockets
from tests.standins.slack.workspace import APP, BOT_USER, TEAM, Channel, Workspace
from threadhand.adapters.slack.manifest import manifest

LATE_SECONDS = 2
"""An acknowledgement this late may have been forced by the deadline, with the answer still to come."""


class SlackStandIn(ChatStandIn):
    """The app is installed from the product's manifest: it has those scopes and gets those events."""

    name = "slack"
    bot_id = BOT_USER

    def __init__(self):
        app = manifest([])
        self.scopes, self.app_scopes = set(app["oauth_config"]["scopes"]["bot"]), {"connections:write"}
        self.events = set(app["settings"]["event_subscriptions"]["bot_events"])
        self.shortcuts = app["features"]["shortcuts"]
        self.tokens = {BOT_TOKEN, APP_TOKEN}
        self.refusals = []
        self.workspace, self.sockets = Workspace(), Sockets(self.refusals)
        self.methods = Methods(self.workspace, self.sockets)
        self.server = Server(self, self.methods)
        self._payloads, self._apps = {}, {}
        self._orders = itertools.cycle([("message", "app_mention"), ("app_mention", "message")])

    async def __aenter__(self):
        self._runner = web.AppRunner(self.server.app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = self.methods.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_API_URL": f"{self.url}/api/"}
        return self

    async def __aexit__(self, *_):
        await self.sockets.drop()
        await self._runner.cleanup()
        for task in self.sockets.tasks:
            task.cancel()
        await asyncio.gather(*self.sockets.tasks, return_exceptions=True)

    @property
    def connected(self):
        return bool(self.sockets.links)

    def person(self, name, *, guest=False, time_zone="", **fields):
        fields |= {"tz": time_zone} if time_zone else {}
        return self.workspace.add_user(self.workspace.new_id("U"), name, team_id="T0OTHER" if guest else TEAM, **fields)

    def as_released(self):
        self.scopes -= {"im:write", "reactions:write"}
        self.events -= {"app_home_opened", "channel_shared", "member_joined_channel"}
        self.shortcuts, self.methods.has_home = [], False

    def deactivate(self, person):
        self.workspace.users[person]["deleted"] = True

    def group(self, name, members):
        known = (id for id, group in self.workspace.groups.items() if group["handle"] == name)
        id = next(known, None) or self.workspace.new_id("S")
        self.workspace.groups[id] = {"id": id, "handle": name, "name": name, "users": list(members)}
        self.workspace.names[id] = name
        if self.connected and "subteam_members_changed" in self.events:
            self.sockets.emit({"type": "subteam_members_changed", "subteam_id": id, "team_id": TEAM})
        return id

    def channel(self, name, *, members=None, bot=True, shared=False):
        """A `shared` channel is in another organisation too."""
        channels = self.workspace.channels
        id = next((id for id in channels if channels[id].name == name), None) or self.workspace.new_id("C")
        if id in channels and channels[id].has_bot and (channels[id].members is None) != (members is None):
            subtype = "channel_convert_to_public" if members is None else "channel_convert_to_private"
            self.methods.announce(id, self.workspace.store(Place(id), subtype=subtype, user="USLACKBOT", text=""))
        is_joined = bot and not (id in channels and channels[id].has_bot)
        channel = channels.setdefault(id, Channel(id, name))
        if is_joined and self.connected:
            self.methods.announce(id, {"subtype": "channel_join", "user": BOT_USER, "ts": self.workspace.new_ts()})
        if shared and not channel.is_shared and self.connected and "channel_shared" in self.events:
            self.sockets.emit({"type": "channel_shared", "channel": id, "connected_team_id": "T0OTHER"})
        channel.is_shared = shared
        channel.members, channel.has_bot = None if members is None else set(members), bot
        return Place(id)

    def direct(self, person):
        return Place(self.workspace.direct(person).id)

    async def say(self, person, place, text, *, mention=False, files=None):
        fields = {"user": person, "team": self.workspace.users[person]["team_id"]}
        if files:
            fields |= {"subtype": "file_share", "files": [self.add_file(name, data) for name, data in files.items()]}
        return await self.write(place, text=self._markup(f"<@{BOT_USER}> {text}" if mention else text), **fields)

    async def app_says(self, place, text, *, name=None):
        name = name or "CI"
        blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": self._markup(text)}}]
        app = {"app_id": self.app_id(name), "bot_id": f"B{self.app_id(name)[1:]}", "username": name}
        return await self.write(place, subtype="bot_message", text="", blocks=blocks, **app)

    def app_id(self, name):
        return self._apps.setdefault(name, self.workspace.new_id("A"))

    def earlier(self, person, place, text, *, at):
        channel = self.workspace.channels[place.channel]
        while f"{at:.6f}" in channel.messages:
            at += 1e-5
        message = self.workspace.store(place, ts=f"{at:.6f}", user=person, text=self._markup(text))
        channel.messages = dict(sorted(channel.messages.items()))
        return Sent(message["ts"], Place(channel.id, place.thread or ("" if channel.kind == "im" else message["ts"])))

    def _message(self, sent):
        return self.workspace.channels[sent.place.channel].messages[sent.id]

    def link(self, sent):
        channel, root = sent.place.channel, self._message(sent).get("thread_ts", sent.id)
        query = "" if root == sent.id else f"?thread_ts={root}&cid={channel}"
        return f"https://acme.slack.com/archives/{channel}/p{sent.id.replace('.', '')}{query}"

    def reactions(self, sent):
        return [EMOJI[reaction["name"]] for reaction in self._message(sent).get("reactions", ())]

    async def hand_over(self, person, sent):
        assert self.shortcuts, "The app has no shortcut"
        assert self.workspace.users[person]["team_id"] == TEAM, "Slack gives other organisations no shortcuts"
        payload = {"type": "message_action", "callback_id": self.shortcuts[0]["callback_id"], "message_ts": sent.id}
        payload |= {"channel": {"id": sent.place.channel}, "message": self._message(sent)}
        return await self._interact(person, Place(sent.place.channel), payload)

    async def open_home(self, person):
        """Returns the Home tab once the bot has published it anew."""
        assert "app_home_opened" in self.events, "The app has no Home tab"
        before = len(self.home(person).versions) if self.home(person) else 0
        event = {"type": "app_home_opened", "user": person, "channel": self.direct(person).channel, "tab": "home"}
        await self.sockets.emit(event)[1]
        await self.until(lambda: self.home(person) and len(self.home(person).versions) > before)
        return self.home(person)

    def home(self, person):
        return self.workspace.homes.get(person)

    def add_file(self, name, data):
        file = self.methods.new_file(name, len(data), mimetypes.guess_type(name)[0] or "application/octet-stream")
        file["data"] = data
        return file["info"]

    async def say_aloud(self, person, place, words, *, polls=0):
        """Records a clip. Slack transcribes it while the bot asks `polls` times, and previews only its first words."""
        clip = self.add_file("audio_message.m4a", b"sound")
        cues = "".join(
            f"\n00:00:0{at % 10}.000 --> 00:00:0{at % 10}.900\n- {word}\n" for at, word in enumerate(words.split())
        )
        captions = self.add_file("clip.vtt", f"WEBVTT\n{cues}".encode())["url_private_download"]
        done = {"status": "complete", "preview": {"content": words[:40], "has_more": len(words) > 40}}
        states = [{"transcription": {"status": "processing"}}] * polls + [{"transcription": done, "vtt": captions}]
        clip |= {"subtype": "slack_audio", **states.pop(0)}
        self.workspace.files[clip["id"]]["later"] = states
        return await self.write(place, user=person, subtype="file_share", text="", files=[dict(clip)])

    async def write(self, place, **fields):
        """Posts a message with exactly these fields."""
        channel, message = self.workspace.channels[place.channel], self.workspace.store(place, **fields)
        kinds = next(self._orders) if f"<@{BOT_USER}>" in message.get("text", "") else ("message",)
        subscription = {"channel": "message.channels", "group": "message.groups", "im": "message.im"}[channel.kind]
        wanted = [kind for kind in kinds if (subscription if kind == "message" else kind) in self.events]
        emitted = [self.methods.announce(channel.id, message, kind) for kind in wanted if channel.has_bot]
        self._payloads[message["ts"]] = [payload for payload, _ in emitted]
        await asyncio.gather(*(asyncio.shield(delivery) for _, delivery in emitted))
        thread = place.thread or ("" if channel.kind == "im" else message["ts"])
        return Sent(message["ts"], Place(channel.id, thread))

    async def redeliver(self, sent):
        await asyncio.gather(*map(self.sockets.resend, self._payloads[sent.id]))

    def _markup(self, text, *, labelled=False):
        def token(match):
            id, name = match[1], self.workspace.names.get(match[1])
            return f"<!subteam^{id}|@{name}>" if id.startswith("S") else f"<@{id}|{name}>" if labelled else f"<@{id}>"

        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = re.sub(r"https?://(?:(?!&[gl]t;)[^\s|`])+", r"<\g<0>>", text)
        text = re.sub(r"&lt;#([CG][A-Z0-9]+)&gt;", r"<#\1|>", text)
        return re.sub(r"&lt;@([UWS][A-Z0-9]+)&gt;", token, text)

    async def slash(self, person, place, text, *, task=False):
        assert not place.thread, "Slack has no slash commands in threads"
        assert self.workspace.users[person]["team_id"] == TEAM, "Slack gives other organisations no slash commands"
        where = {"team_id": TEAM, "channel_id": place.channel, "user_id": person}
        payload = where | {"command": "/threadhand", "text": self._markup(text, labelled=True)}
        return await self._act(person, place, "slash_commands", payload)

    async def click(self, person, shown, label):
        buttons = controls(shown.raw.get("blocks") or [], "button")
        found = next(((block, button) for block, button in buttons if button["text"]["text"] == label), None)
        assert found, f"No button {label!r} among {shown.buttons}"
        return await self._use(person, shown, *found, {})

    async def pick(self, person, shown, labels, *, picker=0):
        block, menu = controls(shown.raw["blocks"], "select")[picker]
        options = {option["text"]["text"]: option for option in menu["options"]}
        picked = [options[label] for label in labels]
        if menu["type"] == "multi_static_select":
            return await self._use(person, shown, block, menu, {"selected_options": picked})
        (only,) = picked
        return await self._use(person, shown, block, menu, {"selected_option": only})

    async def _use(self, person, shown, block, control, state):
        action = {name: control[name] for name in ("type", "action_id", "value") if name in control}
        actions = [action | state | {"block_id": block.get("block_id", "auto")}]
        if shown.raw.get("type") in ("home", "modal"):
            container = {"type": "view", "view_id": shown.raw["id"]}
            payload = {"type": "block_actions", "container": container, "view": shown.raw, "actions": actions}
            return await self._interact(person, shown.place, payload)
        message = self.workspace.channels[shown.place.channel].messages.get(shown.id)
        container = {"type": "message", "message_ts": shown.id, "channel_id": shown.place.channel}
        payload = {
            "type": "block_actions",
            "container": container | {"is_ephemeral": message is None},
            "channel": {"id": shown.place.channel},
            "actions": actions,
        }
        return await self._interact(person, shown.place, payload | ({"message": message} if message else {}))

    async def submit(self, person, form, values=None):
        view, typed, state = form.raw["view"], form.values | (values or {}), {}
        assert typed.keys() == form.values.keys(), f"The form has only {list(form.values)}"
        for block in (block for block in view["blocks"] if block["type"] == "input"):
            element, value = block["element"], typed[block["label"]["text"]]
            assert value or block.get("optional"), f"Slack would not submit without {block['label']['text']!r}"
            assert len(value) <= 3_000, "Slack's inputs hold 3,000 characters"
            options = {option["text"]["text"]: option for option in element.get("options", ())}
            held = {"selected_option": options[value] if value else None} if options else {"value": value or None}
            state[block["block_id"]] = {element["action_id"]: {"type": element["type"], **held}}
        payload = {"type": "view_submission", "view": view | {"id": "V0", "state": {"values": state}}}
        reaction = await self._interact(person, form.raw["place"], payload)
        if reaction.error:
            reaction.form = type(form)(form.title, typed, form.options, form.raw)
        return reaction

    async def _interact(self, person, place, payload):
        user = {"id": person, "team_id": self.workspace.users[person]["team_id"]}
        return await self._act(person, place, "interactive", payload | {"user": user, "team": {"id": TEAM}})

    async def _act(self, person, place, kind, payload):
        trigger = self.workspace.new_id("trigger.")
        act = self.methods.acts[trigger] = Act(person, place)
        payload |= {"trigger_id": trigger, "api_app_id": APP}
        if payload.get("view", {}).get("type") == "modal":
            act.dialog = payload["view"]["id"]
        if "view" not in payload:
            payload["response_url"] = f"{self.url}/respond/{trigger}"
        answer = await self.sockets.send(kind, payload, accepts_response_payload=True)
        reaction = act.reaction
        reaction.acknowledged = answer is not None
        if answer:
            self._apply(act, answer, payload)
        elif reaction.acknowledged and time.monotonic() - act.began > LATE_SECONDS:
            with suppress(AssertionError):
                await self.until(lambda: reaction.message or reaction.form, 5)
        act.waiting = False
        return reaction

    def _apply(self, act, answer, payload):
        try:
            if answer.get("response_action") == "errors":
                if not answer["errors"].keys() <= payload["view"]["state"]["values"].keys():
                    raise Refusal("an error names no input")
                act.reaction.error = "\n".join(answer["errors"].values())
            elif "view" in answer:
                self.methods.show_dialog(act, answer["view"])
            elif "command" in payload:
                self.methods.respond(act, answer)
        except Refusal as refusal:
            self.refusals.append(f"acknowledgement: {refusal}")

    def shown(self, place=None):
        return [shown for shown in self.workspace.shown.values() if place in (None, shown.place)]

    def whispers(self, person):
        return list(self.workspace.whispers[person])

    def delete(self, shown):
        self.methods.delete(self.workspace.channels[shown.place.channel], shown.id)

    async def edit(self, sent, text, *, mention=False):
        channel, text = self.workspace.channels[sent.place.channel], f"<@{BOT_USER}> {text}" if mention else text
        edited = {"user": self._message(sent).get("user"), "ts": self.workspace.new_ts()}
        deliveries = [self.methods.change(channel, sent.id, text=self._markup(text), edited=edited)]
        if f"<@{BOT_USER}>" in text:
            deliveries.append(self.methods.announce(channel.id, self._message(sent), "app_mention")[1])
        await asyncio.gather(*map(asyncio.shield, deliveries))

    async def unfurl(self, sent):
        preview = {"from_url": "https://example.com", "title": "Example"}
        await self.methods.change(self.workspace.channels[sent.place.channel], sent.id, attachments=[preview])

    async def join(self, person, place):
        """Adds somebody to a channel that has `members`, in a workspace that hides the notices of joining."""
        self.workspace.channels[place.channel].members.add(person)
        if "member_joined_channel" in self.events:
            await self.sockets.emit({"type": "member_joined_channel", "user": person, "channel": place.channel})[1]

    def fail(self, operation, how, *, times=1, seconds=1.0):
        """An `operation` may also be the name of a Web API method."""
        assert str(how) in ("429", "500", "stall", "forbidden", "drop", "lose_reply", "internal_error"), how
        self.server.faults[operation] = (times, str(how), seconds)

    async def drop_sockets(self):
        await self.sockets.drop()
