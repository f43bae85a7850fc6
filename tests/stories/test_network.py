"""The private network as a thread meets it: one for all that the thread runs, and a card for a new host."""

import json

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_mcp import connect
from tests.tools.mcp.servers import lab_entry
from tests.tools.network.servers import Site, certificate
from threadhand.reports.ledger import audit
from threadhand.session.events import EVERY_CHANNEL, HostsGranted, Person, Revoked
from threadhand.session.journal import TEAM, Journals

pytestmark = pytest.mark.needs("nsenter", "curl")

CLOSED = {"approval_mode": "contained", "sandbox_network": "allowlist", "private_networks": ["127.0.0.2/32"]}


def run(command, **more):
    return Reply(calls=[call("run_shell", command=command, **more)])


@pytest.fixture
async def site():
    async with Site("127.0.0.2") as site:
        site.host = f"127.0.0.2:{site.port}"
        site.files["/tide"] = ("text/plain", b"high water")
        yield site


async def test_a_refused_host_is_named_asked_for_and_allowed_for_that_command_alone(team, site):
    fetch = f"curl -fsS {site.host}/tide"
    await team.start(**CLOSED)
    team.model.script(run(fetch), run(fetch, hosts=[site.host]), run(fetch), "High water.")
    thread = await team.ask("what is the tide?")
    card = await team.card(thread, site.host)
    assert f'hosts=["{site.host}"]' in team.results[0]
    assert site.requests == []
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert ["high water" in result for result in team.results] == [False, True, False]

    async def check_audit(store):
        lines = [json.loads(line) async for line in audit(store.ledger)]
        hosts = [
            (line["hosts_reached"], line["hosts_refused"]) for line in lines if line["outcome"] in ("ok", "failed")
        ]
        assert hosts == [("", site.host), (site.host, ""), ("", site.host)]
        return True

    await team.stored(check_audit)


async def grant(team, site, scope, by):
    """Has a thread ask for the site. Returns the thread, and the scopes that the person was offered."""
    team.model.script(run(f"curl -fsS {site.host}/tide", hosts=[site.host]), "High water.")
    thread = await team.ask("what is the tide?")
    form = (await team.chat.click(by, await team.card(thread, site.host), "Always allow")).form
    ((field, options),) = form.options.items()
    await team.chat.submit(by, form, {field: next(option for option in options if scope in option)})
    await team.settled(thread)
    return thread, [option.rpartition(", ")[2] for option in options]


async def reaches(team, site, place):
    await team.turn("and now?", run(f"curl -fsS {site.host}/tide"), "Tried.", place=place)
    return "high water" in team.results[-1]


async def test_a_grant_for_the_thread_is_listed_and_its_revoking_stops_a_running_process(team, site):
    await team.start(**CLOSED)
    thread, offered = await grant(team, site, "this thread", team.dana)
    assert offered == ["in this thread"]
    assert not await reaches(team, site, None)
    fetch = f"curl -so /dev/null -w '%{{http_code}} ' {site.host}/tide >> statuses"
    later = f"{fetch}; (until [ -e go ]; do sleep 0.05; done; {fetch}) &"
    await team.turn("keep watching", run(later), "Watching.", place=thread)

    listing = await team.whispered(thread, "!hosts")
    assert f"allow {site.host} in this thread, by dana" in listing.text
    await team.chat.pick(team.dana, listing, list(listing.pickers[0]))
    await team.sees(thread, "dana revoked")
    (team.workspace(thread) / "go").touch()
    statuses = team.workspace(thread) / "statuses"
    await team.until(lambda: len(statuses.read_text().split()) == 2)
    assert statuses.read_text().split() == ["200", "403"]


@pytest.mark.only_on("slack")
async def test_a_running_process_loses_a_grant_that_another_process_revoked(team, site):
    """In a cluster the gateway stores the revoking, and nothing wakes the worker that holds the process."""
    await team.start(**CLOSED)
    thread, _ = await grant(team, site, "everybody", team.ada)
    fetch = f"curl -so /dev/null -w '%{{http_code}}' {site.host}/tide > draft; mv draft status"
    await team.turn("wait", run(f"(until [ -e go ]; do sleep 0.05; done; {fetch}) &"), "Waiting.", place=thread)

    async def revoke(store):
        journal = await Journals(store.log).open(TEAM)
        await journal.append(*(Revoked(seq, granted.by) for seq, granted in journal.state.host_grants.items()))
        return True

    await team.stored(revoke)
    (team.workspace(thread) / "go").touch()
    await team.until((status := team.workspace(thread) / "status").exists)
    assert status.read_text() == "403"


@pytest.mark.only_on("slack", "discord")
async def test_a_grant_past_the_pickers_limit_is_found_by_a_word(team):
    await team.start(**CLOSED)
    thread = await team.turn("hello", "Hello.")

    async def grant_many(store):
        grants = [HostsGranted(Person(team.ada, "ada"), (f"host{n}.test",), EVERY_CHANNEL) for n in range(30)]
        await (await Journals(store.log).open(TEAM)).append(*grants)
        return True

    await team.stored(grant_many)
    assert "And 5 more" in (await team.whispered(thread, "!hosts")).text
    (picker,) = (await team.whispered(thread, "!hosts Host29")).pickers
    assert list(picker) == ["allow host29.test for everybody, by ada"]


