"""An adapter connected to its stand-in, with a listener that only takes notes."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress

from tests.standins.chat import Place
from threadhand.chat.platform import CommandSpec
from threadhand.settings.loading import load_settings
from threadhand.views.blocks import Button, Message, line, say

COMMANDS = (CommandSpec("help", "Lists the commands"), CommandSpec("model", "Switches the model", "name"))
CARD = Message((line("Run it?"),), (Button("Approve", "approve:7", "primary"), Button("Edit", "edit:7")))


class Ear:
    def __init__(self):
        self.heard, self.acts, self.connections = [], [], 0
        self.homes, self.edits, self.deletions = [], [], []
        self.response, self.seconds = None, 0

    async def connected(self):
        self.connections += 1

    async def hear(self, message):
        self.heard.append(message)

    async def edited(self, message):
        self.edits.append(message)

    async def deleted(self, thread, message_id):
        self.deletions.append((thread, message_id))

    async def thread_deleted(self, thread):
        pass

    def missed_message(self, thread):
        pass

    async def press(self, member, where, action, picked=()):
        return await self._respond(member.person.id, where, action, tuple(picked))

    async def submit(self, member, where, action, values):
        return await self._respond(member.person.id, where, action, dict(values))

    async def slash(self, member, where, text, *, direct, task):
        return await self._respond(member.person.id, where, text, direct)

    async def suggest(self, member, where, command, typed):
        return []

    async def hand_over(self, member, message):
        return await self._respond(member.person.id, message)

    async def home_opened(self, member):
        self.homes.append(member.person.id)

    async def _respond(self, *act):
        self.acts.append(act)
        await asyncio.sleep(self.seconds)
        if isinstance(self.response, Exception):
            raise self.response
        return self.response


class Rig:
    def __init__(self, chat, adapter, ear):
        self.chat, self.adapter, self.ear = chat, adapter, ear
        self.dana, self.general = chat.person("dana"), chat.channel("general")

    def build(self, changes=None):
        environ = {"THREADHAND_HOME": os.environ["THREADHAND_HOME"], **self.chat.env, **(changes or {})}
        return self.adapter(load_settings(environ=environ), COMMANDS)

    async def start(self):
        self.platform, before = self.build(), self.ear.connections
        self.running = asyncio.create_task(self.platform.run(self.ear))
        await self.chat.until(lambda: self.running.done() or (self.chat.connected and self.ear.connections > before))
        if self.running.done():
            self.running.result()

    async def stop(self):
        if self.running.cancel():
            with suppress(asyncio.CancelledError):
                await self.running
        await self.chat.until(lambda: not self.chat.connected)

    async def restart(self):
        await self.stop()
        await self.start()

    async def hears(self, place, text, *, by=None, **how):
        return await self.heard(await self.chat.say(by or self.dana, place, text, **how))

    async def heard(self, sent):
        return await self.chat.until(lambda: next((each for each in self.ear.heard if each.id == sent.id), None))

    async def thread(self):
        """One that dana began and the bot has answered in."""
        thread = (await self.hears(self.general, "start", mention=True)).thread
        await self.platform.post(thread, say("Working"), f"status:{thread.id}", title="start")
        return thread, Place(thread.channel, thread.id)

    async def show(self, message):
        thread, place = await self.thread()
        await self.platform.post(thread, message, "shown")
        return thread, self.chat.shown(place)[-1]


@asynccontextmanager
async def connected(standin, adapter, ear=None):
    async with standin() as chat:
        rig = Rig(chat, adapter, ear or Ear())
        await rig.start()
        try:
            yield rig
        finally:
            await rig.stop()
