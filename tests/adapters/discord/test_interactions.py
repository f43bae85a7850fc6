import asyncio

import pytest

from tests.adapters.discord.rig import running, thread
from threadhand.chat.platform import CommandSpec
from threadhand.errors import Problem
from threadhand.views.blocks import Button, Correction, Field, Form, Message, Option, Picker, line, say

CARD = Message((line("Run it?"),), (Button("Approve", "approve:1", "primary"), Button("Edit", "edit:1")))
SCOPES = (Option("This thread", "thread"), Option("Everywhere", "all"))
FORM = Form("Edit", "save:1", (Field("command", "Command", "ls"), Field("scope", "Scope", "thread", options=SCOPES)))


@pytest.fixture
async def card(chat, platform, dana, general):
    sent = await chat.say(dana, general, "go", mention=True)
    await platform.post(thread(sent.place), CARD, "card")
    return chat.shown(sent.place)[0]


async def slowly(chat, listener, act):
    """The listener answers only once the adapter has deferred."""
    listener.gate.clear()
    earlier = set(chat.interactions.by_token)
    acting = asyncio.create_task(act)
    await chat.until(lambda: any(each.first for key, each in chat.interactions.by_token.items() if key not in earlier))
    listener.gate.set()
    return await acting


async def test_a_click_with_no_answer_leaves_the_card_alone(chat, listener, dana, card):
    reaction = await chat.click(dana, card, "Approve")
    assert (reaction.acknowledged, reaction.message) == (True, None)
    assert listener.acts == [("dana", thread(card.place), "approve:1", [])]
    assert chat.shown() == [card]


async def test_a_form_is_opened_corrected_and_submitted(chat, listener, dana, card):
    listener.response = FORM
    form = (await chat.click(dana, card, "Edit")).form
    assert form.values == {"Command": "ls", "Scope": "This thread"}
    listener.response = Correction("command", "That is not JSON.", Button("Try again", "edit:1"))
    refused = await chat.submit(dana, form, {"Command": "a\nb", "Scope": "Everywhere"})
    assert listener.acts[-1] == ("dana", thread(card.place), "save:1", {"command": "a\nb", "scope": "all"})
    assert (refused.text, refused.message.buttons) == ("That is not JSON.", ["Try again"])
    listener.response = FORM
    assert (await chat.click(dana, refused.message, "Try again")).form.title == "Edit"
    assert chat.shown() == [card]


async def test_a_slow_answer_is_deferred_and_stays_private(chat, listener, dana, card):
    listener.response = say("Done")
    assert (await slowly(chat, listener, chat.slash(dana, card.place, "help"))).text == "Done"
    assert chat.shown() == [card]


async def test_a_session_that_ends_during_a_click_is_a_warning_not_a_crash(chat, listener, dana, card, caplog):
    listener.response = say("Done")
    listener.gate.clear()
    clicking = asyncio.create_task(chat.click(dana, card, "Approve"))
    await chat.until(lambda: listener.acts)
    await chat.drop_sockets(resumable=False)
    await chat.until(lambda: listener.connections == 2)
    listener.gate.set()
    await chat.until(lambda: "went unanswered" in caplog.text or "Traceback" in caplog.text)
    clicking.cancel()
    assert "Discord is not connected" in caplog.text and "Traceback" not in caplog.text


async def test_a_form_that_comes_too_late_is_offered_behind_a_button(chat, listener, dana, card):
    listener.response = FORM
    offer = await slowly(chat, listener, chat.click(dana, card, "Edit"))
    assert (await chat.click(dana, offer.message, "Open the form")).form.title == "Edit"


async def test_cards_and_forms_work_after_a_restart(chat, listener, dana, general):
    listener.response = FORM
    async with running(chat, listener) as platform:
        await platform.post(thread(general), CARD, "card")
        form = (await chat.click(dana, chat.shown()[0], "Edit")).form
    await chat.until(lambda: not chat.connected)
    assert not (await chat.click(dana, chat.shown()[0], "Approve")).acknowledged
    listener.response = None
    async with running(chat, listener):
        assert (await chat.submit(dana, form)).acknowledged
        assert (await chat.click(dana, chat.shown()[0], "Approve")).acknowledged
    assert [act[2] for act in listener.acts] == ["edit:1", "save:1", "approve:1"]


async def test_pickers_report_values(chat, platform, listener, dana, general):
    picker = Picker("Scopes", "scopes", SCOPES, multiple=True)
    await platform.post(thread(general), Message((line("Pick"),), pickers=(picker,)), "k")
    await chat.pick(dana, chat.shown()[0], ["This thread", "Everywhere"])
    assert listener.acts == [("dana", thread(general), "scopes", ["thread", "all"])]


async def test_slash_commands_say_where_and_whether_it_is_a_task(chat, listener, dana, general, card):
    await chat.slash(dana, general, "delete the old flags", task=True)
    await chat.slash(dana, card.place, "model small")
    await chat.slash(dana, chat.direct(dana), "help")
    assert listener.acts == [
        ("dana", thread(general), "delete the old flags", {"direct": False, "task": True}),
        ("dana", thread(card.place), "model small", {"direct": False, "task": False}),
        ("dana", thread(chat.direct(dana)), "help", {"direct": True, "task": False}),
    ]
    assert not any(each.thinking for each in chat.interactions.by_token.values())


async def test_suggestions_are_cut_to_what_discord_takes(chat, platform, listener, dana, general):
    listener.response = ["x" * 101, *(f"m{number}" for number in range(40))]
    assert await chat.suggestions(dana, general, "model m") == [f"m{number}" for number in range(25)]
    assert listener.acts == [("dana", thread(general), "model", "m")]


@pytest.mark.parametrize(
    ("failure", "told"),
    [(Problem("The disk is full."), "The disk is full."), (KeyError("secret"), "failed on my side")],
)
async def test_a_failure_is_still_answered(chat, listener, dana, card, failure, told):
    listener.response = failure
    assert told in (await chat.click(dana, card, "Approve")).text


async def test_commands_are_registered_only_when_they_change(chat, listener):
    full = [CommandSpec(f"command{number}", "Long. " * 30, "ARGUMENT" * (number % 2)) for number in range(24)]
    for commands, calls, registrations in ((full, 2, 1), (full, 3, 1), (full[:3], 5, 2)):
        async with running(chat, listener, commands):
            await chat.until(lambda calls=calls: chat.traffic.calls["commands"] == calls)
        assert chat.rest.registrations == registrations


async def test_a_long_private_answer_comes_in_parts(chat, listener, dana, card):
    rows = [f"command {number}: what it does, at some length" for number in range(150)]
    listener.response = Message(tuple(map(line, rows)), (Button("More", "more"),))
    reaction = await chat.slash(dana, card.place, "help")
    await chat.until(lambda: reaction.message.buttons == ["More"])
    assert reaction.text.splitlines() == rows
    assert chat.shown() == [card]


async def test_a_click_counts_even_if_its_answer_is_lost(chat, listener, dana, card):
    chat.fail("interaction", "500")
    assert not (await chat.click(dana, card, "Approve")).acknowledged
    assert [act[2] for act in listener.acts] == ["approve:1"]
