"""The bot keeps appointments."""

import asyncio
import re
import time
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from tests.standins.model import NO_CREDIT, Hold, Reply, call
from tests.stories.unattended import (
    SILENCE,
    all_schedules,
    approved,
    in_two_hours,
    make_due,
    opened,
    read,
    schedule,
    until_schedule,
)
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.features.schedules import clock, runs, ticker, tool
from threadhand.features.schedules.store import Schedules
from threadhand.host import Host
from threadhand.store.tables import sessions

both = pytest.mark.only_on("slack", "discord")
once = pytest.mark.only_on("slack")
PRICE = {"input": 1000, "output": 0}
DAILY = {"cron": "0 9 * * *", "prompt": "Check the tide."}
EDIT = Reply(calls=[call("write_file", path="tide.txt", content="six\n")])


async def ledger(team):
    async def query(store):
        return [placed.line async for placed in store.ledger.lines()]

    return await read(team, query)


@both
async def test_every_weekday_at_9_post_the_open_prs(team):
    team.dana = team.chat.person("dana", time_zone="Asia/Tokyo")
    await team.start(users=[team.dana, team.sam], timezone="Europe/Lisbon", price=PRICE, approval_mode="auto")
    words = "every weekday at 9 post the open PRs"
    asked, card, weekdays = await approved(team, words, cron="0 9 * * 1-5", prompt="Post the open PRs.", budget=50)
    zone = "Asia/Tokyo" if team.chat.name == "slack" else "Europe/Lisbon"
    assert f"When: At 09:00 on Monday through Friday ({zone})" in card
    assert len(re.findall(r"(Mon|Tue|Wed|Thu|Fri) \d+ \w+ \d{4} 09:00", card)) == 3
    assert (
        "Posts in: #general, in a new thread\nOwner: dana\nBudget: $50.00 a run\n\nPrompt:\nPost the open PRs." in card
    )
    assert datetime.fromtimestamp(weekdays.due, ZoneInfo(zone)).hour == 9
    assert "stay_silent" not in team.model.requests[-1].tools

    team.model.script(Reply(calls=[call("list_directory", path=".")]), "Two are open.")
    await make_due(team, weekdays.id)
    thread = await opened(team, f"dana's schedule {weekdays.id}: Post the open PRs.")
    await team.sees(thread, "Two are open.")
    assert thread != asked and words not in team.prompt
    assert [text.split()[0] for text in team.texts(thread)] == ["✅", "Two"]
    assert {(line.kind, line.asker) for line in (await ledger(team))[-3:]} == {
        ("spend", team.dana),
        ("call", team.dana),
    }

    # The run's thread is a conversation like any other, also for what is written while the bot is away.
    await until_schedule(team, weekdays.id, lambda stored: not stored.run and stored.due > time.time())
    await team.kill()
    team.model.script("The older is 12.")
    await team.ask("which is older?", thread, by=team.sam)
    await team.start()
    await team.sees(thread, "The older is 12.")
    assert "Two are open." in team.prompt
    assert len(team.chat.shown(team.channel)) == 1


async def own_reminder(team, place=None, **arguments):
    thread = await team.turn("remind me", schedule(remind=True, **arguments), "Set.", place=place)
    return thread, next(each for each in await all_schedules(team) if each.prompt == arguments["prompt"])


@both
async def test_remind_me_in_two_hours(team):
    await team.start()
    asked = {"at": in_two_hours(), "prompt": "Call *Sam* back @everyone", "channel": "Here"}
    thread, reminder = await own_reminder(team, **asked)
    assert abs(reminder.due - time.time() - 7_200) < 120
    await team.kill()
    await make_due(team, reminder.id, ago=3_600)
    await team.start()
    shown = await team.sees(thread, "⏰ Reminder (late: it was due")
    assert "back @" in shown.text and shown.pinged == {team.dana}
    await until_schedule(team, reminder.id, lambda stored: stored is None)
    assert len(team.model.requests) == 2


