"""What is only one's own needs no approver, and a card that nobody can approve says so."""

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_notes import remember
from tests.stories.unattended import all_schedules, approved, in_two_hours, make_due, opened, schedule
from threadhand.adapters.slack import directory

both = pytest.mark.only_on("slack", "discord")
once = pytest.mark.only_on("slack")

TOUCH = Reply(calls=[call("run_shell", command="touch a")])
DAILY = {"prompt": "Check the tide.", "cron": "0 9 * * *"}


@both
async def test_ones_own_reminder_and_note_need_nobody_else(team):
    await team.start(approvers=[team.sam], self_approval=False)
    reminder = schedule(prompt="Call Kim.", at=in_two_hours(), remind=True)
    for place in (team.chat.direct(team.dana), None):
        await team.turn("remind me", reminder, remember(f"No emoji, {bool(place)}.", scope="me"), "Set.", place=place)
        assert ["Scheduled" in team.results[-2], "is kept" in team.results[-1]] == [True, True]
    assert not any(team.sam in shown.pinged for shown in team.chat.shown())
    own = (await all_schedules(team))[0]
    await team.turn("never mind", schedule("cancel", id=own.id), "Fine.", place=team.chat.direct(team.dana))

    team.model.script(schedule(**DAILY, remind=True))
    await team.card(await team.ask("remind everybody daily"), "Check the tide.")


@both
async def test_a_card_that_no_approver_can_see_says_so_at_once(team):
    reviewed = team.chat.channel("reviewed", members=[team.dana, team.sam])
    group = team.chat.group("reviewers", [team.sam])
    await team.start(approvers=[team.sam], channels={reviewed.channel: {"approvers": [group]}})
    with_sam, without = (
        team.chat.channel(name, members=[team.dana, other]) for name, other in {"a": team.sam, "b": team.ada}.items()
    )
    threads = []
    for place in (with_sam, reviewed, without, team.chat.direct(team.dana)):
        team.model.script(TOUCH)
        threads.append(await team.ask("go", place))
        await team.card(threads[-1])
    await team.sees(threads[2], "Nobody who can see this thread may approve")
    await team.sees(threads[3], "No approver can see this conversation")
    assert not any("Nobody who" in text for thread in threads[:2] for text in team.texts(thread))


@both
async def test_a_card_and_the_status_use_this_platforms_names(team, project):
    foreign = {"slack": "123456789012345678", "discord": "S012ABCDEF"}[team.chat.name]
    approvers = [foreign, team.chat.group("reviewers", [team.sam])]
    await team.start(approvers=approvers, project="web", projects={"web": {"source": str(project)}})
    team.model.script(TOUCH)
    thread = await team.ask("go")
    card = await team.card(thread)
    assert foreign not in card.text + (await team.chat.click(team.dana, card, "Approve")).text
    assert "project web" in (await team.whispered(thread, "!status")).text


@both
async def test_allow_none_shuts_out_somebody_whom_everybody_covers(team):
    guilds = [str(team.chat.world.guild_id)] if team.chat.name == "discord" else []
    await team.start(users=["*"], guilds=guilds)
    await team.turn("hi", "Hello.", by=team.sam)
    admins = team.chat.direct(team.ada)
    assert "shut out" in (await team.whispered(admins, f"!allow {team.sam} none", by=team.ada)).text
    assert "do not have access" in (await team.whispered(team.channel, "hi", by=team.sam, mention=True)).text
    await team.whispered(admins, f"!allow {team.sam}", by=team.ada)
    await team.turn("hi", "Hello again.", by=team.sam)


@both
async def test_a_deactivated_persons_schedule_does_not_run(team, monkeypatch):
    monkeypatch.setattr(directory, "ACCOUNT_FRESH_SECONDS", 0)
    await team.start()
    thread, _, daily = await approved(team, **DAILY)
    team.chat.deactivate(team.dana)
    await make_due(team, daily.id)
    await team.sees(thread, "does not have access")
    assert len(team.model.requests) == 2


@both
async def test_a_schedule_for_another_channel_runs_on_this_threads_project_if_it_may(team, project, tmp_path):
    (tmp_path / "web").mkdir()
    site, other = team.chat.channel("site"), team.chat.channel("other")
    billing = {"source": str(project), "channels": [team.channel.channel, site.channel]}
    projects = {"billing": billing, "web": {"source": str(tmp_path / "web")}}
    await team.start(project="web", projects=projects, channels={team.channel.channel: {"project": "billing"}})
    await team.turn("daily, in other", schedule(**DAILY, channel=other.channel), "No.")
    assert "billing, may not be used in that channel" in team.results[-1]

    _, card, daily = await approved(team, **DAILY, channel=site.channel)
    assert "Project: billing" in card
    team.model.script(Reply(calls=[call("read_file", path="notes.txt")]), "At six.")
    await make_due(team, daily.id)
    await team.sees(await opened(team, "Check the tide.", channel=site), "At six.")
    assert "the tide is at six" in team.results[-1]


@both
async def test_a_reply_to_a_run_in_a_direct_conversation_knows_what_the_run_said(team):
    await team.start()
    direct = team.chat.direct(team.dana)
    _, _, daily = await approved(team, place=direct, **DAILY)
    team.model.script("High water is at six.")
    await make_due(team, daily.id)
    await team.heard(direct, "has posted this here")
    team.model.script("The moon.")
    await team.chat.say(team.dana, direct, "why?")
    await team.sees(direct, "The moon.")
    assert "> High water is at six." in team.prompt
