"""What the rest of the product may assume of any chat platform."""

import time
from contextlib import suppress

import pytest

from tests.adapters.rig import CARD
from threadhand.chat.platform import Gone, Member, PlatformError, TryLater
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Code, Link, Markdown, Message, Mono, Ping, line, say
from threadhand.views.splitting import split_markdown
from threadhand_tools.tool import File

HOSTILE = "@everyone @here <!channel> <!here|here> <@{0}> <@&{1}> <!subteam^{1}> https://example.com/a [x](https://example.org)"


async def test_a_mention_is_heard_once_and_roots_a_thread(rig):
    for text in ("is a < b && c?", "and again"):
        heard = await rig.hears(rig.general, text, mention=True)
        assert (heard.text, heard.top_level, heard.direct, heard.mentions_bot) == (text, True, False, True)
        assert heard.thread == Thread(rig.chat.name, rig.general.channel, heard.id)
    assert (heard.author.person.id, heard.author.person.name) == (rig.dana, "dana")
    assert not heard.author.is_app and not heard.author.guest
    assert abs(heard.sent - time.time()) < 60
    await rig.hears(rig.general, "last")
    assert [each.text for each in rig.ear.heard] == ["is a < b && c?", "and again", "last"]


async def test_a_reply_names_its_thread_and_the_people_in_it(rig):
    thread, place = await rig.thread()
    sam = rig.chat.person("sam")
    heard = await rig.hears(place, f"<@{sam}> is this yours?")
    assert (heard.thread, heard.text, heard.mentioned) == (thread, "@sam is this yours?", (sam,))
    assert heard.opens_with_other_mention and not heard.mentions_bot and not heard.top_level


async def test_a_direct_conversation_is_one_thread_without_an_id(rig):
    place = rig.chat.direct(rig.dana)
    heard = await rig.hears(place, "hello")
    assert heard.direct and heard.thread == Thread(rig.chat.name, place.channel, "")
    id = await rig.platform.post(heard.thread, say("hi"), "answer")
    assert [shown.text for shown in rig.chat.shown(place)] == ["hi"]
    assert await rig.platform.find(heard.thread, "answer", heard.sent) == id
    assert await rig.platform.open_thread(place.channel, say("root")) == heard.thread


async def test_another_app_is_heard_as_an_app_and_the_bot_not_at_all(rig):
    thread, place = await rig.thread()
    id = await rig.platform.post(thread, say("mine"), "k")
    await rig.platform.edit(thread, id, say("mine, edited"), "k")
    await rig.chat.app_says(place, "build 7 failed")
    await rig.hears(place, "last")
    assert [(each.text, each.author.is_app) for each in rig.ear.heard[1:]] == [
        ("build 7 failed", True),
        ("last", False),
    ]


async def test_a_stranger_is_not_at_home(rig):
    visitor = rig.chat.person("visitor", guest=True)
    assert not (await rig.hears(rig.chat.direct(visitor), "hello", by=visitor)).author.at_home


async def test_own_text_stays_text(rig):
    thread, place = await rig.thread()
    odd = "*a* _b_ <c> &amp; ~d~ # e"
    message = Message((line(odd, " ", Bold("b*ld"), " ", Mono("x<y")), line("second"), Code("if a < b && c:\n  *p")))
    id = await rig.platform.post(thread, message, "k")
    await rig.platform.edit(thread, id, message, "k")
    assert {text for _, text in rig.chat.shown(place)[-1].versions} == {f"{odd} b*ld x<y\nsecond\nif a < b && c:\n  *p"}


@pytest.mark.parametrize("block", [Markdown, Code, line, lambda text: line(Mono(text))])
async def test_nothing_written_pings_or_unfurls_on_send_or_on_edit(rig, block):
    thread, place = await rig.thread()
    message = Message((block(HOSTILE.format(rig.dana, rig.chat.group("ops", [rig.dana]))),))
    await rig.platform.post(thread, message, "sent")
    await rig.platform.edit(thread, await rig.platform.post(thread, say("…"), "edited"), message, "edited")
    for shown in rig.chat.shown(place)[-2:]:
        assert "example.com" in shown.text
        assert (shown.pinged, shown.unfurls) == (set(), False)


async def test_a_ping_notifies_only_when_first_posted(rig):
    thread, place = await rig.thread()
    ops, sam = rig.chat.group("ops", [rig.dana]), rig.chat.person("sam")
    message = say(Ping(rig.dana), " ", Ping(ops), " ", Link("https://example.com", "look"))
    id = await rig.platform.post(thread, message, "k")
    await rig.platform.edit(thread, id, say(Ping(sam), " approved"), "k")
    shown = rig.chat.shown(place)[-1]
    assert {rig.dana} <= shown.pinged <= {rig.dana, ops} and not shown.unfurls
    assert shown.text == "@sam approved"


