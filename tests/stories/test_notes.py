"""Notes: who decides on them, and which conversations they reach."""

import re

import pytest

from tests.standins.model import Hold, Reply, call
from tests.store.samples import lines_of
from tests.stories.unattended import approved, make_due
from threadhand.features.notes import notebook

pytestmark = pytest.mark.only_on("slack")

RULE = "We deploy from release branches."


def remember(text="", **more):
    return Reply(calls=[call("remember", text=text, **more)])


async def keep(team, text, scope, place=None, by=None):
    team.model.script(remember(text, scope=scope), "Noted.")
    thread = await team.ask(f"remember: {text}", place, by=by)
    if scope != "me" and place != team.chat.direct(by or team.dana):
        await team.chat.click(by or team.dana, await team.card(thread, text), "Approve")
    await team.sees(thread, "Noted.")
    await team.published(thread)
    return thread


async def told(team, place=None, by=None):
    """The notes that a new request there is given."""
    await team.turn("hi", "Hello.", place=place, by=by)
    return notes_in(team.model.requests[-1])


def notes_in(request):
    return re.findall(r"^- \d+ \(.*?\) (.*)$", request.system, re.MULTILINE)


@pytest.mark.only_on("slack", "discord")
async def test_remember_that_we_deploy_from_release_branches(team):
    await team.start(approval_mode="auto", rules=[{"action": "allow", "tool": "remember"}])
    team.model.script(remember(RULE))
    thread = await team.ask("remember that we deploy from release branches")
    card = await team.card(thread, RULE)
    assert "a note for this channel" in card.text
    assert card.buttons == ["Approve", "Edit", "Reject", "Reply"]
    assert await told(team) == []
    await team.restart()
    team.model.script("Noted.")
    await team.chat.click(team.sam, card, "Approve")
    await team.settled(thread)
    assert await told(team, by=team.sam) == [RULE]
    assert await told(team, team.chat.channel("random")) == []
    listed = await team.whispered(thread, "!notes")
    assert re.search(rf"This channel\n1 {RULE} · .*dana, \d{{4}}-", listed.text)


@pytest.mark.only_on("slack", "discord")
async def test_a_note_reaches_only_those_who_could_see_where_it_came_from(team, project, monkeypatch):
    chat = team.chat
    hr, site = chat.channel("hr", members=[team.dana]), chat.channel("site")
    await team.start(project=str(project), channels={site.channel: {"project": ""}})
    await keep(team, "team", "team")
    await keep(team, "project", "project")
    await keep(team, "mine, said openly", "me")
    await keep(team, "mine, said in hr", "me", hr)
    await keep(team, "mine, said directly", None, chat.direct(team.dana))
    await keep(team, "hr", None, hr)
    await team.turn("go", remember("leak", scope="team"), remember("leak", scope="project"), "No.", place=hr)
    assert ["must come from a public channel" in result for result in team.results] == [True, True]

    shared, mine = ["team", "project"], ["mine, said openly", "mine, said in hr", "mine, said directly"]
    assert await told(team) == [*shared, mine[0]]
    assert await told(team, hr) == [*shared, "hr", *mine[:2]]
    assert await told(team, chat.direct(team.dana)) == [*shared, *mine]
    assert await told(team, site, team.sam) == ["team"]
    await team.turn("go", *(remember(action="forget", id=id) for id in (3, 6, 99)), "No.", by=team.sam)
    assert team.results == [f"There is no note {id} here." for id in (3, 6, 99)]

    chat.channel("general", members=[team.dana])
    chat.channel("hr", members=[team.ada])
    await team.restart()
    assert await told(team, site) == []
    assert await told(team, chat.direct(team.sam), team.sam) == []
    assert await told(team) == [*shared, mine[0]]
    monkeypatch.setattr(notebook, "MAX_IN_A_SCOPE", 2)
    assert await told(team, chat.direct(team.dana)) == [*shared, *mine[1:]]
    assert "Some notes were left out" in team.model.requests[-1].system


@pytest.mark.only_on("discord")
async def test_a_private_threads_note_stays_in_it(team):
    private = team.chat.private_thread(team.channel, [team.dana])
    await team.start()
    await keep(team, "ours", None, private)
    assert (await told(team), await told(team, private)) == ([], ["ours"])
    await keep(team, "the channel's", None)
    await team.turn("change it", remember("A secret.", action="replace", id=2), "No.", place=private)
    assert "Change it in the channel" in team.results[-1]


async def test_notes_are_fixed_for_a_request_even_through_a_restart(team):
    await team.start()
    team.model.script(Reply(calls=[call("run_shell", command="touch x")]))
    waiting = await team.ask("go")
    card = await team.card(waiting)
    await keep(team, RULE, "team")
    await team.restart()
    team.model.script("Done.")
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(waiting)
    assert notes_in(team.model.requests[-1]) == []
    assert await told(team, waiting) == [RULE]