@pytest.mark.only_on("slack")
@pytest.mark.parametrize(("scope", "elsewhere"), [("this channel", False), ("everybody", True)])
async def test_an_admin_grants_a_host_beyond_the_thread(team, site, scope, elsewhere):
    other = team.chat.channel("other")
    await team.start(**CLOSED)
    thread, offered = await grant(team, site, scope, team.ada)
    assert offered == ["in this thread", "in this channel", "for everybody"]
    await team.restart()
    assert (await reaches(team, site, None), await reaches(team, site, other)) == (True, elsewhere)

    listing = await team.whispered(thread, "!hosts")
    reaction = await team.chat.pick(team.dana, listing, list(listing.pickers[0]))
    if scope == "everybody":
        assert "Only an admin" in reaction.text
        listing = await team.whispered(thread, "!hosts", by=team.ada)
        await team.chat.pick(team.ada, listing, list(listing.pickers[0]))
    await team.sees(thread, "revoked")
    assert not await reaches(team, site, None)


@pytest.mark.slow
@pytest.mark.only_on("slack")
async def test_a_threads_own_mcp_server_shares_its_network(team):
    lab = lab_entry(scope="thread")
    beside = f'{lab["command"]} -m http.server 3100 </dev/null &>/dev/null & exec "$@"'
    lab |= {"command": "bash", "args": ["-c", beside, "lab", lab["command"], *lab["args"]]}
    await connect(team, {"lab": lab}, approval_mode="auto", sandbox_network="allowlist")
    look = run("curl -sS --retry 20 --retry-connrefused --retry-delay 1 localhost:3100")
    await team.turn("look", Reply(calls=[call("lab__echo", text="hi")]), look, "Seen.")
    assert "Directory listing" in team.results[1]


@pytest.mark.only_on("slack")
async def test_the_setup_command_reaches_listed_hosts_only_and_both_are_logged(team, site, project, caplog):
    caplog.set_level("INFO", "threadhand_tools.network")
    async with Site("127.0.0.2") as unlisted:
        setup = f"curl -fsS {site.host}/tide > tide; curl -fs 127.0.0.2:{unlisted.port}; true"
        await team.start(project=str(project), setup_command=setup, allowed_hosts=[site.host], **CLOSED)
        thread = await team.turn("read it", run("cat tide"), "Read.")
    assert "high water" in team.results[0]
    assert unlisted.requests == []
    assert f"{team.session(thread)} reached {site.host}." in caplog.text
    assert f"{team.session(thread)} was refused 127.0.0.2:{unlisted.port}." in caplog.text


async def test_an_upload_to_an_allowed_host_is_refused_until_a_person_approves_that_command(team, site):
    upload = f"tar -c . | curl -fsS -T - {site.host}/tide"
    await team.start(allowed_hosts=[site.host], **CLOSED)
    team.model.script(run(upload), run(upload, hosts=[site.host]), run(upload), "Sent.")
    thread = await team.ask("send it")
    card = await team.card(thread, "send anything to")
    assert "downloads only" in team.results[0] and f'hosts=["{site.host}"]' in team.results[0]
    assert (site.requests, "Always allow" in card.buttons) == ([], False)
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert [request.method for request in site.requests] == ["PUT"]


@pytest.mark.only_on("slack")
async def test_always_allow_gives_downloads_and_upload_hosts_give_more(team, site):
    upload = run(f"curl -fsS -d a {site.host}/tide")
    await team.start(**CLOSED)
    thread, _ = await grant(team, site, "this thread", team.dana)
    await team.turn("send it", upload, "Refused.", place=thread)
    assert "downloads only" in team.results[-1]
    await team.restart(upload_hosts=[site.host])
    await team.turn("again", upload, "Sent.", place=thread)
    assert "high water" in team.results[-1]


@pytest.mark.only_on("slack")
async def test_with_no_settings_an_approved_command_reaches_no_service_of_the_host(team, site):
    await team.start()
    team.model.script(run(f"curl -d a {site.host}/tide; curl --noproxy '*' -d a {site.host}/tide"), "Tried.")
    thread = await team.ask("run the tests")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)
    assert "Not allowed" in team.results[0]
    assert site.requests == []


@pytest.mark.only_on("slack")
@pytest.mark.needs("openssl")
async def test_a_credential_serves_its_channel_and_project_and_is_named_to_the_model(
    team, project, tmp_path, monkeypatch
):
    secret, other = "a-secret-for-the-tide-tables", team.chat.channel("other")
    context, authority = certificate(tmp_path, "docs.test")
    for name, value in {"TABLES": secret, "TEST_LOGIN": "a-login-for-tests", "SSL_CERT_FILE": str(authority)}.items():
        monkeypatch.setenv(name, value)
    async with Site("127.0.0.2", context) as api:
        host = f"127.0.0.2:{api.port}"
        tables = {"host": host, "secret_env": "TABLES", "channels": [team.channel.channel], "projects": ["tides"]}
        credentials = {"tables": tables, "unused": tables | {"host": "docs.test", "projects": ["web"]}}
        projects = {name: {"source": str(project)} for name in ("tides", "web")}
        await team.start(
            credentials=credentials, project="tides", projects=projects, sandbox_env=["TEST_LOGIN"], **CLOSED
        )
        await team.turn("look it up", run(f"curl -sS https://{host}; env"), "Found.")
        system = team.model.requests[-1].system
        await team.turn("look it up", run(f"curl -sS https://{host}"), "Refused.", place=other)
    assert [request.headers["Authorization"] for request in api.requests] == [f"Bearer {secret}"]
    assert "credential tables" in system and "$TEST_LOGIN" in system and "unused" not in system
    assert "credential tables" not in team.model.requests[-1].system and "Not allowed" in team.results[-1]
    assert secret not in json.dumps([request.json for request in team.model.requests])