@pytest.mark.parametrize(
    "text",
    [
        "word " * 5_000,
        "🙂" * 7_000,
        "<!channel> a.io " * 1_000,
        "```py\n" + 'print("x")\n' * 1_500 + "```",
        "# Heading\n\nprose\n\n" * 60,
        "| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 250,
    ],
    ids=["words", "emoji", "escapes", "code", "headings", "table"],
)
async def test_whatever_fits_can_be_posted_and_edited_in(rig, text):
    thread, _ = await rig.thread()
    pieces = split_markdown(text, lambda piece: rig.platform.fits(Message((Markdown(piece),), CARD.buttons)))
    largest = Message((Markdown(max(pieces, key=len)),), CARD.buttons)
    await rig.platform.edit(thread, await rig.platform.post(thread, largest, "k"), largest, "k")
    assert not rig.platform.fits(Message((Markdown(text * 10),)))


async def test_an_edit_takes_buttons_away_and_a_deleted_message_is_gone(rig):
    thread, card = await rig.show(CARD)
    assert card.buttons == ["Approve", "Edit"]
    await rig.platform.edit(thread, card.id, say("Approved"), "shown")
    assert (card.text, card.buttons) == ("Approved", [])
    rig.chat.delete(card)
    with pytest.raises(Gone):
        await rig.platform.edit(thread, card.id, say("again"), "shown")


@pytest.mark.parametrize("message", [say("done"), Message((Markdown("**done**"),)), CARD])
async def test_a_post_whose_reply_was_lost_stands_once_and_is_found(rig, message):
    thread, place = await rig.thread()
    since, before = time.time(), len(rig.chat.shown(place))
    rig.chat.fail("post", "lose_reply")
    try:
        await rig.platform.post(thread, message, "answer:1")
    except TryLater:
        assert await rig.platform.find(thread, "answer:", since) is None
    (shown,) = rig.chat.shown(place)[before:]
    assert await rig.platform.find(thread, "answer:1", since) == shown.id
    await rig.platform.edit(thread, shown.id, say("changed"), "answer:1")
    assert await rig.platform.find(thread, "answer:1", since) == shown.id


@pytest.mark.parametrize(
    ("how", "error"), [("429", TryLater), ("500", TryLater), ("drop", TryLater), ("forbidden", PlatformError)]
)
async def test_a_failure_says_whether_to_try_again(rig, how, error):
    thread, place = await rig.thread()
    rig.chat.fail("post", how, times=100, seconds=300)
    with pytest.raises(error) as raised:
        await rig.platform.post(thread, say("hello"), "k")
    if how == "429":
        assert raised.value.seconds == pytest.approx(300, abs=5)
    assert "hello" not in [shown.text for shown in rig.chat.shown(place)]


async def test_no_thread_opens_where_the_bot_is_not(rig):
    closed = rig.chat.channel("closed", members=[rig.dana], bot=False)
    with pytest.raises(PlatformError):
        await rig.platform.open_thread(closed.channel, say("root"))
    rig.chat.refusals.clear()


@pytest.mark.parametrize("confidential", [False, True])
async def test_a_whisper_reaches_the_author(rig, confidential):
    _, place = await rig.thread()
    for where in (rig.general, place):
        await rig.platform.whisper(await rig.hears(where, "hi", mention=True), say("psst"), confidential=confidential)
    assert [shown.text for shown in rig.chat.whispers(rig.dana)] == ["psst", "psst"]


async def test_history_is_the_newest_messages_of_others_oldest_first(rig):
    thread, place = await rig.thread()
    one, two, three = [await rig.hears(place, text) for text in ("one", "two", "three")]
    await rig.platform.post(thread, say("mine"), "k")

    async def texts(where, **span):
        return [heard.text for heard in await rig.platform.history(where, **span)]

    assert await texts(thread, limit=50) == ["start", "one", "two", "three"]
    assert await texts(thread, limit=2) == ["two", "three"]
    assert await texts(thread, before=three.id, limit=2) == ["one", "two"]
    assert await rig.platform.history(thread, after=one.sent, limit=50) == [two, three]
    await rig.chat.app_says(rig.general, "disk alert")
    last = await rig.hears(rig.general, "look above", mention=True)
    top = Thread(rig.chat.name, rig.general.channel)
    assert await texts(top, before=last.id, limit=5) == ["start", "disk alert"]
    assert await texts(top, limit=2) == ["disk alert", "look above"]
    assert await texts(last.thread, limit=5) == ["look above"]


async def test_attachments_download_within_a_limit(rig):
    heard = await rig.hears(rig.general, "see", mention=True, files={"page.html": b"<p>hi</p>", "a.png": b"\x89PNG"})
    page, image = heard.attachments
    assert (image.name, image.size, image.media_type) == ("a.png", 4, "image/png")
    with pytest.raises(PlatformError, match=r"page\.html"):
        await rig.platform.download(page, 8)
    rig.chat.fail("download", "forbidden")
    with pytest.raises(PlatformError, match=r"page\.html"):
        await rig.platform.download(page, 9)
    assert await rig.platform.download(page, 9) == b"<p>hi</p>"


