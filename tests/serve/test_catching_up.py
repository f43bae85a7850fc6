"""A restart loses no request, wherever the bot was mentioned, and the admins hear of what it could not read."""

import json
import time

import pytest

from threadhand.chat.incoming.catch_up import reader
from threadhand.chat.incoming.catch_up.backlog import Backlog, Step
from threadhand.chat.incoming.handlers import ChatHandlers
from threadhand.store.store import open_store

pytestmark = pytest.mark.needs("bwrap", "git")

on_both = pytest.mark.parametrize("platform", ["slack", "discord"])
on_discord = pytest.mark.parametrize("platform", ["discord"])
DAY = 86_400


@pytest.fixture(autouse=True)
def answers_all(team, monkeypatch):
    team.model.respond = lambda request: "Noted."
    monkeypatch.setattr(reader, "PAUSE_SECONDS", 0)


async def caught_up(team):
    began = time.time()
    await team.start()

    async def is_done(store):
        backlog = await Backlog.load(store, team.chat.name)
        return backlog.heard_until >= began and not backlog.away_since

    await team.stored(is_done)


async def go_down(team, *, for_seconds=0):
    await caught_up(team)
    await team.kill()
    store = await open_store(team.home, None)
    backlog = await Backlog.load(store, team.chat.name)
    backlog.first_start, backlog.heard_until = backlog.first_start - for_seconds, backlog.heard_until - for_seconds
    await backlog.save(store, team.chat.name)
    await store.close()


async def told(team):
    return (await team.sees(team.chat.direct(team.ada), "I was away")).text


@on_both
async def test_a_quiet_channel_a_peoples_thread_and_a_first_direct_message_are_each_answered_once(team):
    chat = team.chat
    quiet, busy = chat.channel("quiet"), chat.channel("busy")
    root = chat.earlier(team.sam, busy, "the invoices are wrong", at=time.time() - 40 * DAY)
    await team.start()
    await team.kill()
    places = [await team.ask("one", quiet), await team.ask("two", root.place)]
    places.append((await chat.say(team.sam, chat.direct(team.sam), "three")).place)
    await chat.say(team.sam, quiet, "not for the bot")
    await caught_up(team)
    for place in places:
        await team.settled(place)
    await team.kill()
    await caught_up(team)
    assert len(team.model.requests) == 3
    assert any("the invoices are wrong" in request.text for request in team.model.requests)
    assert chat.shown(chat.direct(team.ada)) == []


@on_both
async def test_a_mention_from_before_the_first_start_is_left_alone(team):
    team.chat.earlier(team.dana, team.channel, f"<@{team.chat.bot_id}> deploy", at=time.time() - 20)
    await go_down(team)
    await caught_up(team)
    await team.kill()
    store = await open_store(team.home, None)
    assert await store.sessions.recent([team.chat.name], limit=1) == []
    await store.close()


async def test_a_missed_direct_message_is_not_passed_by_a_later_one(team):
    direct = team.chat.direct(team.sam)
    await go_down(team)
    await team.chat.say(team.sam, direct, "missed")
    team.chat.fail("users.conversations", "500", times=1_000)
    await team.start()
    await team.chat.say(team.sam, direct, "hello?")
    team.chat.fail("users.conversations", "500", times=0)
    await team.until(lambda: any("missed" in request.text for request in team.model.requests))


@on_discord
async def test_threads_that_were_archived_meanwhile_and_forum_posts_are_read(team):
    chat = team.chat
    root, forum = chat.earlier(team.sam, team.channel, "old", at=time.time() - DAY), chat.forum("help")
    private = chat.private_thread(chat.channel("staff"), [team.dana])
    await go_down(team, for_seconds=7_200)
    places = [await team.ask("look", place) for place in (root.place, private, forum)]
    for place in places[:2]:
        chat.archive(place)
    await caught_up(team)
    for place in places:
        await team.sees(place, "Noted.")


@on_both
async def test_a_busy_channel_is_read_page_by_page_and_the_admins_hear_of_the_rest(team, monkeypatch):
    monkeypatch.setattr(reader, "MISSED_MESSAGES", 2)
    monkeypatch.setattr(reader, "MAX_PAGES", 2)
    await go_down(team)
    lost, found = await team.ask("too old"), await team.ask("on the second page")
    for text in "abc":
        await team.chat.say(team.sam, team.channel, text)
    await team.start()
    await team.sees(found, "Noted.")
    assert "the older messages in #general, where there were too many" in await told(team)
    assert team.chat.shown(lost) == []


