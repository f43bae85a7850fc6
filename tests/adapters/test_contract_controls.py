"""What the rest of the product may assume of any chat platform's buttons, forms and commands."""

import copy

import pytest

from tests.adapters.rig import CARD
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.views.blocks import Button, Correction, Field, Form, Message, Option, Picker, line, say

FORM = Form(
    "Edit the call",
    "edited:7",
    (
        Field("command", "Command", "ls\npwd", multiline=True),
        Field("why", "Reason", required=False, hint="Shown to the model"),
        Field("scope", "Scope", options=(Option("Once", "once", chosen=True), Option("Always", "always"))),
    ),
)


async def test_a_click_reaches_the_listener_and_its_answer_is_private(rig):
    thread, card = await rig.show(CARD)
    old, lasting = copy.deepcopy(card), len(rig.chat.shown())
    silent = await rig.chat.click(rig.dana, card, "Approve")
    assert silent.acknowledged and silent.message is None
    await rig.platform.edit(thread, card.id, say("Approved"), "shown")
    rig.ear.response = Message((line("Already decided."),), (Button("Details", "details:7"),))
    late = await rig.chat.click(rig.dana, old, "Approve")
    assert late.text == "Already decided."
    await rig.chat.click(rig.dana, late.message, "Details")
    assert rig.ear.acts == [(rig.dana, thread, action, ()) for action in ("approve:7", "approve:7", "details:7")]
    assert (len(rig.chat.shown()), card.text) == (lasting, "Approved")


async def test_a_slow_click_is_acknowledged_in_time_and_answered_later(rig):
    _, card = await rig.show(CARD)
    rig.ear.response, rig.ear.seconds = say("Here at last."), 3.2
    reaction = await rig.chat.click(rig.dana, card, "Approve")
    assert (reaction.acknowledged, reaction.text) == (True, "Here at last.")


@pytest.mark.parametrize(
    ("error", "expected"), [(Problem("The disk is full."), "The disk is full."), (KeyError("secret"), "on my side")]
)
async def test_a_failed_click_says_so(rig, error, expected):
    _, card = await rig.show(CARD)
    rig.ear.response = error
    reaction = await rig.chat.click(rig.dana, card, "Approve")
    assert expected in reaction.text and "secret" not in reaction.text


async def test_pickers_give_values(rig):
    options = (Option("One", "1", chosen=True), Option("Two", "a:b"), Option("long " * 40, "3"))
    pickers = (Picker("Choose", "one", options), Picker("Choose some", "many", options, multiple=True))
    thread, shown = await rig.show(Message((line("Which?"),), pickers=pickers))
    assert [list(picker.values()) for picker in shown.pickers] == [[True, False, False]] * 2
    await rig.chat.pick(rig.dana, shown, ["Two"])
    await rig.chat.pick(rig.dana, shown, ["One", "Two"], picker=1)
    assert rig.ear.acts == [(rig.dana, thread, "one", ("a:b",)), (rig.dana, thread, "many", ("1", "a:b"))]


async def test_a_form_is_filled_corrected_and_submitted_after_a_restart(rig):
    thread, card = await rig.show(CARD)
    rig.ear.response = FORM
    form = (await rig.chat.click(rig.dana, card, "Edit")).form
    assert (form.title, form.values) == ("Edit the call", {"Command": "ls\npwd", "Reason": "", "Scope": "Once"})
    rig.ear.response = Correction("command", "That is not a command.", Button("Try again", "edit:7"))
    assert (await rig.chat.submit(rig.dana, form)).text == "That is not a command."
    await rig.restart()
    rig.ear.response = say("Saved.")
    assert (await rig.chat.submit(rig.dana, form, {"Command": "a < b", "Scope": "Always"})).text == "Saved."
    assert rig.ear.acts[-1] == (rig.dana, thread, "edited:7", {"command": "a < b", "why": "", "scope": "always"})


async def test_a_slash_command_is_answered_and_can_open_a_thread(rig):
    rig.ear.response = say("Noted.")
    assert (await rig.chat.slash(rig.dana, rig.general, "model a&b")).text == "Noted."
    await rig.chat.slash(rig.dana, rig.chat.direct(rig.dana), "help")
    assert rig.ear.acts == [
        (rig.dana, Thread(rig.chat.name, rig.general.channel), "model a&b", False),
        (rig.dana, Thread(rig.chat.name, rig.chat.direct(rig.dana).channel), "help", True),
    ]
    thread = await rig.platform.open_thread(rig.general.channel, say("dana asked"))
    await rig.platform.post(thread, say("on it"), "k", title="A task")
    assert [(shown.text, shown.place.thread) for shown in rig.chat.shown()] == [
        ("dana asked", ""),
        ("on it", thread.id),
    ]
