"""What the rest of the product may assume of reading any chat platform, and of using one without its events."""

import time

import pytest

from tests.api.pager import DANA, THREAD, Pager, message
from tests.standins.chat import Place
from threadhand.adapters.configured import platforms_without_events
from threadhand.chat.platform import Location, Member, TryLater, platform_of
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings
from threadhand.views.blocks import Field, Form, Markdown, Message, Ping, say
from threadhand_tools.tool import File

HOUR = 3_600


def thread_at(rig, place):
    return Thread(rig.chat.name, place.channel, place.thread)


async def member(rig, person, platform=None):
    return await (platform or rig.platform).member(Person(person, ""), thread_at(rig, rig.general))


async def test_a_channel_is_found_by_id_name_or_mention_and_a_message_by_its_link(rig):
    chat, here, dana = rig.chat, thread_at(rig, rig.general), await member(rig, rig.dana)
    incidents = chat.channel("incidents")
    root = await chat.say(rig.dana, incidents, "the disk is full")
    reply = await chat.say(rig.dana, root.place, "cleaned up")
    asked = await chat.say(rig.dana, rig.general, f"<#{incidents.channel}> {chat.link(reply)}")
    heard = await rig.heard(asked)
    name, link = heard.text.split()

    assert name == "#incidents"
    for where in (name, " Incidents ", incidents.channel, f"<#{incidents.channel}>"):
        assert await rig.platform.locate(where, dana, here) == Location(thread_at(rig, incidents))
    assert await rig.platform.locate(link, dana, here) == Location(thread_at(rig, root.place), reply.id)
    assert await rig.platform.locate(chat.link(root), dana, here) == Location(thread_at(rig, root.place), root.id)
    for where in ("#nowhere", "", link.replace(".com/", ".com.example.org/"), "9" * 19, "C0NOTHERE1"):
        assert await rig.platform.locate(where, dana, here) is None
    assert rig.platform.message_link(heard.thread, heard.id) == heard.link == chat.link(asked)
    assert rig.platform.message_link(thread_at(rig, reply.place), reply.id) == link
    assert await rig.platform.channel_name(incidents.channel) == "incidents"
    assert await rig.platform.channel_name("elsewhere") == ""
    assert await rig.platform.channel_info(Thread(chat.name, "elsewhere")) is None


async def test_only_those_who_can_see_a_conversation_find_it(rig):
    chat, here = rig.chat, thread_at(rig, rig.general)
    sam, guest = chat.person("sam"), chat.person("gil", guest=True)
    secret, direct = chat.channel("secret", members=[rig.dana]), chat.direct(rig.dana)
    closed = chat.channel("closed", members=[rig.dana], bot=False)

    for place, kind, readers in [
        (rig.general, "public", [rig.dana, sam]),
        (secret, "private", [rig.dana]),
        (direct, "direct", [rig.dana]),
        (closed, None, []),
    ]:
        info = await rig.platform.channel_info(thread_at(rig, place))
        assert (info and info.kind) == kind
        for person in (rig.dana, sam, guest):
            found = await rig.platform.locate(place.channel, await member(rig, person), here)
            assert bool(found) == (person in readers), (kind, person)
    assert await rig.platform.locate("secret", await member(rig, sam), here) is None
    listed = await rig.platform.channels()
    assert {each.name: each.kind for each in listed.values()} == {"general": "public", "secret": "private"}

    chat.channel("general", members=[rig.dana])
    await rig.hears(secret, "by now the change has arrived")
    assert (await rig.platform.channel_info(here)).kind == "private"
    assert not await rig.platform.can_see(here, await member(rig, sam))


async def test_a_span_of_time_is_read_in_pages_with_nothing_lost_or_repeated(rig):
    chat, start = rig.chat, int(time.time()) - 48 * HOUR
    sent = [chat.earlier(rig.dana, rig.general, f"hour {hour}", at=start + hour * HOUR) for hour in range(10)]
    for minute in (1, 2, 3):
        chat.earlier(rig.dana, sent[4].place, f"reply {minute}", at=start + 4 * HOUR + 60 * minute)

    pages, until = [], start + 8 * HOUR
    while until:
        page = await rig.platform.read(thread_at(rig, rig.general), since=start + 2 * HOUR, until=until, limit=3)
        pages.append(page.messages)
        until = page.older
    assert [[each.text[-1] for each in page] for page in pages] == [["5", "6", "7"], ["2", "3", "4"]]
    root = pages[1][2]
    assert [each.replies for each in pages[1]] == [0, 0, 3]
    assert (root.link, root.author.person.name, root.sent) == (chat.link(sent[4]), "dana", start + 4 * HOUR)

    newer = await rig.platform.read(root.thread, limit=2)
    older = await rig.platform.read(root.thread, until=newer.older, limit=2)
    assert [each.text for each in older.messages + newer.messages] == ["hour 4", "reply 1", "reply 2", "reply 3"]
    assert (older.older, older.withheld) == (0, "")


async def test_a_page_has_the_bots_own_words_and_says_which_app_posted(rig):
    thread, place = await rig.thread()
    await rig.platform.post(thread, Message((Markdown("It is **full**."),)), "answer")
    alert = await rig.heard(await rig.chat.app_says(place, "Disk at 99%", name="Pager"))
    page = await rig.platform.read(thread, limit=9)
    assert [each.text for each in page.messages] == ["start", "Working", "It is **full**.", "Disk at 99%"]
    assert [each.author.is_app for each in page.messages] == [False, True, True, True]
    assert alert.app.name == "Pager" and rig.chat.app_id("Pager") in alert.app.ids
    assert page.messages[0].app is None