@on_both
async def test_the_admins_hear_of_a_long_absence_and_of_a_refused_channel(team):
    await go_down(team, for_seconds=9 * DAY)
    team.chat.fail("history", "forbidden", times=1_000)
    await team.start()
    text = await told(team)
    assert "older than 7 days" in text and "could not read in #general" in text


@on_both
async def test_a_gap_that_every_restart_leaves_is_not_told_at_each(team, monkeypatch):
    monkeypatch.setattr("threadhand.adapters.slack.history.MAX_ROOTS", 1)
    team.settings["users"] = ["*"]
    for text in "ab":
        await team.chat.say(team.sam, team.channel, text)
    await go_down(team)
    await caught_up(team)
    assert {"slack": "oldest threads of #general", "discord": "direct messages"}[team.chat.name] in await told(team)
    await team.kill()
    await caught_up(team)
    await team.published(team.chat.direct(team.ada))
    assert len(team.chat.shown(team.chat.direct(team.ada))) == 1


@on_both
async def test_what_was_deleted_or_edited_meanwhile_is_reported_and_nothing_else(team, monkeypatch):
    chat, reports = team.chat, []

    async def deleted(self, thread, message_id):
        reports.append(message_id)

    async def edited(self, message):
        reports.append(message.text)

    monkeypatch.setattr(ChatHandlers, "deleted", deleted)
    monkeypatch.setattr(ChatHandlers, "edited", edited)
    await team.start()
    _, in_channel = [await chat.say(team.sam, team.channel, text) for text in ("kept", "hunter1")]
    thread = await team.turn("hello", "Hello.")
    in_thread, typo = [await chat.say(team.sam, thread, text) for text in ("hunter2", "Stater")]
    await team.heard(thread, "Stater")
    await team.kill()
    chat.delete(in_channel)
    chat.delete(in_thread)
    await chat.edit(typo, "Starter")
    await caught_up(team)
    assert set(reports) == {in_channel.id, in_thread.id, "Starter"}


@on_both
async def test_a_password_that_was_deleted_meanwhile_is_not_in_the_next_request(team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    pasted = await team.chat.say(team.sam, thread, "hunter2")
    await team.heard(thread, "hunter2")
    await team.kill()
    team.chat.delete(pasted)
    await caught_up(team)
    await team.turn("go on", "Going.", place=thread)
    assert "hello" in team.prompt and "hunter2" not in team.prompt


@on_discord
async def test_the_messages_of_a_deleted_thread_are_reported(team, monkeypatch):
    reports = []

    async def deleted(self, thread, message_id):
        reports.append(message_id)

    monkeypatch.setattr(ChatHandlers, "deleted", deleted)
    await team.start()
    thread = await team.turn("hello", "Hello.")
    inside = await team.chat.say(team.sam, thread, "hunter2")
    await team.heard(thread, "hunter2")
    team.chat.delete_thread(thread)
    assert await team.until(lambda: reports) == [inside.id]


@pytest.mark.slow
@pytest.mark.paced
async def test_sixty_channels_are_read_within_slacks_rates(team, monkeypatch):
    monkeypatch.setattr(reader, "PAUSE_SECONDS", 600)
    for number in range(60):
        team.chat.channel(f"quiet-{number}")
    direct = team.chat.direct(team.sam)
    await go_down(team)
    await team.chat.say(team.sam, direct, "the likeliest")
    await team.start()
    await team.settled(direct)
    await team.until(lambda: team.chat.server.calls["conversations.history"] >= reader.AT_ONCE - 1)
    assert team.chat.server.calls["conversations.history"] <= reader.AT_ONCE + 1


async def test_what_an_earlier_release_left_unread_is_taken_over(team):
    store = await open_store(team.home, None)
    await store.properties.replace("unread-slack", None, json.dumps({"threads": ["gone"], "channels": {"C1": 5.0}}))
    assert (await Backlog.load(store, "slack")).steps == [Step("mentions", "C1", since=5)]
    await store.close()
