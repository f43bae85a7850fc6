"""Leaks where two features meet: guests, outside text, archives and erasing, each with the rest of the bot."""

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_erasing import WORD, files_with, gone, quick_looks  # noqa: F401
from tests.stories.test_guests import guest  # noqa: F401
from tests.stories.test_network import CLOSED, run, site  # noqa: F401
from tests.stories.test_triggers import alert, on_alerts
from tests.stories.test_web_search import search, start
from tests.stories.unattended import approved, make_due, opened

pytestmark = pytest.mark.only_on("slack")


def write_skill(folder, name):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Ours alone.\n---\nRing the bell.\n")


@pytest.mark.parametrize(
    ("command", "path", "asks"),
    [
        ("tar czf $SCRATCH/out.tgz .", "out.tgz", True),
        ("mkdir $SCRATCH/out; cp notes.txt $SCRATCH/out", "out", True),
        ("cd $SCRATCH; echo 1 > chart.csv; tar czf out.tgz chart.csv", "out.tgz", False),
    ],
)
async def test_the_project_asks_however_it_was_packed(team, project, command, path, asks):
    await team.start(project=str(project), approval_mode="auto")
    thread = await team.turn("hello", run("true"), "Hello.")
    send = call("send_file", path=str(team.workspace(thread).parent / "scratch" / path))
    team.model.script(Reply(calls=[call("run_shell", command=command), send]), "Here it is.")
    await team.ask("pack it", thread)
    if asks:
        await team.chat.click(team.dana, await team.card(thread, "notes.txt"), "Approve")
    await team.sees(thread, "Here it is.")
    assert team.results[-1].startswith("Sent out.")


async def test_an_alert_searches_the_web_only_after_a_card(team):
    await start(team, approval_mode="auto", triggers=on_alerts(team))
    team.model.script(search("what the channel said"))
    await team.card((await alert(team, "FIRING")).place, "the query goes out")
    assert len(team.model.requests) == 1


@pytest.mark.needs("nsenter", "curl")
async def test_an_alerts_process_does_not_get_the_hosts_of_the_next_request(team, site):  # noqa: F811
    await team.start(allowed_hosts=[site.host], triggers=on_alerts(team), **CLOSED)
    later = f"(until [ -e go ]; do sleep 0.05; done; curl -so /dev/null -w '%{{http_code}}' {site.host}/tide > seen) &"
    team.model.script(run(later), "Watching.")
    thread = (await alert(team, "FIRING")).place
    await team.sees(thread, "Watching.")
    await team.turn("thanks", "Welcome.", place=thread)
    (team.workspace(thread) / "go").touch()
    seen = team.workspace(thread) / "seen"
    await team.until(lambda: seen.exists() and seen.read_text())
    assert (seen.read_text(), site.requests) == ("403", [])


async def test_a_guests_first_command_describes_no_project(team, guest, project):  # noqa: F811
    write_skill(project / ".agents/skills", "payroll")
    await team.start(project=str(project))
    assert "no skills here" in (await team.whispered(team.chat.direct(guest), "!skills", by=guest)).text


@pytest.mark.parametrize("is_named", [False, True])
async def test_a_guest_gets_the_operators_skills_only_in_a_channel_that_is_set_up(team, guest, is_named):  # noqa: F811
    write_skill(team.home / "skills", "payroll")
    direct = team.chat.direct(guest)
    await team.start(channels={direct.channel: {"instructions": "Be kind."}} if is_named else {})
    read = Reply(calls=[call("read_file", path=str(team.home / "skills/payroll/SKILL.md"))])
    await team.turn("hi", read, "Hello.", place=direct, by=guest)
    assert ("payroll" in team.model.requests[0].system, "the bell" in team.results[0]) == (is_named, is_named)


@pytest.mark.parametrize("is_named", [False, True])
async def test_a_guest_reaches_a_private_host_only_in_a_channel_that_is_set_up(team, guest, site, is_named):  # noqa: F811
    direct = team.chat.direct(guest)
    channels = {direct.channel: {"instructions": "Be kind."}} if is_named else {}
    await team.start(allowed_hosts=[site.host], channels=channels, **CLOSED)
    fetch = Reply(calls=[call("fetch_url", url=f"http://{site.host}/tide")])
    await team.turn("hi", fetch, "Hello.", place=direct, by=guest)
    assert ("high water" in team.results[0]) == is_named


async def test_a_deleted_repeat_leaves_the_thread_that_showed_it(team):
    await team.start(triggers=on_alerts(team))
    team.model.script("Looked.")
    first = await alert(team, "FIRING: disk full at 03:10")
    await team.sees(first.place, "Looked.")
    repeat = await alert(team, "FIRING: disk full at 03:47")
    await team.sees(first.place, "This came again")
    assert files_with(team, " full at 03:47")
    team.chat.delete(repeat)
    await gone(team, " full at 03:47")


async def test_forgetting_a_person_erases_the_reminders_that_were_posted_for_them(team):
    await team.start()
    _, _, reminder = await approved(team, cron="0 9 * * *", prompt=f"Ring {WORD}.", remind=True)
    await make_due(team, reminder.id)
    await opened(team, f"Reminder: Ring {WORD}")
    elsewhere = await team.turn("hi", "Hello.", place=team.chat.channel("docks"), by=team.sam)
    await team.chat.click(team.ada, await team.whispered(elsewhere, f"!forget <@{team.dana}>", by=team.ada), "Erase")
    await gone(team)