async def test_a_reaction_is_made_where_it_is_permitted_and_is_never_an_error(rig):
    _, place = await rig.thread()
    sent = [await rig.chat.say(rig.dana, at, "hello") for at in (rig.general, place, rig.chat.direct(rig.dana))]
    for each in (*sent, sent[0]):
        await rig.platform.react(await rig.heard(each))
        assert rig.chat.reactions(each) == ["👀"]

    late = await rig.chat.say(rig.dana, rig.general, "again")
    heard = await rig.heard(late)
    rig.chat.fail("any", "500")
    await rig.platform.react(heard)
    rig.chat.as_released()
    await rig.platform.react(heard)
    assert rig.chat.reactions(late) == []


async def test_any_message_can_be_handed_to_the_bot(rig):
    sam = rig.chat.person("sam")
    alert = await rig.chat.app_says(rig.general, "Disk at 99%")
    reply = await rig.chat.say(rig.dana, alert.place, "see this", files={"df.txt": b"99%"})
    rig.ear.response = say("On it.")
    assert (await rig.chat.hand_over(sam, alert)).text == "On it."
    rig.ear.response = Form("Ask", "ask:1", (Field("task", "Task"),))
    form = (await rig.chat.hand_over(sam, reply)).form
    rig.ear.response = None
    await rig.chat.submit(sam, form, {"Task": "explain"})

    (by, first), (_, second), submitted = rig.ear.acts
    assert (by, first.text, first.thread, first.top_level) == (sam, "Disk at 99%", thread_at(rig, alert.place), True)
    assert (second.author.person.name, second.thread, second.link) == ("dana", first.thread, rig.chat.link(reply))
    assert await rig.platform.download(second.attachments[0], 9) == b"99%"
    assert submitted == (sam, first.thread, "ask:1", {"task": "explain"})

    elsewhere = await rig.chat.say(sam, rig.chat.channel("closed", members=[sam], bot=False), "psst")
    assert "forward the message" in (await rig.chat.hand_over(sam, elsewhere)).text
    assert len(rig.ear.acts) == 3


async def test_a_thread_that_the_bot_opened_is_found_again_by_its_key(rig):
    places = [rig.general, rig.chat.direct(rig.dana)] + ([rig.chat.forum("help")] if rig.chat.name == "discord" else [])
    await rig.hears(rig.general, "by now the channels have arrived")
    for place in places:
        thread = await rig.platform.open_thread(place.channel, say("Nightly"), key="run")
        assert await rig.platform.find_thread(place.channel, "run", time.time()) == thread
        assert await rig.platform.find_thread(place.channel, "another run", time.time()) is None


async def test_ids_have_names_and_everybody_means_the_full_members(rig):
    platform, here = rig.platform, thread_at(rig, rig.general)
    ops, guest = rig.chat.group("ops", []), rig.chat.person("gil", guest=True)
    everybody = await platform.everybody(here)
    assert await platform.groups(await member(rig, rig.dana), here, [everybody, ops]) == {everybody}
    assert await platform.groups(await member(rig, guest), here, [everybody]) == set()
    ids = [rig.dana, ops, everybody, "pager:sam"]
    assert [await platform.name_of(id) for id in ids] == ["dana", "ops", "everybody", "pager:sam"]
    assert list(map(platform.is_own_id, ids)) == [True, True, True, False]

    assert await platform.direct_thread(ops) is None
    assert await platform.direct_thread(rig.dana) == thread_at(rig, rig.chat.direct(rig.dana))
    rig.chat.as_released()
    assert await platform.direct_thread(rig.dana) == thread_at(rig, rig.chat.direct(rig.dana))


async def test_without_events_every_call_works_and_no_connection_is_opened(rig, tmp_path):
    chat, ops = rig.chat, rig.chat.group("ops", [rig.dana])
    await rig.stop()
    environ = {name: value for name, value in chat.env.items() if name != "SLACK_APP_TOKEN"}
    chat.fail("any", "500")
    async with platforms_without_events(load_settings(environ=environ | {"THREADHAND_HOME": str(tmp_path)})) as found:
        platform = found[chat.name]
        with pytest.raises(TryLater):
            await member(rig, rig.dana, platform)
        dana = await member(rig, rig.dana, platform)
        assert dana == Member(Person(rig.dana, "dana"), at_home=True)
        here = (await platform.locate("general", dana, THREAD)).thread
        assert await platform.groups(dana, here, [ops]) == {ops}
        assert (await platform.channel_info(here)).kind == "public"

        thread = await platform.open_thread(here.channel, say("Test"))
        posted = await platform.post(thread, say(Ping(ops), " look"), "post")
        await platform.edit(thread, posted, say("Looked"), "post")
        uploaded = await platform.upload(thread, File("a.txt", "text/plain", b"a"), "file")
        assert [await platform.find(thread, key, 0) for key in ("post", "file")] == [posted, uploaded]
        assert [each.text for each in (await platform.read(thread, limit=9)).messages] == ["Test", "Looked", ""]
        shown = chat.shown(Place(thread.channel, thread.id))[0]
        assert (shown.pinged, platform.message_link(thread, posted)) == ({ops}, chat.link(shown))
        assert not (chat.connected or platform.is_connected)


async def test_a_platform_inherits_the_optional_methods():
    pager = platform_of(Pager())
    assert await pager.channels() == {}
    async with pager.without_events():
        await pager.react(message("hello"))
        assert await pager.can_see(THREAD, DANA)
        assert await pager.locate("ops", DANA, THREAD) is None
        assert (await pager.time_zone(DANA.person), await pager.channel_name("ops")) == ("", "")
        assert (pager.message_link(THREAD, "1"), await pager.post(THREAD, say("hi"), "key")) == ("", "key")
    assert await pager.open_thread("ops", say("Nightly"), key="run") == THREAD
    assert platform_of(None) is None