async def test_an_upload_is_visible_on_return_and_can_be_found(rig):
    thread, place = await rig.thread()
    since = time.time()
    id = await rig.platform.upload(thread, File("report.csv", "text/csv", b"a,b\n"), "file:1")
    assert rig.chat.shown(place)[-1].files == {"report.csv": b"a,b\n"}
    assert await rig.platform.find(thread, "file:1", since) == id == rig.chat.shown(place)[-1].id


async def test_an_upload_whose_reply_was_lost_stands_once_and_is_found(rig):
    thread, place = await rig.thread()
    since = time.time()
    rig.chat.fail("upload", "lose_reply")
    with suppress(TryLater):
        await rig.platform.upload(thread, File("a.txt", "text/plain", b"a"), "file:1")
    found = await rig.platform.find(thread, "file:1", since)
    assert [shown.id for shown in rig.chat.shown(place) if shown.files] == [found]


async def test_groups_are_as_they_are_now(rig):
    ops, others = rig.chat.group("ops", [rig.dana]), rig.chat.group("others", [])
    heard = await rig.hears(rig.general, "hello", mention=True)
    assert await rig.platform.groups(heard.author, heard.thread, [ops, others, rig.dana, "*"]) == {ops}
    rig.chat.group("ops", [])
    heard = await rig.hears(rig.general, "again", mention=True)
    assert await rig.platform.groups(heard.author, heard.thread, [ops, others]) == set()


async def test_a_link_is_only_for_those_who_can_see_the_thread(rig):
    sam = rig.chat.person("sam")
    outsider = (await rig.hears(rig.general, "hi", by=sam)).author
    public, _ = await rig.thread()
    assert (await rig.platform.link(public, outsider)).endswith(public.id.replace(".", ""))
    for place in (rig.chat.channel("secret", members=[rig.dana]), rig.chat.direct(rig.dana)):
        heard = await rig.hears(place, "hello", mention=True)
        await rig.platform.post(heard.thread, say("hi"), place.channel)
        assert (await rig.platform.link(heard.thread, heard.author)).startswith("https://")
        assert await rig.platform.link(heard.thread, outsider) is None


async def test_it_comes_back_after_a_dropped_socket(rig):
    await rig.chat.drop_sockets()
    await rig.chat.until(lambda: rig.chat.connected and rig.platform.is_connected)
    assert (await rig.hears(rig.general, "still there?", mention=True)).text == "still there?"


async def test_what_was_written_while_it_was_down_is_in_the_history(rig):
    thread, place = await rig.thread()
    await rig.stop()
    assert not rig.platform.is_connected
    await rig.chat.say(rig.dana, place, "anyone?")
    await rig.start()
    missed = await rig.platform.history(thread, after=rig.ear.heard[-1].sent, limit=10)
    assert [heard.text for heard in missed] == ["anyone?"]


async def test_a_wrong_token_ends_the_run_and_names_its_variable(rig):
    await rig.stop()
    for variable in (name for name in rig.chat.env if name.endswith("TOKEN")):
        platform = rig.build({variable: rig.chat.env[variable][:-2] + "zz"})
        with pytest.raises(PlatformError, match=variable):
            await platform.run(rig.ear)
    rig.chat.refusals.clear()


@pytest.mark.parametrize("where", ["channel", "direct"])
async def test_a_person_is_looked_up_without_a_message_and_one_who_left_is_marked(rig, where):
    place = rig.general if where == "channel" else rig.chat.direct(rig.dana)
    thread, leaver = Thread(rig.chat.name, place.channel), Person(rig.chat.person("lee"), "lee")
    rig.chat.deactivate(leaver.id)
    assert await rig.platform.member(Person(rig.dana, "old name"), thread) == Member(Person(rig.dana, "dana"), True)
    assert await rig.platform.member(leaver, thread) == Member(leaver, at_home=False, guest=True, has_left=True)


async def test_a_channels_history_since_a_time_gives_the_newest_of_many_messages(rig):
    await rig.stop()
    sent = [await rig.chat.say(rig.dana, rig.general, f"number {number}") for number in range(230)]
    await rig.start()
    found = await rig.platform.history(Thread(rig.chat.name, rig.general.channel), after=1, limit=3)
    assert [each.id for each in found] == [each.id for each in sent[-3:]]


async def test_a_threads_address_is_its_link_and_is_empty_before_connecting(rig):
    thread, _ = await rig.thread()
    assert rig.platform.address(thread) == await rig.platform.link(thread, rig.ear.heard[0].author)
    assert rig.build().address(thread) == ""
