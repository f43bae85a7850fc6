import pytest

from tests.adapters.discord.rig import heard, running, thread
from tests.standins.discord import DiscordStandIn
from tests.standins.discord.world import START_THREADS, VOICE
from threadhand.chat.platform import PlatformError
from threadhand.views.blocks import say


@pytest.fixture
def hear(chat, platform, listener):
    async def said(*arguments, **options):
        return await heard(chat, listener, await chat.say(*arguments, **options))

    return said


async def test_a_mention_roots_a_thread_that_does_not_exist_yet(chat, hear, dana, general):
    message = await hear(dana, general, "count the files", mention=True)
    assert (message.text, message.mentions_bot, message.top_level) == ("count the files", True, True)
    assert (message.thread.channel, message.thread.id) == (general.channel, message.id)
    assert (message.author.person.name, message.author.at_home) == ("dana", True)
    assert chat.traffic.calls["thread"] == 0


async def test_the_bots_role_counts_as_a_mention(chat, hear, dana, general):
    message = await hear(dana, general, f"<@&{chat.world.bot_role}> hello")
    assert (message.text, message.mentions_bot, message.mentioned) == ("hello", True, ())


async def test_everyone_is_no_mention_of_the_bot(hear, dana, general):
    assert not (await hear(dana, general, "@everyone lunch", mention_everyone=True)).mentions_bot


async def test_markup_arrives_as_plain_text(chat, hear, dana, general):
    sam, ops = chat.person("sam"), chat.group("ops", [])
    text = f"<@{sam}> <@&{ops}> <#{general.channel}> <:ship:1> <t:0:R> <https://example.com/a> </run:2>"
    message = await hear(dana, general, text)
    assert message.text == "@sam @ops #general :ship: 1970-01-01 00:00 UTC https://example.com/a /run"
    assert (message.opens_with_other_mention, message.mentions_bot, message.mentioned) == (True, False, (sam, ops))


async def test_a_reply_addresses_whoever_it_answers(chat, platform, hear, dana, general):
    place = (await chat.say(dana, general, "go", mention=True)).place
    await platform.post(thread(place), say("Done"), "answer")
    theirs = await chat.say(chat.person("sam"), place, "it broke")
    to_bot = await hear(dana, place, "again", reply_to=chat.shown()[0])
    to_sam = await hear(dana, place, "how?", reply_to=theirs)
    assert (to_bot.text, to_bot.mentions_bot, to_bot.top_level) == ("again", True, False)
    assert (to_sam.text, to_sam.opens_with_other_mention) == ("how?\nIn reply to sam:\n> it broke", True)


async def test_a_reply_to_the_bot_that_opens_with_somebody_else_is_for_them(chat, platform, hear, dana, general):
    place, sam = (await chat.say(dana, general, "go", mention=True)).place, chat.person("sam")
    await platform.post(thread(place), say("Approval needed"), "card")
    texts = (f"<@{sam}> is this yours?", f"<@{sam}> and <@{chat.bot_id}>, look", f"ask <@{sam}>")
    replies = [await hear(dana, place, text, reply_to=chat.shown()[0]) for text in texts]
    assert [reply.mentions_bot for reply in replies] == [False, True, True]


@pytest.mark.parametrize("gap", [" ", ": ", ", ", "\n"])
async def test_a_command_may_follow_the_mention_after_punctuation(chat, hear, dana, general, gap):
    assert (await hear(dana, general, f"<@{chat.bot_id}>{gap}!stop")).text == "!stop"


async def test_a_reply_to_the_bot_outside_a_thread_quotes_it(chat, platform, hear, dana, general):
    await platform.post(thread(general), say("dana asked: why is the build red?"), "root")
    reply = await hear(dana, general, "same for main", reply_to=chat.shown()[0])
    assert reply.text == "same for main\nIn reply to threadhand:\n> dana asked: why is the build red?"


async def test_its_own_messages_edits_and_system_messages_are_not_heard(chat, platform, listener, hear, dana, general):
    place = (await chat.say(dana, general, "go", mention=True)).place
    posted = await platform.post(thread(place), say("one"), "k")
    await platform.edit(thread(place), posted, say("two"), "k")
    await chat.say(dana, general, "a thread's name", type=18)
    await hear(dana, place, "last")
    assert [message.text for message in listener.heard] == ["go", "last"]


async def test_other_apps_embeds_components_and_forwards_are_read(chat, hear, dana, general):
    embed = {"type": "rich", "title": "Build 7", "fields": [{"name": "State", "value": "failed"}]}
    preview = {"type": "link", "title": "Somebody's page"}
    box = {"type": 17, "components": [{"type": 10, "content": "See the log"}]}
    alert = await hear(chat.world.other_app, general, "", embeds=[embed, preview], components=[box])
    assert (alert.text, alert.author.is_app) == ("Build 7\nState: failed\nSee the log", True)
    original = chat.world.new_message({"id": "1"}, dana, "disk full\non db1")
    reference = {"type": 1, "channel_id": "1", "message_id": original["id"]}
    forward = await hear(dana, general, "", message_reference=reference, message_snapshots=[{"message": original}])
    assert forward.text.startswith("Forwarded from https://discord.com/channels/")
    assert forward.text.endswith(":\n> disk full\n> on db1")