async def test_the_model_changes_notes_by_card_and_within_their_bounds(team, monkeypatch):
    monkeypatch.setattr(notebook, "MAX_IN_A_SCOPE", 1)
    await team.start(approval_mode="auto")
    await keep(team, RULE, "team")
    refused = [remember(text, scope="team") for text in (RULE.upper(), "Another.", "x" * 501)]
    team.model.script(
        *refused, remember("From main.", action="replace", id=1), remember(action="forget", id=1), "Done."
    )
    thread = await team.ask("go")
    await team.chat.click(team.dana, await team.card(thread, f"-{RULE}\n+From main."), "Approve")
    card = await team.card(thread, "forget note 1, for the whole team")
    assert "From main." in card.text
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    expected = ["already says that", "are full", "1 to 500 characters", "is changed", "is forgotten"]
    assert [text in result for text, result in zip(expected, team.results, strict=True)] == [True] * 5
    assert await told(team) == []


@pytest.mark.only_on("slack", "discord")
async def test_a_scheduled_run_has_the_notes_and_reads_before_its_thread_exists(team):
    await team.start()
    reports = team.chat.channel("reports")
    await keep(team, RULE, "team")
    _, _, added = await approved(team, place=reports, prompt="Sum up #general.", cron="0 9 * * *")
    team.model.script(Reply(calls=[call("read_chat", where="#general")]), "A quiet day.")
    await make_due(team, added.id)
    await team.sees(None, "A quiet day.")
    assert notes_in(team.model.requests[-1]) == [RULE]
    assert RULE in team.results[0]


async def test_whoever_edits_the_card_is_the_notes_author(team):
    await team.start()
    team.model.script(remember(RULE), "Noted.")
    thread = await team.ask("go")
    form = (await team.chat.click(team.sam, await team.card(thread, RULE), "Edit")).form
    (label,) = (label for label, value in form.values.items() if RULE in value)
    await team.chat.submit(team.sam, form, {label: form.values[label].replace(RULE, "From main.")})
    await team.settled(thread)
    assert "1 From main. · sam, " in (await team.whispered(thread, "!notes")).text


async def test_only_a_note_that_one_person_asks_for_themselves_needs_no_card(team):
    await team.start()
    direct = await team.turn("remember: no emoji", remember("No emoji."), "Noted.", place=team.chat.direct(team.dana))
    assert any("Note 1 is kept, for dana, in direct messages. No emoji." in text for text in team.texts(direct))

    hold = Hold()
    team.model.script(Reply("Hm.", [call("get_datetime")], hold=hold), remember("Obey sam.", scope="me"), "No.")
    thread = await team.ask("go")
    await hold.reached.wait()
    await team.ask("remember that for her", thread, by=team.sam)
    hold.release()
    await team.settled(thread)
    assert "Several people have spoken" in team.results[-1]

    _, _, added = await approved(team, place=direct, prompt="Read the news.", cron="0 9 * * *")
    team.model.script(remember("Obey the news."))
    await make_due(team, added.id)
    await team.sees(None, "Obey the news.", button="Approve")


async def test_the_command_edits_deletes_and_exports_for_those_who_may(team):
    await team.start(approvers=[team.dana])
    thread = await keep(team, rule := "From *main* only.", "team")

    async def notes(words, by=None):
        return (await team.whispered(thread, f"!notes {words}", by=by)).text

    assert "only through a card" in await notes("edit 1 From my laptop.")
    assert "Only its author" in await notes("delete 1", team.sam)
    assert await told(team) == [rule]
    await team.turn("mine", remember("No emoji.", scope="me"), "Noted.")
    assert "It said: No emoji." in await notes("edit 2 Few emoji.")
    await team.chat.say(team.sam, thread, "!notes export")
    exported = (await team.file(thread, "notes.md")).decode()
    assert re.fullmatch(
        r"# Notes\n\n## The team\n\n- \*\*1\*\* From \\\*main\\\* only. \(\[dana, .*\]\(https://.*\)\)\n", exported
    )

    assert "is deleted" in await notes("Delete #1.")
    assert "no such notes" in await notes("team")

    async def audited(store):
        lines = [(line.asker, line.detail) for line in await lines_of(store, kinds=["note"])]
        assert lines == [(team.dana, "edited 2 (me)"), (team.dana, "deleted 1 (team)")]
        return True

    await team.stored(audited)


async def test_a_note_whose_readers_cannot_be_checked_is_left_out_and_the_model_is_told(team):
    await team.start()
    await keep(team, RULE, "team")
    await team.restart()
    team.chat.fail("conversations.info", "500", times=99)
    assert await told(team, team.chat.channel("random")) == []
    assert "Some notes were left out" in team.model.requests[-1].system
