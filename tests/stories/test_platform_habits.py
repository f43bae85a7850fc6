"""Habits of the real platforms that once lost a message or misplaced one."""

import pytest

from tests.standins.model import Reply, call
from threadhand.session.events import Ended

FAMILY = "👨\u200d👩\u200d👧\u200d👦"


@pytest.mark.only_on("slack")
async def test_a_mention_after_hundreds_of_missed_messages_is_answered(team):
    await team.start()
    await team.turn("first", "One.")
    await team.kill()
    for number in range(229):
        await team.chat.say(team.dana, team.channel, f"chatter {number}")
    thread = await team.ask("and now?")
    team.model.script("Two.")
    await team.start()
    await team.sees(thread, "Two.")
    assert team.prompt.index("the channel's last messages") < team.prompt.index("chatter 228")


async def test_a_request_that_is_deleted_before_the_first_post_is_dropped(team):
    await team.start()
    team.model.script(Reply(calls=[call("run_shell", command="touch made")]))
    team.chat.fail("post" if team.chat.name == "slack" else "thread", "stall")
    sent = await team.chat.say(team.dana, team.channel, "oops, wrong channel", mention=True)
    team.chat.delete(sent)

    async def has_stopped(store):
        events = [entry.event for entry in await store.log.read(team.session(sent.place))]
        return any(isinstance(event, Ended) and event.reason == "stopped" for event in events)

    await team.stored(has_stopped)
    await team.published(sent.place)
    assert team.chat.shown() == []


@pytest.mark.only_on("discord")
async def test_a_thread_is_named_in_any_script_with_no_character_broken(team):
    await team.start()
    words = "می\u200cخواهم" + FAMILY * 30
    thread = await team.turn(words, "Done.")
    name = team.chat.thread_name(thread)
    assert name.endswith(f"{FAMILY}…") and words.startswith(name[:-1])


@pytest.mark.only_on("slack")
async def test_the_model_is_told_when_a_threads_beginning_is_left_out(team):
    thread = (await team.chat.say(team.dana, team.channel, "the very beginning")).place
    for number in range(100):
        await team.chat.say(team.dana, thread, f"chatter {number}")
    await team.start()
    await team.turn("sum up", "Chatter.", place=thread)
    assert "There are earlier ones" in team.prompt and "chatter 0" in team.prompt
    assert "> the very beginning" not in team.prompt