async def test_a_forum_post_is_a_thread(chat, platform, listener, dana):
    sent = await chat.say(dana, chat.forum("support"), "it fails", mention=True, title="Login")
    message = await heard(chat, listener, sent)
    assert (message.text, message.top_level) == ("it fails\nTitle of the post: Login", True)
    await platform.post(message.thread, say("Looking"), "k")
    await platform.whisper(message, say("Psst"))
    assert [shown.place for shown in chat.shown() + chat.whispers(dana)] == [sent.place] * 2
    assert [each.id for each in await platform.history(message.thread, limit=5)] == [sent.id]


@pytest.mark.parametrize("options", [{"denied": START_THREADS}, {"kind": VOICE}])
async def test_where_no_thread_can_start_the_channel_is_the_conversation(chat, platform, hear, dana, options):
    place = chat.channel("plain", **options)
    assert (await hear(dana, place, "hi", mention=True)).thread == thread(place)
    assert await platform.open_thread(place.channel, say("dana asked")) == thread(place)


async def test_who_is_at_home_in_a_direct_message(chat, hear, dana):
    people = [dana, chat.person("guest", guest=True), chat.person("stranger", member=False)]
    messages = [await hear(person, chat.direct(person), "hi") for person in people]
    assert [(each.author.at_home, each.author.guest) for each in messages] == [
        (True, False),
        (False, True),
        (False, False),
    ]
    assert (messages[0].direct, messages[0].thread) == (True, thread(chat.direct(dana)))


async def test_a_server_outside_guilds_is_not_home(chat, listener, dana, general):
    chat.env["THREADHAND_GUILDS"] = "1"
    async with running(chat, listener):
        assert not (await heard(chat, listener, await chat.say(dana, general, "hi"))).author.at_home


async def test_a_failed_look_up_neither_loses_nor_reorders_messages(chat, platform, listener, hear, dana):
    chat.fail("look_up", "500")
    await chat.say(dana, chat.direct(dana), "first")
    await hear(dana, chat.direct(dana), "second")
    assert [message.text for message in listener.heard] == ["first", "second"]


async def test_without_the_intent_plain_messages_are_withheld(listener):
    async with DiscordStandIn(message_content=False) as chat, running(chat, listener) as platform:
        dana = chat.person("dana")
        root = await chat.say(dana, chat.channel("general"), "go", mention=True)
        sent = [root, await chat.say(dana, root.place, "and then"), await chat.say(dana, chat.direct(dana), "hi")]
        messages = [await heard(chat, listener, each) for each in sent]
        assert [(each.text, bool(each.withheld)) for each in messages] == [("go", False), ("", True), ("hi", False)]
        assert "Message Content Intent" in messages[1].withheld
        assert await platform.history(thread(root.place), limit=9) == messages[:2]
        assert chat.refusals == []


async def test_history_pages_and_begins_with_the_root(chat, platform, dana, general):
    root = await chat.say(dana, general, "root")
    sent = [await chat.say(dana, root.place, str(number)) for number in range(130)]
    await platform.post(thread(root.place), say("mine"), "k")
    chat.archive(root.place)

    async def texts(**bounds):
        return [message.text for message in await platform.history(thread(root.place), **bounds)]

    assert await texts(limit=200) == ["root", *map(str, range(130))]
    assert await texts(limit=2) == ["128", "129"]
    assert await texts(limit=9, before=sent[2].id) == ["root", "0", "1"]
    assert await texts(limit=9, before=root.id) == []


async def test_attachments_are_downloaded_without_the_token(chat, platform, hear, dana, general):
    (attachment,) = (await hear(dana, general, "", files={"shot.png": b"12345"})).attachments
    assert (attachment.name, attachment.size, attachment.media_type) == ("shot.png", 5, "image/png")
    with pytest.raises(PlatformError, match="larger than the limit"):
        await platform.download(attachment, 4)
    assert await platform.download(attachment, 5) == b"12345"
    assert ["Authorization" in headers for headers in chat.rest.download_headers] == [False]
    chat.rest.downloads.clear()
    with pytest.raises(PlatformError, match="Attach it again"):
        await platform.download(attachment, 5)


async def test_roles_and_links_follow_changes_at_once(chat, platform, hear, dana):
    sam, ops = chat.person("sam"), chat.group("ops", [dana])
    secret = chat.channel("secret", members=[dana, sam])
    inner = chat.private_thread(secret, [dana])
    message, other = await hear(dana, secret, "hi"), (await hear(sam, secret, "hi")).author
    assert await platform.groups(message.author, message.thread, [ops, "S0SLACK", "*"]) == {ops}
    assert (await platform.link(message.thread, other)).endswith(f"/{secret.channel}/{message.id}")
    assert (await platform.link(thread(inner), message.author)).endswith(f"/{inner.thread}")
    assert await platform.link(thread(inner), other) is None
    assert await platform.link(thread(chat.direct(dana)), other) is None
    chat.group("ops", [])
    chat.channel("secret", members=[dana])
    assert await platform.groups(message.author, message.thread, [ops]) == set()
    assert await platform.link(message.thread, other) is None
