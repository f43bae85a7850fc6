"""People who ask, steer, edit, decide, retry, undo, delete and summarise. They note all that they do."""

import asyncio
import copy
import itertools
import time
from dataclasses import dataclass, field

from tests.chaos.agent import ANSWER, CORRECTION, JOB, KEPT, NEWS, weighted
from tests.chaos.project import content_of
from tests.standins.chat import Place
from threadhand.session.events import Said
from threadhand.session.log import Thread

LIVE = ("⏳", "⏸️ Round", "⏹️ Stopping")
RECEIPTS = ("✅ Done", "💬 Answered ·", "⏹️ Stopped", "⚠️ Failed", "⏸️ Paused ·")
GRANT = "Allow all for this request"
CHOICES = {
    "Approve": 12,
    "Reject": 3,
    "Reply": 1,
    "Edit": 3,
    GRANT: 3,
    "Approve all": 8,
    "Reject all": 2,
    "One by one": 8,
}
WITH_FORM = ("Reject", "Reply", "Edit", "Reject all")
ONLY_FOR_COMMANDS = ("Edit", GRANT)
EDITED = "+edited"
AFTERWARDS = {"nothing": 5, "new thread": 2, "undo": 2, "undo and redo": 2, "compact": 1, "project": 1, "delete": 1}
MANNERS = {"wait": 6, "steer": 2, "ask": 2, "edit": 1, "stop": 1}
PROJECTS = ("first", "second")
DOWN_SECONDS = 10
LEAVE_SECONDS = 10
PROMPT_SECONDS = 1.5
"""A later acknowledgement may be one that the platform's deadline forced, with the work still under way."""


@dataclass
class Written:
    tag: str
    platform: str
    place: Place
    while_down: bool
    attachment: str
    at: float = field(default_factory=time.time)


@dataclass
class Click:
    platform: str
    place: Place
    person: str
    label: str
    job: str
    sent_at: float
    ended_at: float = float("inf")
    accepted: bool = False
    """It was promptly acknowledged, with no word of refusal."""
    answer: str = ""


@dataclass
class Diary:
    written: list[Written] = field(default_factory=list)
    clicks: list[Click] = field(default_factory=list)
    edits: list[Written] = field(default_factory=list)
    deleted: list[Written] = field(default_factory=list)
    """The `tag` of each is a word that must be gone."""
    clicking: asyncio.Event = field(default_factory=asyncio.Event)
    writing: asyncio.Event = field(default_factory=asyncio.Event)
    numbers: itertools.count = field(default_factory=lambda: itertools.count(1))


def is_status(shown):
    return shown.text.startswith(LIVE + RECEIPTS)


def answered_tags(messages):
    answers = (ANSWER.search(shown.text) or KEPT.search(shown.text) for shown in messages if not is_status(shown))
    return [tag for answer in answers if answer for tag in answer[1].split()]


def _filled(form, label):
    if label == "Edit":
        return {field: JOB.sub(rf"\g<0>{EDITED}", value) for field, value in form.values.items() if JOB.search(value)}
    return dict.fromkeys(form.values, "as you think best")