@once
@pytest.mark.slow
async def test_a_one_off_continues_its_thread_once_that_is_free_and_is_erased_with_it(team):
    await team.start()
    thread, _, later = await approved(team, "the tide is at six", at=in_two_hours(), prompt="Check it again.")
    team.model.script(EDIT, "Written.", "Still six.")
    await team.ask("write it down", thread)
    card = await team.card(thread, "tide.txt")
    await make_due(team, later.id)
    assert (await team.sees(thread, "is due, but this thread waits")).pinged == {team.dana}
    await until_schedule(team, later.id, lambda stored: stored.version > later.version + 2)
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "Still six.")
    assert sum("is due, but" in text for text in team.texts(thread)) == 1
    assert "the tide is at six" in team.prompt and (team.workspace(thread) / "tide.txt").exists()
    assert team.texts(thread)[-3] == f"⏰ dana's schedule {later.id}: Check it again."

    _, _, later = await approved(team, place=thread, at=in_two_hours(), prompt="Tidy up quietly.")
    await team.restart(approval_mode="auto")
    team.model.script(Reply(calls=[call("write_file", path="tidy.txt", content="")]), SILENCE)
    await make_due(team, later.id)
    await team.sees(thread, "1 file changed: tidy.txt", button="Undo")

    await approved(team, place=thread, at=in_two_hours(), prompt="And again.")
    confirmation = await team.whispered(thread, "!delete")
    await team.chat.click(team.dana, confirmation, confirmation.buttons[0])
    await team.sees(thread, "are erased")
    assert await all_schedules(team) == []


@once
async def test_a_silent_run_leaves_only_its_ledger_lines(team):
    await team.start(approval_mode="auto")
    _, _, daily = await approved(team, **DAILY)
    before = len(team.chat.shown())
    team.model.script(EDIT, SILENCE)
    await make_due(team, daily.id)
    await until_schedule(team, daily.id, lambda stored: stored.last_outcome == "had nothing to report")
    assert len(team.chat.shown()) == before and len(team.model.requests) == 4
    assert [line.tool for line in await ledger(team) if line.kind == "call"] == [
        "schedule",
        "write_file",
        "stay_silent",
    ]
    await team.until(lambda: not list(team.home.glob("workspaces/*/work/tide.txt")))
    assert "Check the tide" not in (await team.whispered(team.channel, "!sessions", mention=True)).text


async def test_a_run_waits_at_its_card_overlaps_are_skipped_and_a_lost_root_is_not_posted_twice(team):
    await team.start()
    _, _, daily = await approved(team, **DAILY)
    team.model.script(EDIT, "Written.")
    team.chat.fail("post", "lose_reply")
    await make_due(team, daily.id, ago=3 * 86_400)
    thread = await opened(team, "(late: it was due")
    card = await team.card(thread, "tide.txt")
    await until_schedule(team, daily.id, lambda stored: stored.run)
    await make_due(team, daily.id)
    assert (await team.sees(thread, "Skipped 1 later run")).pinged == {team.dana}
    await until_schedule(team, daily.id, lambda stored: stored.run.skipped == 1)
    await make_due(team, daily.id)
    await team.sees(thread, "Skipped 2 later runs")
    assert sum("Skipped" in text for text in team.texts(thread)) == 1
    assert "has not ended" in (await team.whispered(thread, f"!schedules run {daily.id}")).text
    await team.restart()
    await team.chat.click(team.sam, card, "Approve")
    await team.sees(thread, "Written.")
    assert len(team.model.requests) == 4
    assert sum("⏰" in shown.text for shown in team.chat.shown()) == 1


@once
async def test_a_mention_under_a_root_that_is_not_noted_yet_joins_the_runs_conversation(team, monkeypatch):
    is_confirmed, open_thread = asyncio.Event(), SlackPlatform.open_thread

    async def confirms_late(*arguments, **named):
        thread = await open_thread(*arguments, **named)
        await is_confirmed.wait()
        return thread

    monkeypatch.setattr(SlackPlatform, "open_thread", confirms_late)
    await team.start()
    _, _, daily = await approved(team, **DAILY)
    team.model.script("High tide is at six.", "Low tide is at noon.")
    await make_due(team, daily.id)
    thread = await opened(team, "⏰")
    await team.ask("and low tide?", thread)
    await team.until(lambda: len(team.model.requests) == 4)
    assert "High tide is at six." in team.prompt
    is_confirmed.set()
    await team.sees(thread, "Low tide is at noon.")
    assert [text for text in team.texts(thread) if "tide is" in text] == [
        "High tide is at six.",
        "Low tide is at noon.",
    ]
    assert len(team.chat.shown(team.channel)) == 1


