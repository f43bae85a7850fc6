"""A team with a bot: three people, a channel, a scripted model and a home."""

import asyncio
import copy
import re

import tomlkit

from tests.stories.bots import InProcess
from threadhand.session.log import Thread
from threadhand.store.store import open_store

RECEIPTS = ("✅ Done", "💬 Answered ·", "⏹️ Stopped", "⚠️ Failed", "⏸️ Paused ·")


class Team:
    def __init__(self, chat, model, home):
        self.chat, self.model, self.home = chat, model, home
        self.dana, self.sam, self.ada = (chat.person(name) for name in ("dana", "sam", "ada"))
        self.channel = chat.channel("general")
        self.settings = {"users": [self.dana, self.sam], "admins": [self.ada], **model.settings_for()}
        self.environ = dict(chat.env)
        self.bot = InProcess()

    def configure(self, **settings):
        self.settings |= settings
        kept = {key: value for key, value in self.settings.items() if value is not None}
        (self.home / "config.toml").write_text(tomlkit.dumps(kept))
        (self.home / ".env").write_text("".join(f"{name}={value}\n" for name, value in self.environ.items()))

    async def start(self, **settings):
        self.configure(**settings)
        await self.bot.start()
        await self.until(lambda: self.bot.check() or self.chat.connected, 90)

    async def kill(self):
        await self.bot.kill()
        await self.until(lambda: not self.chat.connected)

    async def restart(self, **settings):
        await self.kill()
        await self.start(**settings)

    async def until(self, probe, seconds=60):
        return await self.chat.until(probe, seconds)

    async def ask(self, text, place=None, *, by=None, files=None):
        """Mentions the bot, and returns the thread."""
        return (await self.chat.say(by or self.dana, place or self.channel, text, mention=True, files=files)).place

    async def sees(self, place, text, *, button=None, seconds=60):
        """Waits for a message of the bot's that holds the text, and returns the newest such message."""

        def probe():
            shown = [each for each in self.chat.shown(place) if text in each.text]
            return next((each for each in reversed(shown) if not button or button in each.buttons), None)

        return await self.until(probe, seconds)

    async def card(self, place, text=""):
        """Waits for the card of a single call. Calls that share a message are first taken one by one."""

        def probe():
            shown = [each for each in reversed(self.chat.shown(place)) if text in each.text]
            single = next((each for each in shown if "Reject" in each.buttons), None)
            return single or next((each for each in shown if "One by one" in each.buttons), None)

        if "One by one" in (card := await self.until(probe)).buttons:
            await self.chat.click(self.ada, copy.deepcopy(card), "One by one")
        return await self.sees(place, text, button="Reject")

    async def cards(self, place, text=""):
        """Waits for a message that several calls share."""
        return await self.sees(place, text, button="Approve all")

    async def file(self, place, suffix):
        def probe():
            files = [item for shown in self.chat.shown(place) for item in shown.files.items()]
            return next(([data] for name, data in reversed(files) if name.endswith(suffix)), None)

        return (await self.until(probe))[0]

    async def settled(self, place, requests=1, seconds=60):
        """Waits for so many receipts, and returns the last."""

        def probe():
            receipts = [shown for shown in self.chat.shown(place) if shown.text.startswith(RECEIPTS)]
            return len(receipts) >= requests and receipts[-1]

        receipt = await self.until(probe, seconds)
        await self.published(place)
        return receipt

    async def turn(self, text, *replies, place=None, by=None):
        """A whole request that needs nobody's decision."""
        done = sum(shown.text.startswith(RECEIPTS) for shown in self.chat.shown(place)) if place else 0
        self.model.script(*replies)
        place = await self.ask(text, place, by=by)
        await self.settled(place, done + 1)
        return place

    async def whispered(self, place, text, *, by=None, mention=False):
        """Says something, and returns the quiet answer."""
        person = by or self.dana
        before = len(self.chat.whispers(person))
        await self.chat.say(person, place, text, mention=mention)
        return (await self.until(lambda: self.chat.whispers(person)[before:]))[0]

    async def decide(self, card, label, values=None, *, by=None):
        """Clicks a button that opens a form, and submits that."""
        reaction = await self.chat.click(by or self.dana, card, label)
        assert reaction.form, reaction.text
        return await self.chat.submit(by or self.dana, reaction.form, values)

    async def stored(self, probe):
        """Waits until the database satisfies `probe(store)`."""
        store = await open_store(self.home, self.settings.get("database_url"))
        try:
            async with asyncio.timeout(60):
                while not await probe(store):
                    await asyncio.sleep(0.02)
        finally:
            await store.close()

    async def published(self, place):
        """Waits until the bot has nothing more to send there."""

        async def probe(store):
            return self.session(place) not in await store.sessions.undelivered([self.chat.name])

        await self.stored(probe)

    async def heard(self, place, text):
        async def probe(store):
            return any(text in getattr(entry.event, "text", "") for entry in await store.log.read(self.session(place)))

        await self.stored(probe)

    async def transcript(self, place):
        """The thread once it is at rest, with buttons, and without the figures that vary."""
        await self.published(place)
        texts = [shown.text + "".join(f" [{label}]" for label in shown.buttons) for shown in self.chat.shown(place)]
        # A call's line has its time only if it took a second or more.
        texts = [re.sub(r"(?m)^([✓✗] .*?) · [\d.]+ s\b", r"\1", text) for text in texts]
        return [re.sub(r"[\d,]+ tokens", "N tokens", re.sub(r"[\d.]+ m?s\b", "T", text)) for text in texts]

    def texts(self, place):
        return [shown.text for shown in self.chat.shown(place)]

    def session(self, place):
        return Thread(self.chat.name, place.channel, place.thread).session

    def workspace(self, place):
        return self.home / "workspaces" / self.session(place) / "work"

    @property
    def prompt(self):
        """All that the model was last sent."""
        return self.model.requests[-1].text

    @property
    def results(self):
        return self.model.requests[-1].results
