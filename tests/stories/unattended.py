"""For stories about schedules and triggers. Time passes by moving a schedule's due time in the database."""

import hmac
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import aiohttp

from tests.standins.chat import Place
from tests.standins.model import Reply, call
from tests.store.servers import free_port
from threadhand.features.schedules.store import Schedules

SECRET = "a-webhook's-long-secret"
SILENCE = Reply(calls=[call("stay_silent")])


def in_two_hours():
    return (datetime.now(UTC) + timedelta(hours=2)).isoformat(timespec="minutes")


def schedule(action="create", **arguments):
    return Reply(calls=[call("schedule", action=action, **arguments)])


async def read(team, query):
    """The result of `query(store)`."""
    found = []

    async def probe(store):
        found.append(await query(store))
        return True

    await team.stored(probe)
    return found[0]


async def all_schedules(team):
    return await read(team, lambda store: Schedules(store.database).soonest(100))


async def approved(team, words="set that up", place=None, **arguments):
    """Has a schedule asked for and approved. Returns the thread, the card's text and the schedule."""
    before = {each.id for each in await all_schedules(team)}
    answer = f"Set up, number {len(team.model.requests)}."
    team.model.script(schedule(**arguments), answer)
    thread = await team.ask(words, place)
    card = await team.card(thread, "Posts in")
    text = card.text
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, answer)
    await team.published(thread)
    (added,) = (each for each in await all_schedules(team) if each.id not in before)
    return thread, text, added


async def make_due(team, id, *, ago=0):
    async def probe(store):
        schedules, due = Schedules(store.database), time.time() - ago
        return await schedules.save_if_unchanged(replace(await schedules.get(id), due=due, wake=due))

    await team.stored(probe)


async def until_schedule(team, id, holds):
    async def probe(store):
        return holds(await Schedules(store.database).get(id))

    await team.stored(probe)


async def opened(team, text, *, number=1, channel=None):
    """Waits for so many roots that hold the text, and returns the thread under the last."""
    channel = channel or team.channel
    roots = await team.until(lambda: [each for each in team.chat.shown(channel) if text in each.text][number - 1 :])
    return Place(channel.channel, roots[0].id)


class Webhook:
    def __init__(self, team, **trigger):
        self._team, self._port = team, free_port()
        team.environ["HOOK_PHRASE"] = SECRET
        usual = {"owner": team.dana, "channel": team.channel.channel, "prompt": "Look into this build."}
        team.settings |= {
            "webhook_port": self._port,
            "triggers": {"ci": usual | {"secret_env": "HOOK_PHRASE"} | trigger},
        }

    async def send(self, body, headers=None, *, name="ci", delivery=None):
        """Signs the body unless `headers` are given, and returns the status."""
        body = body if isinstance(body, bytes) else body.encode()
        if headers is None:
            headers = signed(body)
        if delivery:
            headers = headers | {"X-GitHub-Delivery": delivery}
        url = f"http://127.0.0.1:{self._port}/hooks/{name}"
        async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=headers) as response:
            return response.status

    async def listening(self):
        async def probe(store):
            try:
                return await self.send("", name="none") == 404
            except aiohttp.ClientConnectionError:
                return False

        await self._team.stored(probe)


def signed(body, secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, sha256).hexdigest()}"}