@once
@pytest.mark.slow
async def test_a_due_time_runs_once_although_the_bot_died_before_noting_it(team):
    await team.start()
    _, _, daily = await approved(team, **DAILY)
    await team.kill()
    await make_due(team, daily.id)
    (unnoted,) = await all_schedules(team)
    team.model.script("At six.")
    await team.start()
    await team.sees(await opened(team, "⏰"), "At six.")
    await team.kill()

    async def forget(store):
        await Schedules(store.database).delete(daily.id)
        await Schedules(store.database).add(unnoted)

    await read(team, forget)
    await team.start()
    await until_schedule(team, daily.id, lambda stored: stored.last_outcome == "answered")
    assert len(team.model.requests) == 3 and len(team.chat.shown(team.channel)) == 1


@once
@pytest.mark.parametrize("while_down", [False, True])
async def test_a_clock_that_was_far_ahead_stalls_no_schedule_and_repeats_no_due_time(team, set_clock, while_down):
    year = 366 * 86_400
    await team.start()
    _, _, yearly = await approved(team, cron="0 9 1 7 *", prompt="Check the tide.")
    team.model.script("Too early.", "On time.")
    set_clock(5 * year)
    await until_schedule(team, yearly.id, lambda stored: stored.last_outcome == "answered")
    if while_down:
        await team.kill()
    set_clock(0)
    if while_down:
        await team.start()
    await until_schedule(team, yearly.id, lambda stored: stored.due == yearly.due)

    set_clock(yearly.due - time.time())
    await until_schedule(team, yearly.id, lambda stored: stored.due > yearly.due and not stored.run)
    assert len(team.model.requests) == 3
    set_clock(yearly.due + year - time.time())
    await team.sees(await opened(team, "⏰", number=2), "On time.")


@pytest.fixture
def set_clock(monkeypatch):
    def set_ahead(seconds):
        wrong = SimpleNamespace(time=lambda: time.time() + seconds, monotonic=time.monotonic)
        for module in (clock, runs, ticker):
            monkeypatch.setattr(module, "time", wrong)

    return set_ahead


@once
async def test_a_clock_that_was_behind_for_a_while_adds_no_run(team, set_clock):
    await team.start()
    _, _, yearly = await approved(team, cron="0 9 1 7 *", prompt="Check the tide.")
    await team.stored(lambda store: store.properties.get(clock.PROPERTY))
    set_clock(-5 * 366 * 86_400)
    await until_schedule(team, yearly.id, lambda stored: stored.due < yearly.due)
    set_clock(0)
    await until_schedule(team, yearly.id, lambda stored: stored.due == yearly.due and not stored.run)
    assert len(team.model.requests) == 2 and not team.chat.shown(team.channel)


@once
async def test_a_schedule_that_changes_while_its_time_is_counted_anew_is_counted_again(team, monkeypatch):
    await team.start()
    _, _, yearly = await approved(team, cron="0 9 1 7 *", prompt="Check the tide.")
    await team.kill()
    far, asleep = yearly.due + 5 * 366 * 86_400, Schedules.asleep

    async def counted_while_ahead(store):
        await Schedules(store.database).save_if_unchanged(replace(yearly, due=far, wake=far))
        return await store.properties.replace(clock.PROPERTY, await store.properties.get(clock.PROPERTY), str(far))

    async def changes_once(self, now):
        monkeypatch.setattr(Schedules, "asleep", asleep)
        found = await asleep(self, now)
        await self.save_if_unchanged(found[0])
        return found

    await team.stored(counted_while_ahead)
    monkeypatch.setattr(Schedules, "asleep", changes_once)
    await team.start()
    await until_schedule(team, yearly.id, lambda stored: stored.due == yearly.due)


@once
@pytest.mark.slow
async def test_each_failure_is_reported_and_three_in_a_row_pause_it(team):
    await team.start(price=PRICE)
    asked, _, daily = await approved(team, **DAILY, budget=0.5)

    async def fails(number):
        await make_due(team, daily.id)
        await until_schedule(team, daily.id, lambda stored: stored.failures == number)

    team.model.script(NO_CREDIT, Reply(calls=[call("list_directory", path=".")], input_tokens=600))
    await fails(1)
    await team.sees(await opened(team, "⏰"), "⚠️", button="Retry")
    await fails(2)
    await team.sees(await opened(team, "⏰", number=2), "this run has spent $0.60 of its $0.50")
    await team.restart(users=[team.sam])
    await fails(3)
    assert (await team.sees(asked, "dana, does not have access")).pinged == {team.dana}
    await team.sees(asked, "paused, because 3 runs in a row failed")
    (stored,) = await all_schedules(team)
    assert stored.is_paused and stored.wake is None and len(team.model.requests) == 4


