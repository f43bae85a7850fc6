"""A message that the bot did not hear is read later, and no later message makes the bot pass over it."""

import pytest

from tests.standins.chat import Place
from threadhand.adapters.discord.client import Client
from threadhand.chat.incoming.catch_up import reader as catch_up
from threadhand.chat.incoming.router import MessageRouter
from threadhand.chat.platform import PlatformError, TryLater
from threadhand.host import new_thread
from threadhand.session.events import Person, Said
from threadhand.session.journal import Journals
from threadhand.store.sessions import Sessions
from threadhand.store.store import StoreError, open_store

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.slow]

on_both = pytest.mark.parametrize("platform", ["slack", "discord"])
on_slack = pytest.mark.parametrize("platform", ["slack"])


@pytest.fixture(autouse=True)
def answers_all(team):
    team.model.respond = lambda request: "Noted."


async def model_reads(team, text):
    await team.until(lambda: any(text in request.text for request in team.model.requests))


async def left_unacknowledged(team, person, place, text):
    """Slack sends the event no more, as when the bot is down at each later try."""
    team.chat.sockets.retry_seconds = ()
    await team.chat.say(person, place, text)
    await team.until(lambda: team.chat.refusals)
    assert "not acknowledged" in team.chat.refusals.pop()


async def start_with_a_scheduled_run(team):
    """Returns the thread that the bot opens for the run."""
    thread, owner = new_thread(team.chat.name, team.channel.channel, "nightly"), Person(team.dana, "dana")
    store = await open_store(team.home, None)
    await store.sessions.create(thread.session, thread, owner)
    journal = await Journals(store.log).open(thread.session)
    await journal.append(Said(owner, "report", key="run", in_thread=False, via="schedule", heading="Nightly"))
    await store.close()
    await team.start()
    root = await team.until(lambda: next((each for each in team.chat.shown() if "Nightly" in each.text), None))
    return Place(team.channel.channel, root.id)


async def start_with_a_thread_half_opened(team):
    """The root is posted, but the bot cannot learn so until the platform's history works again."""
    team.chat.fail("post", "lose_reply")
    team.chat.fail("history", "500", times=1_000)
    return await start_with_a_scheduled_run(team)


async def test_a_thread_that_a_start_does_not_read_catches_up_at_its_next_message(team, monkeypatch):
    for name, value in {"AT_ONCE": 1, "PAUSE_SECONDS": 600}.items():
        monkeypatch.setattr(catch_up, name, value)
    await team.start()
    older, newer = [await team.turn("hello", "Hello.") for _ in range(2)]
    await team.kill()
    await team.ask("missed in the older", older)
    await team.ask("missed in the newer", newer)
    await team.start()
    await team.settled(newer, 2)
    assert not any("missed in the older" in request.text for request in team.model.requests)
    await team.ask("anybody there?", older)
    await team.until(lambda: "missed in the older" in team.prompt and "anybody there?" in team.prompt)


@on_both
async def test_a_thread_that_one_start_did_not_reach_is_read_by_the_next(team, monkeypatch):
    for name, value in {"THREADS": 3, "NEWEST_THREADS": 1, "AT_ONCE": 2, "PAUSE_SECONDS": 600}.items():
        monkeypatch.setattr(catch_up, name, value)
    await team.start()
    oldest, middle, _ = [await team.turn("hello", "Hello.") for _ in range(3)]
    await team.kill()
    await team.ask("missed in the oldest", oldest)
    await team.ask("missed in the middle", middle)
    await team.start()
    await team.settled(middle, 2)
    await team.turn("a fourth thread, so that the oldest is not among the three most recent", "Hello.")
    assert not any("missed in the oldest" in request.text for request in team.model.requests)
    await team.restart()
    await team.settled(oldest, 2)
    assert "missed in the oldest" in team.prompt


