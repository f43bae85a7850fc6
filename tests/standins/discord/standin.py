"""Discord on loopback: what people do there, and the server that the bot talks to."""

import mimetypes
import re

from aiohttp import web

from tests.standins.chat import ChatStandIn, Place, Sent
from tests.standins.discord.gateway import Gateway
from tests.standins.discord.interactions import AUTOCOMPLETE, COMMAND, COMPONENT, SUBMIT, Interactions, chosen, filled
from tests.standins.discord.rest import REQUIRE_TAG, Rest, replying_to
from tests.standins.discord.rules import BUTTON, SELECT
from tests.standins.discord.screen import Screen, items
from tests.standins.discord.traffic import FAULTS, Fault, Traffic
from tests.standins.discord.world import (
    DIRECT,
    FORUM,
    MEMBER_OVERWRITE,
    PRIVATE_THREAD,
    REACT,
    ROLE_OVERWRITE,
    TEXT,
    VIEW,
    World,
    now,
)

TOKEN = "stand-in.discord.token"


class DiscordStandIn(ChatStandIn):
    """`fail` also takes the operations `login`, `commands`, `thread`, `look_up`, `react` and `interaction`."""

    name = "discord"

    def __init__(self, *, message_content=True):
        self.refusals = []
        self.world = World()
        self.bot_id = self.world.bot
        self.gateway = Gateway(self.world, TOKEN, self.refusals, message_content=message_content)
        self.traffic = Traffic(self.gateway, self.refusals, lambda: self.rate_limited)
        self._screen = Screen(self.world)
        self.rest = Rest(self.world, self.gateway, self._screen)
        self.interactions = Interactions(self.world, self.gateway, self._screen)
        self._said = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=25 * 1024 * 1024)
        app.router.add_get("/gateway", self.gateway.serve)
        app.router.add_get("/attachments/{attachment}/{name}", self.traffic.route("download", self.rest.download))
        for method, path, operation, handler in (*self.rest.routes(), *self.interactions.routes()):
            app.router.add_route(method, f"/api/v10{path}", self.traffic.route(operation, handler))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.rest.url, self.gateway.url = f"http://{address}", f"ws://{address}/gateway"
        self.env = {
            "DISCORD_TOKEN": TOKEN,
            "DISCORD_API_URL": f"{self.rest.url}/api/v10",
            "DISCORD_GATEWAY_URL": self.gateway.url,
            "THREADHAND_GUILDS": self.world.guild_id,
        }
        return self

    async def __aexit__(self, *_):
        self.gateway.drop()
        await self._runner.cleanup()

    @property
    def connected(self):
        return self.gateway.connected

    def person(self, name, *, guest=False, member=True, time_zone=""):
        """Somebody who is no `member` can only write direct messages."""
        return self.world.add_user(name, guest=guest, member=member)

    def as_released(self):
        """As on a server where @everyone may not react either."""
        everyone = self.world.roles[self.world.guild_id]
        everyone["permissions"] = str(int(everyone["permissions"]) & ~REACT)
        self.gateway.dispatch("GUILD_ROLE_UPDATE", {"guild_id": self.world.guild_id, "role": everyone})

    def deactivate(self, person):
        del self.world.members[person]

    def group(self, name, members, *, mentionable=True):
        role = next((key for key, role in self.world.roles.items() if role["name"] == name), None)
        if role is None:
            role = self.world.add_role(name, mentionable=mentionable)
            self.gateway.dispatch(
                "GUILD_ROLE_CREATE", {"guild_id": self.world.guild_id, "role": self.world.roles[role]}
            )
        for person, member in self.world.members.items():
            member["roles"] = [held for held in member["roles"] if held != role] + [role] * (person in members)
        return role

    def channel(self, name, *, members=None, bot=True, kind=TEXT, denied=0, denied_to_all=0):
        """`denied` holds the permission bits that the bot lacks here, and `denied_to_all` those of @everyone."""
        known = (each for each in self.world.channels.values() if each.get("name") == name and "parent_id" not in each)
        channel = next(known, None)
        event = "CHANNEL_UPDATE" if channel else "CHANNEL_CREATE"
        channel = channel or self.world.add_channel(kind, name=name, bitrate=64000, user_limit=0)
        overwrites = [(self.bot_id, MEMBER_OVERWRITE, VIEW if bot else 0, denied if bot else VIEW)]
        if denied_to_all:
            overwrites.append((self.world.guild_id, ROLE_OVERWRITE, 0, denied_to_all))
        if members is not None:
            overwrites.append((self.world.guild_id, ROLE_OVERWRITE, 0, VIEW))
            overwrites += [(member, MEMBER_OVERWRITE, VIEW, 0) for member in members]
        channel["permission_overwrites"] = [
            {"id": target, "type": sort, "allow": str(allow), "deny": str(deny)}
            for target, sort, allow, deny in overwrites
        ]
        self.gateway.dispatch(event, channel)
        return Place(channel["id"])

    def forum(self, name, *, required_tags=None):
        """Each message at a forum's top level starts a post. `required_tags` says for each if it is moderated."""
        place = self.channel(name, kind=FORUM)
        if required_tags is not None:
            tags = [
                {"id": self.world.new_id(), "name": tag, "moderated": moderated, "emoji_id": None, "emoji_name": None}
                for tag, moderated in required_tags.items()
            ]
            self.world.channels[place.channel] |= {"flags": REQUIRE_TAG, "available_tags": tags}
            self.gateway.dispatch("CHANNEL_UPDATE", self.world.channels[place.channel])
        return place

    def private_thread(self, place, members):
        thread = self.world.add_thread(place.channel, self.world.new_id(), "private", members[0], PRIVATE_THREAD)
        self.world.thread_members[thread["id"]] = {self.bot_id, *members}
        self.gateway.dispatch("THREAD_CREATE", thread)
        return self.world.place(thread)

    def direct(self, person):
        return Place(self.world.direct(person)["id"])

    def thread_name(self, place):
        """None while the thread does not exist."""
        return self.world.channels.get(place.thread, {}).get("name")

    def archive(self, place, *, locked=False):
        thread = self.world.channels[place.thread]
        thread["thread_metadata"] |= {"archived": True, "locked": locked, "archive_timestamp": now()}
        self.gateway.dispatch("THREAD_UPDATE", thread)

    def delete_thread(self, place):
        thread = self.world.channels.pop(place.thread)
        self.world.messages.pop(place.thread, None)
        self.gateway.dispatch("THREAD_DELETE", thread)

    def _enter(self, person, place):
        """Somebody who writes under a message that has no thread starts one."""
        parent = self.world.channels[place.channel]
        if not place.thread or parent["type"] == DIRECT:
            return parent
        return self.world.channels.get(place.thread) or self.rest.start_thread(parent, place.thread, "thread", person)

    async def say(
        self, person, place, text, *, mention=False, files=None, reply_to=None, title="Help", without=(), **fields
    ):
        """`title` names a forum's post. `fields` go into the payload as they are, and those in `without` do not."""
        world, channel = self.world, self._enter(person, place)
        if channel["type"] == FORUM:
            channel = self.rest.start_thread(channel, world.new_id(), title, person)
            fields["id"] = channel["id"]
        self.rest.wake(channel)
        content = f"<@{self.bot_id}> {text}".rstrip() if mention else text
        message = world.new_message(channel, person, content, **fields)
        if reply_to:
            message |= replying_to(world.messages[channel["id"]][reply_to.id])
        self._write(message, content)
        for name, data in (files or {}).items():
            media_type = mimetypes.guess_type(name)[0]
            message["attachments"].append(self.rest.attach(name, data, content_type=media_type))
        for name in without:
            del message[name]
        self._said[message["id"]] = self.rest.store(message)
        await self.gateway.flushed()
        return self._sent(channel, message)

    def _write(self, message, content):
        world, named = self.world, dict.fromkeys(re.findall(r"<@[!&]?(\d+)>", content))
        message["content"] = re.sub(r"<@(\d+)>", lambda at: f"<@&{at[1]}>" if at[1] in world.roles else at[0], content)
        if original := message.get("referenced_message"):
            named[original["author"]["id"]] = None
        message["mentions"] = [world.users[target] for target in named if target in world.users]
        message["mention_roles"] = [target for target in named if target in world.roles]

    async def edit(self, sent, text, *, mention=False):
        message = self._message(sent)
        self._write(message, f"<@{self.bot_id}> {text}" if mention else text)
        message["edited_timestamp"] = now()
        self.gateway.announce(message, "MESSAGE_UPDATE")
        await self.gateway.flushed()

    async def unfurl(self, sent):
        self._message(sent)["embeds"] = [{"type": "link", "url": "https://example.com", "title": "Example"}]
        self.gateway.announce(self._message(sent), "MESSAGE_UPDATE")
        await self.gateway.flushed()

    def _sent(self, channel, message):
        answered_in = Place(channel["id"], message["id"]) if channel["type"] == TEXT else self.world.place(channel)
        return Sent(message["id"], answered_in)

    def earlier(self, person, place, text, *, at):
        world, channel = self.world, self._enter(person, place)
        message = world.new_message(channel, person, text, id=world.id_at(at))
        world.keep(message)
        world.messages[channel["id"]] = dict(
            sorted(world.messages[channel["id"]].items(), key=lambda kept: int(kept[0]))
        )
        return self._sent(channel, message)

    async def app_says(self, place, text, *, name=None):
        app = self.app_id(name) if name else self.world.other_app
        return await self.say(app, place, "", embeds=[{"type": "rich", "description": text}])

    def app_id(self, name):
        known = (id for id, user in self.world.users.items() if user["bot"] and user["username"] == name)
        return next(known, None) or self.world.add_user(name, bot=True)

    def _message(self, sent):
        return next(messages[sent.id] for messages in self.world.messages.values() if sent.id in messages)

    def link(self, sent):
        channel = self.world.channels[self._message(sent)["channel_id"]]
        return f"https://discord.com/channels/{channel.get('guild_id', '@me')}/{channel['id']}/{sent.id}"

    def reactions(self, sent):
        return sorted(self.rest.reactions.get(sent.id, ()))

    async def hand_over(self, person, sent):
        commands = await self.until(lambda: self.rest.commands)
        command, message = next(each for each in commands if each["type"] == 3), self._message(sent)
        data = {"id": command["id"], "name": command["name"], "type": 3, "target_id": sent.id}
        data["resolved"] = {"messages": {sent.id: message}}
        channel = self.world.channels[message["channel_id"]]
        return (await self.interactions.start(COMMAND, person, channel, data)).reaction

    async def redeliver(self, sent):
        self.gateway.announce(self._said[sent.id])
        await self.gateway.flushed()

    async def slash(self, person, place, text, *, task=False):
        return (await self._command(COMMAND, person, place, f"ask {text}" if task else text or "help")).reaction

    async def suggestions(self, person, place, text):
        """What Discord offers while `/threadhand TEXT` is being typed."""
        return (await self._command(AUTOCOMPLETE, person, place, text)).choices

    async def _command(self, kind, person, place, text):
        if self.connected:
            await self.until(lambda: self.rest.commands)
        name, _, value = text.partition(" ")
        data = {}
        for command in self.rest.commands:
            offered = {each["name"]: each.get("options", []) for each in command.get("options", ())}
            if name not in offered:
                continue
            assert offered[name] or not value, f"{name} takes no argument"
            typing = {"focused": True} if kind == AUTOCOMPLETE else {}
            options = [{"type": 3, "name": each["name"], "value": value} | typing for each in offered[name]]
            subcommand = {"type": 1, "name": name, "options": options if value or typing else []}
            data = {"id": command["id"], "name": command["name"], "type": 1, "options": [subcommand]}
        assert data or not self.rest.commands, f"Discord offers no subcommand {name}"
        channel = self._enter(person, place)
        assert not channel.get("thread_metadata", {}).get("archived"), "An archived thread takes no commands"
        return await self.interactions.start(kind, person, channel, data)

    async def click(self, person, shown, label):
        assert label in shown.buttons, f"No {label} among {shown.buttons} under {shown.text!r}"
        button = items(shown.raw, BUTTON)[shown.buttons.index(label)]
        return await self._use(person, shown, {"component_type": BUTTON, "custom_id": button["custom_id"]})

    async def pick(self, person, shown, labels, *, picker=0):
        select = items(shown.raw, SELECT)[picker]
        data = {"component_type": SELECT, "custom_id": select["custom_id"], "values": chosen(select, labels)}
        return await self._use(person, shown, data)

    async def _use(self, person, shown, data):
        channel = self.world.channels[shown.raw["channel_id"]]
        return (await self.interactions.start(COMPONENT, person, channel, data, shown.raw)).reaction

    async def submit(self, person, form, values=None):
        origin, data = form.raw["origin"], filled(form, values or {})
        channel = self.world.channels[origin["channel_id"]]
        return (await self.interactions.start(SUBMIT, person, channel, data, origin.get("message"))).reaction

    def shown(self, place=None):
        return [shown for shown in self._screen.lasting.values() if place in (None, shown.place)]

    def whispers(self, person):
        return [shown for listener, shown in self._screen.whispers if listener == person]

    def delete(self, shown):
        """Deletes a message of the bot, or one that `say` returned."""
        self._screen.lasting.pop(shown.id, None)
        for channel, messages in self.world.messages.items():
            if messages.pop(shown.id, None):
                self.gateway.announce_deletion(channel, "MESSAGE_DELETE", id=shown.id)

    def purge(self, *sent):
        """A moderator deletes several messages of one channel at once."""
        channel = self._message(sent[0])["channel_id"]
        for each in sent:
            del self.world.messages[channel][each.id]
        self.gateway.announce_deletion(channel, "MESSAGE_DELETE_BULK", ids=[each.id for each in sent])

    def fail(self, operation, how, *, times=1, seconds=1.0):
        assert how in FAULTS, f"The faults are {FAULTS}"
        self.traffic.faults[operation] = Fault(how, times, seconds)

    async def drop_sockets(self, *, resumable=True):
        self.gateway.drop(resumable=resumable)
