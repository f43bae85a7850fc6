import asyncio
import time

import pytest

from tests.adapters.discord.rig import heard, running, thread
from threadhand.chat.platform import Gone, PlatformError, TryLater
from threadhand.views.blocks import Button, Code, Markdown, Message, Ping, line, say
from threadhand_tools.tool import File


@pytest.fixture
async def root(chat, platform, dana, general):
    return await chat.say(dana, general, "go", mention=True)


@pytest.fixture
def here(root):
    return thread(root.place)


def texts(chat):
    return [shown.text for shown in chat.shown()]


async def test_the_first_posts_start_one_thread(chat, platform, root, here):
    await asyncio.gather(*(platform.post(here, say(key), key, title="Long\ntitle " * 30) for key in "ab"))
    assert sorted(shown.text for shown in chat.shown(root.place)) == ["a", "b"]
    assert chat.thread_name(root.place).startswith("Long title Long")


async def test_a_slash_commands_root_gets_its_thread_later(chat, platform, general):
    opened = await platform.open_thread(general.channel, say("dana asked"))
    await platform.post(opened, say("Working"), "k")
    assert [(shown.text, thread(shown.place)) for shown in chat.shown()] == [
        ("dana asked", thread(general)),
        ("Working", opened),
    ]


async def test_opening_a_thread_in_a_forum_makes_a_post(chat, platform):
    opened = await platform.open_thread(chat.forum("support").channel, say("dana asked"))
    assert [thread(shown.place) for shown in chat.shown()] == [opened]


async def test_a_channel_without_the_bot_says_how_to_add_it(chat, platform):
    with pytest.raises(PlatformError, match="Add the bot or its role"):
        await platform.open_thread(chat.channel("closed", bot=False).channel, say("dana asked"))


async def test_only_a_ping_notifies_and_nothing_unfurls(chat, platform, dana, here):
    sam, ops, leads = chat.person("sam"), chat.group("ops", []), chat.group("leads", [])
    noise = f"@everyone @here <@{sam}> <@&{ops}> https://example.com/a"
    blocks = (Markdown(f"{noise} `{noise}`"), Code(noise), line(noise))
    posted = await platform.post(here, Message((*blocks, line(Ping(dana), Ping(leads)))), "k")
    await platform.edit(here, posted, Message((*blocks, line(Ping(sam)))), "k")
    assert [(shown.pinged, shown.unfurls) for shown in chat.shown()] == [({dana, leads}, False)]


async def test_an_edit_removes_the_buttons(chat, platform, here):
    buttons = tuple(Button("Long label " * 9, "same") for _ in range(25))
    posted = await platform.post(here, Message((), buttons), "k")
    assert len(chat.shown()[0].buttons) == 25
    await platform.edit(here, posted, say("Approved"), "k")
    assert [(shown.text, shown.buttons) for shown in chat.shown()] == [("Approved", [])]


async def test_a_post_whose_answer_was_lost_stands_once(chat, platform, here):
    chat.fail("post", "lose_reply")
    with pytest.raises(TryLater):
        await platform.post(here, say("Answer"), "answer")
    assert await platform.post(here, say("Answer"), "answer") == chat.shown()[0].id
    assert texts(chat) == ["Answer"]


async def test_posts_and_uploads_are_found_after_the_nonce_has_lapsed(chat, platform, here):
    chat.rest.nonce_seconds, since = 0, time.time()
    assert await platform.find(here, "status", since) is None
    posted = await platform.post(here, say("one"), "status")
    await platform.edit(here, posted, say("two"), "status")
    uploaded = await platform.upload(here, File("a.txt", "text/plain", b"data"), "file")
    assert [await platform.find(here, key, since) for key in ("status", "file", "other")] == [posted, uploaded, None]
    assert chat.shown()[1].files == {"a.txt": b"data"}


async def test_an_archived_thread_is_reopened_and_a_locked_one_explained(chat, platform, root, here):
    posted = await platform.post(here, say("Card"), "card")
    chat.archive(root.place)
    await platform.edit(here, posted, say("Approved"), "card")
    chat.archive(root.place)
    await platform.post(here, say("Answer"), "answer")
    assert texts(chat) == ["Approved", "Answer"]
    chat.archive(root.place, locked=True)
    with pytest.raises(PlatformError, match="Unlock the thread"):
        await platform.post(here, say("More"), "more")