@on_slack
async def test_a_message_whose_author_could_not_be_looked_up_is_not_passed_by_a_later_one(team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    team.chat.fail("users.info", "500", times=1_000)
    await left_unacknowledged(team, team.chat.person("newcomer"), thread, "mind the freeze")
    team.chat.fail("users.info", "500", times=0)
    await team.ask("anything new?", thread)
    await team.settled(thread, 2)
    assert "mind the freeze" in team.prompt


@pytest.mark.parametrize("platform", ["discord"])
async def test_a_message_that_discord_gave_up_on_is_not_passed_by_a_later_one(team, monkeypatch, caplog):
    async def refuse(self, message):
        raise PlatformError("The author cannot be looked up.")

    await team.start()
    thread = await team.turn("hello", "Hello.")
    with monkeypatch.context() as for_one_message:
        for_one_message.setattr(Client, "_hear", refuse)
        await team.chat.say(team.dana, thread, "mind the freeze")
        await team.until(lambda: "Could not take in a message" in caplog.text)
    await team.ask("anything new?", thread)
    await model_reads(team, "mind the freeze")


@on_slack
async def test_a_reply_that_is_heard_before_the_mention_it_follows_is_kept(team, monkeypatch):
    real_hear, heard = MessageRouter.hear, []

    async def hear(self, incoming):
        await real_hear(self, incoming)
        heard.append(incoming.text)

    monkeypatch.setattr(MessageRouter, "hear", hear)
    await team.start()
    await team.turn("hello", "Hello.")
    await team.kill()
    thread = await team.ask("deploy it")
    team.chat.fail("conversations.history", "500", times=1_000)
    await team.start()
    await team.chat.say(team.dana, thread, "but only to staging")
    await team.until(lambda: "but only to staging" in heard)
    team.chat.fail("conversations.history", "500", times=0)
    await team.sees(thread, "Noted.")
    await team.ask("done?", thread)
    await model_reads(team, "but only to staging")


@on_slack
async def test_a_channel_that_one_start_could_not_read_is_read_from_the_same_time_by_the_next(team, monkeypatch):
    monkeypatch.setattr(catch_up, "OVERLAP_SECONDS", 0)
    await team.start()
    old = await team.turn("hello", "Hello.")
    await team.kill()
    new = await team.ask("a new task")
    await team.ask("later", old)
    team.chat.fail("conversations.history", "500", times=1_000)
    await team.start()
    await team.settled(old, 2)
    await team.kill()
    team.chat.fail("conversations.history", "500", times=0)
    await team.start()
    await team.sees(new, "Noted.")


@on_both
async def test_a_thread_whose_history_was_refused_is_read_at_its_next_message(team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    await team.kill()
    await team.ask("missed", thread)
    team.chat.fail("history", "forbidden", times=1_000)
    await team.start()
    await team.ask("heard", thread)
    await team.settled(thread, 2)
    team.chat.fail("history", "forbidden", times=0)
    await team.ask("anything else?", thread)
    await model_reads(team, "missed")


@on_slack
async def test_a_thread_that_cannot_be_read_does_not_hold_up_the_others(team, monkeypatch):
    real_catch_up = MessageRouter.catch_up

    async def fail_for_the_newer(self, thread):
        if thread.id == newer.thread:
            raise TryLater("Slack is having trouble.")
        await real_catch_up(self, thread)

    await team.start()
    older, newer = [await team.turn("hello", "Hello.") for _ in range(2)]
    await team.kill()
    await team.ask("missed", older)
    monkeypatch.setattr(MessageRouter, "catch_up", fail_for_the_newer)
    await team.start()
    await model_reads(team, "missed")


@on_slack
async def test_a_database_failure_leaves_a_gap_in_a_thread_that_the_bot_opened(team, monkeypatch):
    async def fail(self, thread):
        raise StoreError("The database is away.")

    thread = await start_with_a_scheduled_run(team)
    await team.sees(thread, "Noted.")
    await team.ask("one", thread)
    await team.settled(thread, 2)
    with monkeypatch.context() as for_one_message:
        for_one_message.setattr(Sessions, "at", fail)
        await left_unacknowledged(team, team.dana, thread, "mind the freeze")
    await team.ask("two", thread)
    await model_reads(team, "mind the freeze")


@on_slack
async def test_a_reply_in_a_thread_that_was_half_opened_at_a_crash_is_read(team, monkeypatch):
    monkeypatch.setattr(catch_up, "LATE_THREADS_SECONDS", 0)
    real_plan, planned = catch_up.CatchUp._plan, []

    async def plan_before_the_thread_opens(self):
        await real_plan(self)
        planned.extend(step.kind for step in self._backlog.steps)
        # Leaves only the look at late threads to find the reply.
        self._backlog.steps = []
        team.chat.fail("history", "500", times=0)
        await team.sees(thread, "Noted.")

    thread = await start_with_a_thread_half_opened(team)
    await team.kill()
    await team.ask("written while down", thread)
    monkeypatch.setattr(catch_up.CatchUp, "_plan", plan_before_the_thread_opens)
    await team.start()
    await model_reads(team, "written while down")
    assert planned and "known" not in planned


@on_slack
async def test_a_mention_in_a_half_opened_thread_and_later_ones_are_each_answered_once(team):
    def asked(text):
        return sum(request.text.count(text) for request in team.model.requests if request.text.endswith(text))

    thread = await start_with_a_thread_half_opened(team)
    await team.ask("early", thread)
    await team.sees(thread, "Noted.")
    team.chat.fail("history", "500", times=0)
    await team.settled(thread, 2)
    await team.kill()
    await team.ask("while down", thread)
    await team.start()
    await model_reads(team, "while down")
    await team.ask("last", thread)
    await model_reads(team, "last")
    assert "early" not in team.prompt
    assert (asked("early"), asked("while down")) == (1, 1)
