"""Edits and deletions, and who reads a conversation."""

import pytest

from tests.standins.chat import Place
from threadhand.session.log import Thread
from threadhand.views.blocks import say


@pytest.fixture(params=["channel", "thread", "direct"])
async def place(rig, request):
    if request.param == "thread":
        return (await rig.thread())[1]
    return rig.general if request.param == "channel" else rig.chat.direct(rig.dana)


async def test_each_edit_is_reported_once_and_a_preview_is_no_edit(rig, place):
    sent = await rig.chat.say(rig.dana, place, "the Stater plan")
    first = await rig.heard(sent)
    await rig.chat.unfurl(sent)
    await rig.chat.edit(sent, "the Starter plan", mention=True)
    await rig.chat.unfurl(sent)
    await rig.chat.edit(sent, "last")
    await rig.chat.until(lambda: rig.ear.edits and rig.ear.edits[-1].text == "last")
    edit, last = rig.ear.edits
    assert (edit.thread, edit.id, edit.sent, edit.author) == (first.thread, first.id, first.sent, first.author)
    assert (edit.text, edit.mentions_bot, last.mentions_bot) == ("the Starter plan", True, False)
    assert first.edited == 0 < edit.edited < last.edited
    assert [each.id for each in rig.ear.heard].count(sent.id) == 1


async def test_the_bots_own_edit_is_not_reported(rig):
    thread, shown = await rig.show(say("Working"))
    await rig.platform.edit(thread, shown.id, say("Done"), "shown")
    await rig.hears(Place(thread.channel, thread.id), "thanks")
    assert rig.ear.edits == []


async def test_a_deletion_names_the_thread_that_the_message_had(rig, place):
    sent = await rig.chat.say(rig.dana, place, "hunter2")
    message = await rig.heard(sent)
    rig.chat.delete(sent)
    assert await rig.chat.until(lambda: rig.ear.deletions) == [(message.thread, message.id)]


async def test_a_root_that_has_replies_is_reported_as_deleted(rig):
    sent = await rig.chat.say(rig.dana, rig.general, "hunter2")
    await rig.hears(sent.place, "oops")
    rig.chat.delete(sent)
    assert await rig.chat.until(lambda: rig.ear.deletions) == [((await rig.heard(sent)).thread, sent.id)]
    assert rig.ear.edits == []


async def test_only_members_read_an_ordinary_conversation(rig, place):
    assert await rig.platform.readers(Thread(rig.chat.name, place.channel, place.thread)) == "members"


async def test_a_guests_direct_conversation_is_not_for_members_only(rig):
    place = rig.chat.direct(rig.chat.person("gus", guest=True))
    expected = {"slack": "outsiders", "discord": "guests"}[rig.chat.name]
    assert await rig.platform.readers(Thread(rig.chat.name, place.channel)) == expected


async def test_the_readers_are_unknown_while_the_platform_fails(rig):
    thread = Thread(rig.chat.name, rig.chat.direct(rig.dana).channel)
    rig.chat.fail("any", "500", times=100)
    assert await rig.platform.readers(thread) == "unknown"
    rig.chat.fail("any", "500", times=0)
    assert await rig.platform.readers(thread) == "members"