async def test_editing_a_deleted_message_is_gone(chat, platform, here):
    posted = await platform.post(here, say("Status"), "k")
    chat.delete(chat.shown()[0])
    with pytest.raises(Gone):
        await platform.edit(here, posted, say("Later"), "k")


@pytest.mark.parametrize("operation", ["thread", "post"])
async def test_a_long_rate_limit_is_handed_back(chat, platform, general, here, operation):
    chat.fail(operation, "429", seconds=300)
    with pytest.raises(TryLater) as delay:
        await platform.post(here, say("Kept"), "kept")
    assert delay.value.seconds == 300
    await platform.post(thread(general), say("Elsewhere"), "elsewhere")
    await platform.post(here, say("Kept"), "kept")
    assert texts(chat) == ["Elsewhere", "Kept"]


async def test_a_short_rate_limit_is_sat_out(chat, platform, here):
    chat.fail("post", "429", seconds=0.1)
    await platform.post(here, say("Soon"), "k")
    assert texts(chat) == ["Soon"]


@pytest.mark.parametrize(("how", "error"), [("500", TryLater), ("drop", TryLater), ("forbidden", PlatformError)])
async def test_faults_spoil_nothing_later(chat, platform, here, how, error):
    chat.fail("post", how)
    with pytest.raises(error):
        await platform.post(here, say("Answer"), "k")
    await platform.post(here, say("Answer"), "k")
    assert texts(chat) == ["Answer"]


async def test_many_threads_at_once_stay_under_the_global_limit(chat, platform, dana, general):
    roots = [await chat.say(dana, general, "go") for _ in range(40)]
    await asyncio.gather(*(platform.post(thread(root.place), say("Working"), root.id) for root in roots))
    assert (len(chat.shown()), chat.refusals) == (40, [])


async def test_failed_requests_give_their_slots_back(chat, platform, general):
    chat.fail("post", "drop", times=60)
    for _ in range(60):
        with pytest.raises(TryLater):
            await platform.post(thread(general), say("Answer"), "k")
    await platform.post(thread(general), say("Answer"), "k")
    assert texts(chat) == ["Answer"]


async def test_whispers_notify_nobody_and_secrets_go_by_direct_message(chat, platform, listener, dana, general, root):
    message = await heard(chat, listener, root)
    await platform.whisper(message, say("Ask an admin"))
    await platform.whisper(message, say("Your threads"), confidential=True)
    assert [(each.text, each.place, each.pinged) for each in chat.whispers(dana)] == [
        ("Ask an admin", general, set()),
        ("Your threads", chat.direct(dana), set()),
    ]
    chat.rest.closed_to_direct.add(dana)
    await platform.whisper(message, say("Your threads"), confidential=True)
    (excuse,) = [each for each in chat.whispers(dana) if "Allow direct messages" in each.text]
    assert (excuse.place, "Your threads" in excuse.text) == (general, False)
    assert (chat.shown(), chat.thread_name(root.place)) == ([], None)


async def test_a_ping_of_a_slack_id_is_text_and_spares_the_others(chat, platform, dana, here):
    card = say(Ping("U012AB3CD"), " ", Ping("S012AB3CD"), " ", Ping(dana))
    await platform.edit(here, await platform.post(here, card, "k"), card, "k")
    (shown,) = chat.shown()
    assert (shown.text.startswith("U012AB3CD S012AB3CD "), shown.pinged, chat.refusals) == (True, {dana}, [])


@pytest.mark.parametrize(
    ("tags", "chosen"),
    [
        ({"Pinned": True, "Bug": False}, "Bug"),
        ({"Bug": False, "Threadhand": False}, "Threadhand"),
        ({"Pinned": True}, ""),
    ],
)
async def test_a_forum_that_requires_a_tag_gets_one(chat, listener, tags, chosen):
    forum = chat.forum("help", required_tags=tags).channel
    async with running(chat, listener) as platform:
        if not chosen:
            with pytest.raises(PlatformError, match="not for moderators only"):
                await platform.open_thread(forum, say("Nightly"))
            return
        post = await platform.open_thread(forum, say("Nightly"))
    names = {tag["id"]: tag["name"] for tag in chat.world.channels[forum]["available_tags"]}
    assert [names[id] for id in chat.world.channels[post.id]["applied_tags"]] == [chosen]
