import pytest
from hypothesis import given
from hypothesis import strategies as st
from slack_sdk.models.blocks import Block

from tests.adapters.rig import CARD
from tests.standins.chat import Sent
from tests.standins.slack.blocks import Reading, check_message
from threadhand.adapters.slack import markup, outgoing
from threadhand.chat.platform import Gone
from threadhand.session.log import Thread
from threadhand.views.blocks import Bold, Button, Code, Field, Form, Line, Link, Markdown, Message, Mono, Ping, say

SPOT = outgoing.Spot("1700000000.000001", "1700000000.000001")
FRAGMENTS = [
    *"<>@!#&`\\|_ \n",
    "channel",
    "here",
    "U1",
    "subteam^S1",
    "https://",
    "a.com",
    "](",
    "# h\n",
    "---\n",
    "🙂",
]
TEXT = st.builds(lambda parts, times: "".join(parts) * times, st.lists(st.sampled_from(FRAGMENTS)), st.integers(1, 99))
SPAN = TEXT | st.builds(Bold, TEXT) | st.builds(Mono, TEXT)
BLOCK = st.builds(Markdown, TEXT) | st.builds(Code, TEXT) | st.builds(Line, st.lists(SPAN, max_size=3).map(tuple))


@given(st.lists(BLOCK, max_size=4), st.lists(st.builds(Button, TEXT, st.just("same")), max_size=2))
def test_any_message_that_fits_is_valid_and_harmless(blocks, buttons):
    message = Message(tuple(blocks), tuple(buttons))
    post, edit = outgoing.as_post(message, "k", SPOT), outgoing.as_edit(message, "k", SPOT, {})
    for content in (post, edit):
        assert Reading(content, {}).pinged == set()
        assert outgoing.is_marked(content, "k") and len(content["text"]) <= 4_000
        if outgoing.fits(message):
            check_message(content["blocks"])
            assert [Block.parse(block).to_dict()["type"] for block in content["blocks"]]
    assert Reading(edit, {}).links == set()


@given(TEXT)
def test_defusing_adds_nothing_that_can_be_seen(text):
    assert markup.without_links(markup.without_pings(text)).replace(markup.INVISIBLE, "") == text


def test_ordinary_code_and_links_are_posted_as_written():
    text = "```\n<!DOCTYPE html><!-- a --> Vec<&str> a<b @group.command() me@here.com\n```\n[a](https://a.io/?b&c)"
    assert outgoing.as_post(Message((Markdown(text),)), "k", SPOT)["blocks"][0]["text"] == text


async def test_markdown_that_slack_refuses_is_sent_as_text(rig):
    wide = "|a" * 21 + "|\n" + "|-" * 21 + "|"
    _, shown = await rig.show(Message((Markdown(wide),)))
    assert shown.text == wide


async def test_a_long_edit_keeps_its_fallback_text_short(rig):
    thread, shown = await rig.show(say("…"))
    await rig.platform.edit(thread, shown.id, Message((Markdown("&" * 4_500),)), "shown")
    assert (shown.text, rig.chat.refusals) == ("&" * 4_500, [])


async def test_ids_and_addresses_that_slack_would_refuse_become_text(rig):
    _, shown = await rig.show(say(Ping("123456789012345678"), " ", Link("file:///etc", "there")))
    assert (shown.text, shown.pinged, rig.chat.refusals) == ("@123456789012345678 there", set(), [])


async def test_a_ping_of_a_discord_id_is_text_in_an_edit_too(rig):
    card = say(Ping("123456789012345678"), " ", Ping(rig.dana))
    thread = Thread("slack", rig.chat.channel("ops").channel)
    posted = await rig.platform.post(thread, card, "k")
    await rig.platform.edit(thread, posted, card, "k")
    shown = rig.chat.shown()[-1]
    assert (shown.text, shown.pinged, rig.chat.refusals) == ("@123456789012345678 @dana", {rig.dana}, [])


