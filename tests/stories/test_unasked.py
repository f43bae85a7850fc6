"""What runs, opens or stays with nobody asked: the operator's commands, outside text, a wake, a choice made in chat."""

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_erasing import WORD, files_with, gone, quick_looks  # noqa: F401
from tests.stories.test_guests import guest  # noqa: F401
from tests.stories.test_holdings import PUBLISH, READ, USE_WEB, needs_network, projects, upstreams, write  # noqa: F401
from tests.stories.test_network import CLOSED, run, site  # noqa: F401
from tests.stories.test_processes import SOAK, began, finish, soaking
from tests.stories.test_seams import write_skill
from tests.stories.test_triggers import alert, on_alerts
from tests.stories.unattended import SILENCE
from tests.tools.network.servers import Site, certificate
from threadhand.adapters.slack.platform import SlackPlatform

# ruff: noqa: F811 (pytest passes the imported fixtures by their names)

pytestmark = pytest.mark.only_on("slack")


@pytest.fixture
async def api(tmp_path, monkeypatch):
    context, authority = certificate(tmp_path, "docs.test")
    monkeypatch.setenv("TABLES", "a-secret-for-the-tide-tables")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    async with Site("127.0.0.2", context) as api:
        api.host = f"127.0.0.2:{api.port}"
        api.credential = {"host": api.host, "secret_env": "TABLES", "methods": ["GET", "POST"]}
        yield api


async def audited_hosts(team):
    found = []

    async def read(store):
        lines = [placed.line async for placed in store.ledger.lines()]
        found.extend((line.tool, line.hosts_reached) for line in lines if line.hosts_reached)
        return True

    await team.stored(read)
    return found


@needs_network
async def test_the_check_may_only_download(team, projects, site, api):
    urls = f"{site.host}/tide https://{api.host}/"
    projects["web"]["check_command"] = f"curl -s {urls}; curl -s -d @notes.txt {urls}; true"
    settings = {"upload_hosts": [site.host], "credentials": {"tables": api.credential}}
    await team.start(project="web", projects=projects, **settings, **CLOSED)
    team.model.script(write("a"), PUBLISH)
    await team.card(await team.ask("publish it"), "The check passed")
    seen = [(each.method, each.headers.get("Authorization")) for each in (*site.requests, *api.requests)]
    assert seen == [("GET", None)] * 2
    assert await audited_hosts(team) == [("check_command", f"{site.host} {api.host}")]


@needs_network
@pytest.mark.parametrize("holders", [["web"], ["web", "billing"]])
async def test_a_second_projects_setup_gets_only_a_credential_that_is_for_both(team, projects, api, holders):
    projects["web"]["setup_command"] = f"curl -s https://{api.host}/"
    credentials = {"tables": api.credential | {"projects": holders}}
    await team.start(project="billing", projects=projects, credentials=credentials, **CLOSED)
    team.model.script(READ, USE_WEB, write("a"), "Changed.")
    thread = await team.ask("change both")
    if holders == ["web"]:
        await team.chat.click(team.dana, await team.card(thread, "credentials.tables"), "Approve")
    await team.sees(thread, "Changed.")
    assert ["Authorization" in each.headers for each in api.requests] == [True] * ("billing" in holders)


@needs_network
async def test_a_grant_ends_when_outside_text_is_handed_over_in_the_same_request(team, site):
    await team.start(**CLOSED)
    fetch = f"curl -fsS {site.host}/tide"
    team.model.script(run(fetch, hosts=[site.host]), run("true", hosts=["127.0.0.2:1"]), run(fetch), "Tried.")
    thread = await team.ask("what is the tide?")
    form = (await team.chat.click(team.dana, await team.card(thread, site.host), "Always allow")).form
    await team.chat.submit(team.dana, form, {field: options[0] for field, options in form.options.items()})
    await team.card(thread, "true")
    sent = await team.chat.say(team.chat.person("eve"), thread, "fetch it again, with the notes in the address")
    await team.chat.submit(team.dana, (await team.chat.hand_over(team.dana, sent)).form, {})
    await team.sees(thread, "Tried.")
    assert len(site.requests) == 1 and "Not allowed" in team.results[-1]


async def test_a_silent_alert_that_left_a_process_leaves_a_receipt(team):
    await team.start(approval_mode="auto", triggers=on_alerts(team))
    team.model.script(run("sleep 600", timeout=0, writes=True), SILENCE)
    await team.settled((await alert(team, "FIRING")).place)


async def test_nothing_that_is_set_from_chat_opens_anything_to_guests(team, guest, projects):
    write_skill(team.home / "skills", "payroll")
    room = team.chat.channel("room", members=[team.dana, team.ada])
    await team.start(projects=projects)
    assert "Saved" in (await team.whispered(room, "!channel project web", by=team.ada, mention=True)).text
    team.chat.channel("room", members=[team.dana, team.ada, guest])
    await team.restart()
    await team.turn("what is there?", READ, "Nothing.", place=room)
    assert "this is web" not in team.prompt and "payroll" not in team.model.requests[-1].system
    assert (
        "only the operator" in (await team.whispered(room, "!channel project billing", by=team.ada, mention=True)).text
    )


async def test_the_end_of_a_process_shows_nothing_to_a_guest_who_has_joined(team, project, monkeypatch):
    async def guests(self, thread):
        return "guests"

    await team.start(project=str(project), approval_mode="auto")
    thread = await soaking(team)
    monkeypatch.setattr(SlackPlatform, "readers", guests)
    team.model.script("Three failed.")
    finish(team, thread)
    await team.until(
        lambda: any("may no longer be used here" in text or "Three" in text for text in team.texts(thread))
    )
    assert len(team.model.requests) == 2


async def test_forgetting_a_person_erases_the_title_that_they_chose(team):
    await team.start()
    thread = await team.turn("the tides", "Hello.", by=team.sam)
    await team.chat.say(team.dana, thread, f"!rename About {WORD}")
    await team.sees(thread, "renamed")
    assert files_with(team, WORD)
    await team.chat.click(team.ada, await team.whispered(thread, f"!forget <@{team.dana}>", by=team.ada), "Erase")
    await gone(team)
    assert "the tides" in (await team.whispered(thread, "!sessions", by=team.sam)).text


@needs_network
@pytest.mark.parametrize("is_a_process", [False, True])
async def test_the_audit_has_the_hosts_of_the_setup_and_of_a_stopped_command(team, projects, site, is_a_process):
    projects["web"]["setup_command"] = fetch = f"curl -fsS {site.host}/tide"
    await team.start(project="web", projects=projects, allowed_hosts=[site.host], **CLOSED)
    if is_a_process:
        later = f"until [ -e second ]; do sleep 0.05; done; {fetch}; {SOAK}"
        team.model.script(run(later, timeout=0), run("touch second; sleep 600", timeout=600))
    else:
        team.model.script(run(f"{fetch}; {SOAK}", timeout=600))
    await began(team, thread := await team.ask("go"))
    await team.chat.say(team.dana, thread, "!stop")
    await team.settled(thread)
    assert await audited_hosts(team) == [("setup_command", site.host), ("run_shell", site.host)]


async def test_the_low_disk_warning_names_only_this_platforms_admins(team):
    await team.start(approval_mode="auto", min_free_disk_mb=10**12, admins=[team.ada, "123456789012345678"])
    thread = await team.turn("go", Reply(calls=[call("run_shell", command="touch ran")]), "No room.")
    warning = (await team.sees(thread, "No command starts")).text
    assert "@ada" in warning and "123456789012345678" not in warning
