"""People whose threads a schedule or a trigger begins. From the first post on they act like everybody else."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import aiohttp

from tests.chaos.agent import EVENT
from tests.chaos.people import Person, Written
from tests.standins.chat import Place
from threadhand.features.schedules.store import Schedule, Schedules
from threadhand.host import top_level
from threadhand.session import events

SECRET_NAME, SECRET = "HOOK_SECRET", "the-chaos-runs-webhook-secret"
APP = "Pager"


class Owner(Person):
    """Has a channel to themselves, so that each new root there is that of the run which they began last."""

    kind = ""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.begun = 0
        self.name = f"{self._chat.name}-{self.kind}"

    @property
    def triggers(self):
        return {}

    @property
    def roots(self):
        return self._chat.shown(self._home)

    @property
    def breaches(self):
        if len(self.roots) != self.begun:
            yield f"{self.name}: {len(self.roots)} threads were opened for {self.begun} runs"

    async def work(self, until):
        await self.begin()
        await super().work(until)

    async def begin(self):
        tag, is_down = f"M{next(self._diary.numbers)}", not self._chat.connected
        self.begun += 1
        self._place = await self._start(tag)
        self._diary.written.append(Written(tag, self._chat.name, self._place, is_down, ""))
        self._earlier, self._tags, self._last_sent = set(), {tag}, None

    async def _new_thread(self):
        while len(self.roots) < self.begun:
            await asyncio.sleep(0.05)
        return Place(self._home.channel, self.roots[-1].id)

    def _trigger(self, **source):
        usual = {"owner": self._id, "channel": self._home.channel, "prompt": "See to this.", "max_per_hour": 10**6}
        return {self.name: usual | source}


class ScheduleOwner(Owner):
    kind = "schedule"

    async def _start(self, tag):
        """A yearly schedule, whose next time is brought forward once its last run is known to have ended."""
        schedules, owner = Schedules(self.store.database), events.Person(self._id, "owner")
        origin = top_level(self._chat.name, self._home.channel, "origin")
        await self.store.sessions.create(origin.session, origin, owner)
        await schedules.add(Schedule(self.name, owner, origin.platform, origin.channel, origin.session, "", "UTC", 0))
        while True:
            stored, due = await schedules.get(self.name), time.time() + self._chance.uniform(0, 2)
            next_run = replace(stored, prompt=f"please see to {tag}", cron="0 0 1 1 *", due=due, wake=due, failures=0)
            if not stored.run and not 0 < stored.due < time.time() and await schedules.save_if_unchanged(next_run):
                return await self._new_thread()
            await asyncio.sleep(0.2)


class WebhookOwner(Owner):
    kind = "webhook"
    port = 0

    @property
    def triggers(self):
        return self._trigger(secret_env=SECRET_NAME)

    async def _start(self, tag):
        """Sends until the bot has taken the event, and now and then once more."""
        url, headers = f"http://127.0.0.1:{self.port}/hooks/{self.name}", {"Authorization": f"Bearer {SECRET}"}
        if self._chance.random() < 0.5:
            headers["Idempotency-Key"] = tag
        times = self._chance.choice([1, 1, 2]) if "Idempotency-Key" in headers else 1
        while times:
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("POST", url, data=f"{EVENT} {tag}", headers=headers) as response:
                    times -= response.ok
            await asyncio.sleep(0.2)
        return await self._new_thread()


class AlertOwner(Owner):
    kind = "alert"

    @property
    def triggers(self):
        return self._trigger(app=self._chat.app_id(APP))

    @property
    def breaches(self):
        """An alert is its thread's root, so the checks of that thread say all."""
        return ()

    async def _start(self, tag):
        sent = await self._chat.app_says(self._home, f"{EVENT} {tag}", name=APP)
        if self._chance.random() < 0.1:
            await self._chat.redeliver(sent)
        return sent.place