async def test_a_command_where_the_bot_is_not_says_how_to_invite_it(rig):
    async def slash(member, where, text, **_):
        await rig.platform.open_thread(where.channel, say(text))

    rig.ear.slash = slash
    for place in (rig.chat.channel("open", bot=False), rig.chat.channel("closed", members=[rig.dana], bot=False)):
        assert "/invite @Threadhand" in (await rig.chat.slash(rig.dana, place, "a task")).text


async def test_a_form_opened_where_the_bot_is_not_is_answered_directly(rig):
    rig.ear.response = Form("A title that is far too long for Slack", "f", (Field("a", "A", "x"),))
    form = (await rig.chat.slash(rig.dana, rig.chat.channel("open", bot=False), "rename")).form
    rig.ear.response = say("Saved.")
    assert (await rig.chat.submit(rig.dana, form)).message.place == rig.chat.direct(rig.dana)


async def test_a_button_in_a_whisper_acts_on_a_thread_that_has_no_reply_yet(rig):
    heard = await rig.hears(rig.general, "!delete", mention=True)
    await rig.platform.whisper(heard, CARD)
    rig.ear.response = say("Done.")
    assert (await rig.chat.click(rig.dana, rig.chat.whispers(rig.dana)[0], "Approve")).text == "Done."
    assert (rig.ear.acts[0][1], rig.chat.refusals) == (heard.thread, [])


@pytest.mark.parametrize(
    ("value", "seconds", "cure"), [("x" * 3_001, 0, "3,000"), ("x", 3.1, "try again")], ids=["long", "late"]
)
async def test_a_form_that_cannot_open_says_why(rig, value, seconds, cure):
    _, card = await rig.show(CARD)
    rig.ear.response, rig.ear.seconds = Form("Edit", "f", (Field("a", "A", value),)), seconds
    reaction = await rig.chat.click(rig.dana, card, "Edit")
    assert reaction.form is None and cure in reaction.text


async def test_markdown_that_slack_finds_too_long_is_sent_as_plain_text(rig):
    rig.chat.methods.markdown_bytes = 100
    _, shown = await rig.show(Message((Markdown("**满**" * 50),)))
    assert (shown.text, [block["type"] for block in shown.raw["blocks"]]) == ("**满**" * 50, ["rich_text"])


async def test_a_thread_goes_on_after_its_root_is_deleted_only_if_it_has_replies(rig):
    answered, place = await rig.thread()
    unanswered = (await rig.hears(rig.general, "oops", mention=True)).thread
    for thread in (answered, unanswered):
        rig.chat.delete(Sent(thread.id, rig.general))
    await rig.platform.post(answered, say("More"), "more")
    for _ in range(2):
        with pytest.raises(Gone):
            await rig.platform.post(unanswered, say("Working"), "status")
    assert [(shown.place, shown.text) for shown in rig.chat.shown()] == [(place, "Working"), (place, "More")]
    assert rig.chat.server.calls["chat.delete"] == 1


@pytest.mark.parametrize("code", ["<#if user>\n  <@greet name=user/>\n</#if>", "notify('<!channel> @here <@U123>')"])
@pytest.mark.parametrize("form", ["Before @here\n```ftl\n{}\n```\nAfter", "Before @here\r\n~~~\n{}\n~~~\r\nAfter"])
async def test_a_code_block_stays_exact_and_pings_nobody(rig, form, code):
    _, shown = await rig.show(Message((Markdown(form.format(code)),)))
    before, block, after = shown.raw["blocks"]
    assert block["elements"] == [{"type": "rich_text_preformatted", "elements": [{"type": "text", "text": code}]}]
    assert (before["text"], after["text"], shown.pinged) == (f"Before @{markup.INVISIBLE}here", "After", set())


def test_only_a_channels_id_makes_a_channel_link():
    assert markup.without_pings("`<#if x>` and <#list>") == "`<#if x>` and <#list>"
    assert markup.INVISIBLE in markup.without_pings("<#C0123ABC>")