@once
@pytest.mark.slow
async def test_a_run_that_cannot_post_or_whose_owner_left_the_channel_is_reported_where_it_was_set(team, monkeypatch):
    monkeypatch.setattr(runs, "POSTING_SECONDS", 0.5)
    secret = team.chat.channel("secret", members=[team.dana])
    team.chat.channel("closed", members=[team.sam])
    await team.start()
    await team.turn("there", schedule(**DAILY, channel="#closed"), "No.")
    assert "no channel that both dana and the bot are in" in team.results[-1]
    asked, card, daily = await approved(team, **DAILY, channel="#secret")
    assert "Posts in: #secret" in card and daily.channel == secret.channel

    team.model.script("At six.")
    team.chat.fail("post", "forbidden")
    await make_due(team, daily.id)
    await team.sees(asked, "I cannot post in its channel")
    await team.sees(team.chat.direct(team.dana), "I cannot post in its channel")
    team.chat.channel("secret", members=[team.sam])
    await team.restart()
    await make_due(team, daily.id)
    await team.sees(asked, "dana, cannot see the channel")


@both
@pytest.mark.slow
async def test_a_failure_reaches_the_owner_when_the_thread_that_set_it_is_erased(team):
    await team.start()
    asked, _, daily = await approved(team, **DAILY)
    confirmation = await team.whispered(asked, "!delete")
    await team.chat.click(team.dana, confirmation, confirmation.buttons[0])
    await team.sees(asked, "are erased")
    await team.restart(users=[team.sam])
    await make_due(team, daily.id)
    await team.sees(team.chat.direct(team.dana), "dana, does not have access")
    await until_schedule(team, daily.id, lambda stored: stored.failures == 1)
    await team.published(asked)
    assert not any("failed" in text for text in team.texts(asked))


@once
@pytest.mark.slow
@pytest.mark.parametrize("remind", [True, False])
async def test_a_one_off_whose_thread_was_deleted_in_chat_is_reported_to_its_owner(team, remind):
    await team.start()
    team.model.script(schedule(at=in_two_hours(), prompt="Call Sam.", remind=remind), "Set.", "Called.")
    thread = await team.ask("in two hours")
    if not remind:  # One's own reminder needs no card.
        await team.chat.click(team.dana, await team.card(thread, "Posts in"), "Approve")
    await team.sees(thread, "Set.")
    await team.published(thread)
    (later,) = await all_schedules(team)
    # As if its replies had been deleted, and then its root. A root that has replies stays as a tombstone.
    team.chat.workspace.deleted.add(thread.thread)
    await make_due(team, later.id)
    await team.sees(team.chat.direct(team.dana), "(Call Sam.) failed. Its thread or channel was deleted.")
    await until_schedule(team, later.id, lambda stored: stored is None)


@once
@pytest.mark.slow
async def test_a_reminder_that_its_thread_refuses_is_reported_to_its_owner(team, monkeypatch):
    monkeypatch.setattr(runs, "POSTING_SECONDS", 0.2)
    await team.start()
    _, reminder = await own_reminder(team, at=in_two_hours(), prompt="Call Sam.")
    team.chat.fail("post", "forbidden", times=1_000)
    await make_due(team, reminder.id)
    await until_schedule(team, reminder.id, lambda stored: stored is None)
    team.chat.fail("post", "forbidden", times=0)
    await team.sees(team.chat.direct(team.dana), "(Call Sam.) failed. I cannot post")


@once
async def test_the_command_stops_a_one_off_that_continues_its_thread(team):
    await team.start()
    thread, _, later = await approved(team, at=in_two_hours(), prompt="Check it again.")
    team.model.script(Reply("At", hold=(hold := Hold())))
    await make_due(team, later.id)
    await hold.reached.wait()
    await until_schedule(team, later.id, lambda stored: not stored or stored.run)
    assert "Stopping" in (await team.chat.slash(team.dana, team.channel, f"schedules stop {later.id}")).text
    await team.sees(thread, "Stopped by dana")
    await until_schedule(team, later.id, lambda stored: stored is None)


@once
async def test_run_now_while_a_due_time_is_starting_makes_one_run(team, monkeypatch):
    starting, asked, actor_for = asyncio.Event(), asyncio.Event(), Host.actor_for

    async def slow_look_up(*arguments, **named):
        starting.set()
        await asked.wait()
        return await actor_for(*arguments, **named)

    monkeypatch.setattr(Host, "actor_for", slow_look_up)
    await team.start()
    _, _, daily = await approved(team, **DAILY)
    team.model.script("At six.", "At six, again.")
    await make_due(team, daily.id)
    await starting.wait()
    await team.chat.slash(team.dana, team.channel, f"schedules run {daily.id}")
    asked.set()
    await until_schedule(team, daily.id, lambda stored: stored.last_outcome)
    assert len(team.model.requests) == 3


