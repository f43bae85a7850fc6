"""A listener that records, and the adapter running against the stand-in."""

import asyncio
import contextlib
import os

from threadhand.adapters.discord.platform import DiscordPlatform
from threadhand.chat.platform import CommandSpec
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings

COMMANDS = (CommandSpec("help", "List the commands"), CommandSpec("model", "Show or switch the model", "NAME"))


class Recorder:
    def __init__(self):
        self.connections = 0
        self.heard, self.acts, self.deletions = [], [], []
        self.response = None
        self.gate = asyncio.Event()
        self.gate.set()

    async def connected(self):
        self.connections += 1

    async def hear(self, message):
        self.heard.append(message)

    async def edited(self, message):
        pass

    async def deleted(self, thread, message_id):
        self.deletions.append(message_id)

    async def thread_deleted(self, thread):
        pass

    def missed_message(self, thread):
        pass

    async def _answer(self, member, *act):
        self.acts.append((member.person.name, *act))
        await self.gate.wait()
        if isinstance(self.response, Exception):
            raise self.response
        return self.response

    async def press(self, member, where, action, picked=()):
        return await self._answer(member, where, action, list(picked))

    async def submit(self, member, where, action, values):
        return await self._answer(member, where, action, dict(values))

    async def slash(self, member, where, text, *, direct, task):
        return await self._answer(member, where, text, {"direct": direct, "task": task})

    async def suggest(self, member, where, command, typed):
        return await self._answer(member, where, command, typed)


def platform_for(env, commands=COMMANDS):
    settings = load_settings(environ={"THREADHAND_HOME": os.environ["THREADHAND_HOME"]} | env)
    return DiscordPlatform(settings, commands)


@contextlib.asynccontextmanager
async def running(chat, listener, commands=COMMANDS, *, wait=True):
    platform = platform_for(chat.env, commands)
    task = asyncio.create_task(platform.run(listener))
    try:
        await chat.until(lambda: platform.is_connected or task.done() or not wait)
        yield platform
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def thread(place):
    return Thread("discord", place.channel, place.thread)


async def heard(chat, listener, sent):
    return await chat.until(lambda: next((each for each in listener.heard if each.id == sent.id), None))