class Person:
    store = None

    def __init__(self, chat, id, colleague, home, diary, chance):
        """`home` is where they start threads: a channel, or their direct messages."""
        self._chat, self._id, self._colleague, self._home = chat, id, colleague, home
        self._diary, self._chance = diary, chance
        self._place, self._last_sent = home, None
        self._tags, self._earlier, self._left_until = set(), set(), {}

    @property
    def messages(self):
        """What the bot has posted since their request."""
        return [shown for shown in self._chat.shown(self._place) if shown.id not in self._earlier]

    async def begin(self):
        self._earlier = {shown.id for shown in self._chat.shown(self._place)}
        self._tags = {await self._write()}

    async def work(self, until):
        while True:
            await self._see_through(weighted(self._chance, MANNERS))
            await asyncio.sleep(self._chance.uniform(0, 1))
            if until.is_set():
                return
            await self._afterwards(weighted(self._chance, AFTERWARDS))
            await self.begin()

    async def _afterwards(self, deed):
        receipts = [shown for shown in self._chat.shown(self._place) if "Undo" in shown.buttons]
        if deed == "new thread":
            self._place = self._home
        elif deed.startswith("undo") and receipts:
            await self._click(self._id, copy.deepcopy(receipts[-1]), "Undo")
            if deed == "undo and redo":
                await asyncio.sleep(self._chance.uniform(0, 2))
                await self._chat.say(self._id, self._place, "!redo", mention=True)
        elif deed == "project":
            await self._chat.say(self._id, self._place, f"!project {self._chance.choice(PROJECTS)}", mention=True)
        elif deed == "delete":
            word = f"password-{next(self._diary.numbers)}-"
            sent = await self._chat.say(self._id, self._place, f"!aside {word}")
            await asyncio.sleep(self._chance.uniform(0, 2))
            self._diary.deleted.append(Written(word, self._chat.name, self._place, not self._chat.connected, ""))
            self._chat.delete(sent)
        elif deed == "compact":
            await self._chat.say(self._id, self._place, "!compact", mention=True)

    async def _see_through(self, manner):
        chance, tags = self._chance, self._tags
        interferes_at = time.monotonic() + chance.uniform(0, 5)
        while True:
            await asyncio.sleep(chance.uniform(0.1, 0.6))
            messages = self.messages
            if tags <= set(answered_tags(messages)) or any(each.text.startswith("⏹️ Stopped") for each in messages):
                return
            is_due = time.monotonic() > interferes_at
            if is_due and manner == "steer" and self._chat.shown(self._place):
                tags.add(await self._write())
                manner = "wait"
            elif manner == "ask" and any("Approve" in each.buttons for each in messages):
                tags.add(await self._write(NEWS + " {}?"))
                manner = "wait"
            elif is_due and manner == "edit" and self._last_sent and any(map(is_status, messages)):
                tags |= await self._edit()
                manner = "wait"
            for shown in messages:
                if time.monotonic() > self._left_until.get(shown.id, 0) and chance.random() < 0.6:
                    await self._consider(copy.deepcopy(shown), stops=is_due and manner == "stop")

    async def _write(self, words="please see to {}"):
        chat, tag = self._chat, f"M{next(self._diary.numbers)}"
        self._diary.writing.set()
        is_down = not chat.connected
        name = f"attached-{tag.removeprefix('M')}.txt" if self._chance.random() < 0.1 else ""
        files = {name: content_of(name)} if name else None
        sent = await chat.say(self._id, self._place, words.format(tag), mention=True, files=files)
        self._place, self._last_sent = sent.place, sent
        self._diary.written.append(Written(tag, chat.name, sent.place, is_down, name))
        if self._chance.random() < 0.1:
            await chat.redeliver(sent)
        return tag

    async def _edit(self):
        """Returns the edit's tag if it steered. Nothing in the chat says whether it came in time, so the log must."""
        chat, place, tag = self._chat, self._place, f"M{next(self._diary.numbers)}"
        self._diary.edits.append(Written(tag, chat.name, place, not chat.connected, ""))
        await chat.edit(self._last_sent, f"{CORRECTION} {tag}", mention=True)
        self._last_sent, thread = None, await self.store.sessions.at(Thread(chat.name, place.channel, place.thread))
        seen = 0
        while True:
            for entry in await self.store.log.read(thread.session, seen):
                seen = entry.seq
                if isinstance(entry.event, Said) and entry.event.text.endswith(tag):
                    return set() if entry.event.kind == "context" else {tag}
            await asyncio.sleep(0.5)

    async def _consider(self, shown, *, stops):
        if "Approve" in shown.buttons or "Approve all" in shown.buttons:
            offered = {label: weight for label, weight in CHOICES.items() if label in shown.buttons}
            if "run_shell" not in shown.text:
                offered = {label: weight for label, weight in offered.items() if label not in ONLY_FOR_COMMANDS}
            people = [self._id, self._colleague] if self._chance.random() < 0.25 else [self._id]
            await asyncio.gather(*(self._click(who, shown, weighted(self._chance, offered)) for who in people))
        elif "Stop" in shown.buttons and stops:
            await self._click(self._id, shown, "Stop")
        elif label := next((each for each in shown.buttons if each in ("Reply", "Retry")), None):
            await self._click(self._id, shown, label)

    async def _click(self, person, shown, label):
        chat, form = self._chat, None
        if label in WITH_FORM:
            form = (await chat.click(person, shown, label)).form
            if not form:
                return
        if not chat.connected:
            return
        is_decision = label in CHOICES and label != "One by one"
        jobs = dict.fromkeys(JOB.findall(shown.text)) if is_decision else [""]
        clicks = [Click(chat.name, shown.place, person, label, job, time.time()) for job in jobs]
        self._diary.clicks += clicks
        self._diary.clicking.set()
        if form:
            reaction = await chat.submit(person, form, _filled(form, label))
        else:
            reaction = await chat.click(person, shown, label)
        for click in clicks:
            click.ended_at = time.time()
            is_prompt = click.ended_at - click.sent_at < PROMPT_SECONDS
            click.accepted = reaction.acknowledged and is_prompt and not reaction.text
            click.answer = reaction.text
        # Not for good: on Slack, a late answer to an earlier click in the thread can pass for this one's.
        if "no longer" in reaction.text:
            self._left_until[shown.id] = time.monotonic() + LEAVE_SECONDS


class Newcomer(Person):
    """Asks in one channel after another in which nobody has asked before, if possible while the bot is down."""

    def __init__(self, chat, id, colleague, homes, diary, chance):
        super().__init__(chat, id, colleague, homes[0], diary, chance)
        self._quiet = homes[1:]
        self.mentions_while_down = 0

    async def _afterwards(self, deed):
        if self._quiet:
            self._place = self._home = self._quiet.pop()
            deadline = time.monotonic() + DOWN_SECONDS
            while self._chat.connected and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            self.mentions_while_down += not self._chat.connected