@once
async def test_the_calls_of_one_reply_keep_to_a_persons_most_schedules(team, monkeypatch):
    monkeypatch.setattr(tool, "MAX_FOR_A_PERSON", 2)
    await team.start(approval_mode="auto")
    calls = [call("schedule", action="create", at=in_two_hours(), prompt=f"Tea {n}.", remind=True) for n in range(4)]
    await team.turn("remind me", Reply(calls=calls), "Two are set.")
    assert len(await all_schedules(team)) == 2
    assert sum("has 2 schedules, the most" in result for result in team.results) == 2
    await team.turn("and daily", schedule(**DAILY), "No card was needed to say no.")


@once
@pytest.mark.slow
async def test_a_post_that_downtime_held_up_is_no_failure(team):
    await team.start()
    _, _, daily = await approved(team, **DAILY, remind=True)
    team.chat.fail("post", "500", times=1_000)
    await make_due(team, daily.id)
    await until_schedule(team, daily.id, lambda stored: stored.run)
    await team.kill()

    async def an_hour_passes(store):
        await store.database.write(lambda each: each.execute(sessions.update().values(updated=time.time() - 3_600)))
        return await Schedules(store.database).get(daily.id)

    before = await read(team, an_hour_passes)
    await team.start()
    await until_schedule(team, daily.id, lambda stored: stored.version > before.version)
    team.chat.fail("post", "500", times=0)
    await until_schedule(team, daily.id, lambda stored: stored.last_outcome)
    assert [each.last_outcome for each in await all_schedules(team)] == ["posted"]


@once
async def test_a_scheduled_run_cannot_schedule_more_unasked_in_any_mode(team):
    await team.start(approval_mode="auto", rules=[{"action": "allow", "tool": "schedule"}])
    small = {"at": in_two_hours(), "prompt": "Tea.", "remind": True}
    await team.turn("remind me", schedule(**small), "I will.")
    _, _, daily = await approved(team, **DAILY)
    team.model.script(schedule(**small), schedule("cancel", id=daily.id), "Neither was allowed.")
    await make_due(team, daily.id)
    thread = await opened(team, "⏰")
    for text in ("Tea.", f"Cancel {daily.id}"):
        card = await team.card(thread, text)
        assert "Always allow" not in card.buttons
        await team.decide(card, "Reject")
    await team.sees(thread, "Neither was allowed.")
    assert len(await all_schedules(team)) == 2


@once
@pytest.mark.slow
async def test_a_schedule_belongs_to_whoever_asked_for_it_and_keeps_the_threads_project(team, project):
    await team.start(projects={"tides": {"source": str(project)}})
    thread = await team.turn("hello", "Hello.")
    await team.chat.say(team.dana, thread, "!project tides")
    await team.sees(thread, "tides")
    hold = Hold()
    team.model.script(Reply(calls=[call("list_directory", path=".")], hold=hold), schedule(**DAILY), "Set.")
    await team.ask("look around", thread)
    await hold.reached.wait()
    await team.ask("and check the tide daily", thread, by=team.sam)
    hold.release()
    await team.chat.click(team.dana, await team.card(thread, "Project: tides\nOwner: sam"), "Approve")
    await team.sees(thread, "Set.")

    (daily,) = await all_schedules(team)
    await team.turn("drop it", schedule("cancel", id=daily.id), "I cannot.", place=thread)
    assert "Only sam can cancel it" in team.results[-1]
    team.model.script(Reply(calls=[call("read_file", path="notes.txt")]), "At six.")
    await make_due(team, daily.id)
    await team.sees(await opened(team, "sam's schedule"), "At six.")
    assert "the tide is at six" in team.results[-1]

    await until_schedule(team, daily.id, lambda stored: stored.last_outcome)
    elsewhere = team.chat.channel("elsewhere")
    await team.restart(projects={"tides": {"source": str(project), "channels": [elsewhere.channel]}})
    await make_due(team, daily.id)
    await team.sees(team.chat.direct(team.sam), "Its project, tides, can no longer be used in its channel.")


