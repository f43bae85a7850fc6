from tests.adapters.rig import CARD
from threadhand.session.log import Thread
from threadhand.views.blocks import Field, Form, Markdown, Message, say


async def test_home_is_published_when_it_is_opened_and_says_what_does_not_fit(rig):
    sections = [Message((Markdown("**Waiting**"),)), CARD, CARD]
    rig.ear.home_opened = lambda member: rig.platform.publish_home(member.person.id, sections)
    home = await rig.chat.open_home(rig.dana)
    assert (home.text, home.buttons) == ("**Waiting**\nRun it?\nRun it?", ["Approve", "Edit"] * 2)

    await rig.platform.publish_home(rig.dana, [CARD] * 60)
    assert home.text == "Run it?\n" * 49 + "There is more than Slack can show here."
    assert rig.chat.refusals == []


async def test_a_click_in_home_is_answered_in_a_dialog_and_home_is_drawn_again(rig):
    chat, nowhere = rig.chat, Thread("slack", "")
    await rig.platform.publish_home(rig.dana, [CARD])
    rig.ear.response = Message(say("Details").blocks, CARD.buttons)
    details = (await chat.click(rig.dana, chat.home(rig.dana), "Approve")).message
    assert (details.text, details.raw["type"]) == ("Details", "modal")

    rig.ear.response = None
    assert (await chat.click(rig.dana, details, "Approve")).text == "Done."
    rig.ear.response = Form("Edit", "edited:7", (Field("command", "Command", "ls"),))
    form = (await chat.click(rig.dana, details, "Edit")).form
    rig.ear.response = say("Already decided.")
    assert (await chat.submit(rig.dana, form)).text == "Already decided."

    assert [act[1:3] for act in rig.ear.acts] == [
        (nowhere, action) for action in ("approve:7", "approve:7", "edit:7", "edited:7")
    ]
    await chat.until(lambda: rig.ear.homes == [rig.dana] * 3)
    assert (chat.refusals, chat.shown()) == ([], [])
