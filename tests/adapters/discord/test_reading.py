"""Discord's own kinds of channels, permissions and payloads."""

import pytest

from tests.adapters.discord.rig import Recorder, heard, running, thread
from tests.standins.chat import Place
from tests.standins.discord import DiscordStandIn
from tests.standins.discord.world import READ_HISTORY, ROLE_OVERWRITE, TEXT, VIEW
from threadhand.chat.platform import Member, PlatformError
from threadhand.session.events import Person

OPTIONAL = ("components", "embeds", "attachments", "mentions", "mention_roles", "flags", "edited_timestamp")


def viewer(person):
    return Member(Person(person, ""), at_home=True)


async def test_no_optional_field_is_needed_live_in_a_reply_in_a_forward_or_in_the_history(
    chat, platform, listener, dana, general
):
    bare = await chat.say(dana, general, "bare", without=OPTIONAL)
    reply = await chat.say(dana, general, "why?", reply_to=bare, without=["components"])
    snapshot = {"type": 0, "content": "passed on", "timestamp": "2026-01-01T00:00:00+00:00"}
    forward = await chat.say(dana, general, "", message_snapshots=[{"message": snapshot}])
    texts = ["bare", "why?\nIn reply to dana:\n> bare", "Forwarded:\n> passed on"]
    assert [(await heard(chat, listener, sent)).text for sent in (bare, reply, forward)] == texts
    assert [each.text for each in await platform.history(thread(general), limit=9)] == texts


async def test_a_payload_that_cannot_be_parsed_costs_only_itself(chat, platform, listener, dana, general, caplog):
    await chat.say(dana, general, "odd", sticker_items=[{}])
    await heard(chat, listener, await chat.say(dana, general, "next"))
    assert [each.text for each in await platform.history(thread(general), limit=9)] == ["next"]
    assert (chat.gateway.identifies, chat.gateway.resumes) == (1, 0)
    assert "could not be parsed" in caplog.text and "cannot be reached" not in caplog.text


async def test_what_a_message_carries_or_quotes_comes_along(chat, platform, listener, dana, general):
    answers = [{"answer_id": id, "poll_media": {"text": text}} for id, text in enumerate(("Yes", "No"), 1)]
    poll = {"question": {"text": "Ship?"}, "answers": answers, "expiry": "2030-01-01T00:00:00+00:00"}
    poll |= {"allow_multiselect": False, "layout_type": 1}
    sticker = {"id": "1", "name": "wave", "format_type": 1}
    first = await chat.say(dana, general, "", files={"a.csv": b"a,b"}, poll=poll, sticker_items=[sticker])
    aside = await heard(chat, listener, await chat.say(dana, general, "nice", reply_to=first))
    asked = await heard(chat, listener, await chat.say(dana, general, "sum it", mention=True, reply_to=first))
    assert asked.text.splitlines()[2:] == ["> [Sticker: wave]", "> Poll: Ship?", "> - Yes", "> - No", "> [File: a.csv]"]
    assert (aside.attachments, await platform.download(asked.attachments[0], 9)) == ((), b"a,b")


async def test_a_private_thread_stays_private_even_once_it_is_deleted(chat, platform, dana, general):
    sam, place = chat.person("sam"), chat.private_thread(general, [dana])
    link = chat.link(await chat.say(dana, place, "psst"))
    info = await platform.channel_info(thread(place))
    assert (info.kind, info.private_thread) == ("private", True)
    assert (await platform.locate(link, viewer(dana), thread(general))).thread == thread(place)
    assert await platform.locate(link, viewer(sam), thread(general)) is None

    chat.delete_thread(place)
    await chat.until(lambda: platform._client.get_channel(int(place.thread)) is None)
    assert await platform.channel_info(thread(place)) is None
    assert not await platform.can_see(thread(place), viewer(sam))


async def test_a_link_cannot_give_another_conversations_id_for_a_message(chat, platform, dana, general):
    sam, hr = chat.person("sam"), chat.channel("hr", members=[dana])
    hidden = (hr.channel, chat.private_thread(hr, [dana]).thread, chat.direct(dana).channel)
    for own in (general, chat.direct(sam)):
        links = [f"https://discord.com/channels/@me/{own.channel}/{id}" for id in hidden]
        assert [await platform.locate(link, viewer(sam), thread(own)) for link in links] == [None] * 3

    await chat.say(dana, hr, "salaries")
    mismatched = thread(Place(general.channel, hr.channel))
    assert not await platform.can_see(mismatched, viewer(sam))
    assert (await platform.read(mismatched, limit=9)).messages == ()


async def test_a_channel_that_shuts_a_role_out_is_not_public(chat, platform, listener, dana, general):
    sam = chat.person("sam")
    channel = chat.world.channels[general.channel]
    overwrite = {"id": chat.group("interns", [sam]), "type": ROLE_OVERWRITE, "allow": "0", "deny": str(VIEW)}
    channel["permission_overwrites"].append(overwrite)
    chat.gateway.dispatch("CHANNEL_UPDATE", channel)
    await heard(chat, listener, await chat.say(dana, general, "by now the change has arrived"))
    assert (await platform.channel_info(thread(general))).kind == "private"
    assert [await platform.can_see(thread(general), viewer(person)) for person in (dana, sam)] == [True, False]


async def test_a_name_that_two_channels_have_comes_with_a_link(chat, platform, listener, dana, general):
    twin = chat.world.add_channel(TEXT, name="general")
    chat.gateway.dispatch("CHANNEL_CREATE", twin)
    text = (await heard(chat, listener, await chat.say(dana, general, f"<#{twin['id']}>"))).text
    assert (await platform.locate(text, viewer(dana), thread(general))).thread == thread(Place(twin["id"]))
    with pytest.raises(PlatformError, match=f"Give the id of one: .*{twin['id']}"):
        await platform.locate("#general", viewer(dana), thread(general))


async def test_a_forum_is_read_as_its_posts_open_and_archived(chat, platform, dana):
    forum = chat.forum("help")
    posts = [await chat.say(dana, forum, text, title=text.title()) for text in ("one", "two", "three")]
    await chat.say(dana, posts[1].place, "a reply")
    chat.archive(posts[1].place)
    page = await platform.read(thread(forum), limit=9)
    assert [(each.thread, each.replies) for each in page.messages] == [
        (thread(post.place), replies) for post, replies in zip(posts, (0, 1, 0), strict=True)
    ]
    assert page.messages[1].text == "two\nTitle of the post: Two"


async def test_a_history_that_discord_hides_is_not_taken_for_an_empty_one():
    async with DiscordStandIn(message_content=False) as chat:
        general, unread = chat.channel("general"), chat.channel("unread", denied=READ_HISTORY)
        await chat.say(chat.person("dana"), general, "hello")
        async with running(chat, Recorder()) as platform:
            assert "Message Content Intent" in (await platform.read(thread(general), limit=9)).withheld
            with pytest.raises(PlatformError, match="Read Message History"):
                await platform.read(thread(unread), limit=9)