async def test_the_command_lists_pauses_runs_and_deletes(team):
    await team.start()
    direct = team.chat.direct(team.dana)
    _, private = await own_reminder(team, direct, cron="@daily", prompt="Take the pills.")
    _, _, daily = await approved(team, **DAILY)

    async def command(person, text=""):
        return await team.chat.slash(person, team.channel, f"schedules {text}".strip())

    listing = (await command(team.dana)).text
    assert "Take the pills." in listing and "Check the tide." in listing
    if team.chat.name == "slack":
        assert "Take the pills." in (await team.chat.open_home(team.dana)).text
    for person, text in ((team.sam, ""), (team.ada, "all")):
        listing = (await command(person, text)).text
        assert "Check the tide." in listing and "pills" not in listing and (private.id in listing) == bool(text)
    assert "pills" not in (await command(team.ada, private.id)).text
    assert "You have no schedule" in (await command(team.sam, private.id)).text
    assert "Only an admin" in (await command(team.sam, "all")).text
    assert "Only dana or an admin" in (await command(team.sam, f"delete {daily.id}")).text
    await team.turn("what is planned?", schedule("list"), "Two things.")
    assert daily.id in team.results[-1] and "pills" not in team.results[-1] and "1 more schedule" in team.results[-1]

    details = (await command(team.dana, daily.id.upper())).message
    assert "is paused" in (await team.chat.click(team.dana, details, "Pause")).text
    await make_due(team, daily.id)
    await until_schedule(team, daily.id, lambda stored: stored.wake is None)
    assert "is resumed: next" in (await command(team.dana, f"resume {daily.id}")).text
    team.model.script(Reply("At", hold=(hold := Hold())))
    await command(team.dana, f"run {daily.id}")
    await hold.reached.wait()
    await until_schedule(team, daily.id, lambda stored: stored.run)
    await command(team.dana, f"stop {daily.id}")
    await team.sees(await opened(team, "⏰"), "Stopped by dana")
    await command(team.dana, f"run {private.id}")
    await team.sees(direct, "⏰ Reminder: Take the pills.")
    assert {each.due for each in await all_schedules(team)} == {daily.due, private.due}
    assert "Deleted" in (await command(team.ada, f"delete {private.id}")).text
    assert [each.id for each in await all_schedules(team)] == [daily.id]


async def test_a_run_posts_in_a_direct_conversation(team):
    await team.start()
    direct = team.chat.direct(team.dana)
    _, _, daily = await approved(team, place=direct, **DAILY)
    team.model.script(EDIT, "Written.")
    await make_due(team, daily.id)
    await team.chat.click(team.dana, await team.card(direct, "tide.txt"), "Approve")
    await team.sees(direct, "Written.")


@once
@pytest.mark.slow
async def test_an_edit_is_shown_again_and_a_reworded_schedule_is_the_editors(team):
    await team.start()
    team.model.script(schedule(**DAILY), "Set.")
    thread = await team.ask("check the tide daily")

    async def edit(person, card, old, new):
        form = (await team.chat.click(person, card, "Edit")).form
        edits = {label: value.replace(old, new) for label, value in form.values.items() if old in value}
        await team.chat.submit(person, form, edits)

    await edit(team.sam, await team.card(thread, "At 09:00"), "0 9", "0 7")
    card = await team.card(thread, "At 07:00")
    assert "Owner: dana" in card.text
    await edit(team.sam, card, "the tide", "my channels")
    await edit(team.ada, await team.card(thread, "Owner: sam"), "0 7", "0 8")
    card = await team.card(thread, "At 08:00")
    assert "Owner: sam" in card.text
    assert await all_schedules(team) == []
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "Set.")
    assert [(each.cron, each.owner.id) for each in await all_schedules(team)] == [("0 8 * * *", team.sam)]


@once
async def test_bad_arguments_get_the_cause_and_no_card(team):
    await team.start()
    causes = {
        "at least 15 minutes apart": {"cron": "*/5 * * * *"},
        "either cron": {},
        "has passed": {"at": "2020-01-01T09:00"},
        "no time zone 'Mars'": {"cron": "@daily", "timezone": "Mars"},
        "does not follow summer time": {"cron": "@daily", "timezone": "UTC+2"},
        "price is unknown": {"cron": "@daily", "budget": 1},
        "US dollars above 0": {"cron": "@daily", "budget": -1},
        "1 to 4,000 characters": {"cron": "@daily", "prompt": " "},
    }
    calls = [call("schedule", action="create", **{"prompt": "Go."} | given) for given in causes.values()]
    await team.turn("try these", Reply(calls=calls), "None worked.")
    assert all(cause in result for cause, result in zip(causes, team.results, strict=True)), team.results
