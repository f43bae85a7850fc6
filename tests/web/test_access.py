"""Who gets in, and what they then see and may do."""

import json
import re
import time

import pytest

from tests.standins.model import Hold, Reply, call
from tests.stories.test_approvals import shell
from threadhand.errors import UsageProblem
from threadhand.features.web import store
from threadhand.features.web.server import ACTIONS, PAGES
from threadhand.settings.loading import load_settings

both = pytest.mark.parametrize("platform", ["slack", "discord"])
WORD = "xylophone"


def paths(session):
    values = {"session": session, "call": "1.0", "file": "f" * 32, "card": "1"}
    return [re.sub(r"\{(\w+).*?\}+", lambda found: values[found[1]], path) for path in PAGES]


async def test_with_no_port_there_is_no_console_and_the_command_says_so(team):
    await team.start()
    assert "can set web_port" in (await team.whispered(team.channel, "!web", mention=True)).text


async def test_loopback_and_a_proxys_headers_let_nobody_in(site, team):
    await team.start()
    thread, stranger = await team.turn("hello", "Hello."), site.stranger()
    claims = {"X-Forwarded-User": team.ada, "X-Forwarded-For": "127.0.0.1", "Remote-User": team.ada}

    assert {(await stranger.get(path, claims)).status for path in paths(team.session(thread))} == {401}
    assert {(await stranger.post(path, claims)).status for path in (*ACTIONS, "/sign-out")} == {401}


async def test_only_the_configured_host_name_is_answered(site, team):
    await team.start()
    client = await site.client()
    for host in (f"rebound.test:{site.port}", f"127.0.0.1:{site.port}", "localhost"):
        response = await client.get("/", {"Host": host, "X-Forwarded-Host": f"localhost:{site.port}"})
        assert (response.status, site.origin in response.content_text) == (421, True)


async def test_a_change_needs_the_exact_origin_and_more_than_the_cookie(site, team):
    await team.start()
    team.model.script(shell("touch made"), "Done.")
    client, thread = await site.client(), await team.ask("make it")
    approve = await client.action(site.path(thread), "Approve") if await team.card(thread) else ""

    for origin in (None, "null", f"http://localhost:{site.port + 1}", f"https://localhost:{site.port}"):
        assert (await client.post("/act", {"Origin": origin}, action=approve)).status == 403
    for key in (None, "", client.headers["Cookie"].partition("=")[2]):
        assert (await client.post("/act", {"X-Threadhand-Key": key}, action=approve)).status == 401
    assert (await client.get(f"/act?action={approve}")).status == 404
    assert "Approval needed" in await client.text(site.path(thread))

    assert (await client.post("/act", action=approve)).ok
    await team.sees(thread, "Approved by dana")


@both
async def test_a_link_is_private_hashed_and_good_once_even_across_a_restart(site, team, caplog):
    await team.start()
    link, client = await site.link(), site.stranger()
    secret = link.partition("#")[2]
    assert len(secret) >= 22
    assert not [each for each in team.chat.shown(team.channel) if secret in json.dumps(each.raw)]
    assert (await client.get("/", {"Cookie": f"threadhand-{site.port}={secret}"})).status == 401

    assert "dana" in (await client.post("/sign-in", link=secret)).content_text
    cookie = (await client.sign_in(link)).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and "Secure" not in cookie
    await team.restart()

    assert (await site.stranger().sign_in(link)).status == 410
    assert (await client.get("/?secret=in-the-query")).ok
    stored = b"".join(file.read_bytes() for file in team.home.glob("*.*") if file.is_file())
    for value in (secret, client.headers["Cookie"].partition("=")[2], "in-the-query"):
        assert value.encode() not in stored and value not in caplog.text
    assert "only in chat" in (await client.post("/command", place=team.chat.name, command="web")).content_text


async def test_under_https_the_cookie_is_secure_and_bound_to_its_host(site, team):
    await team.start(web_url="HTTPS://Console.test:443/")
    team.settings["web_url"] = "https://console.test"
    cookie = (await site.stranger().sign_in(await site.link())).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie and "Domain" not in cookie


async def test_links_and_sign_ins_expire(site, team, monkeypatch):
    await team.start()
    client, link, began = await site.client(), await site.link(), time.time()

    def after(seconds):
        monkeypatch.setattr(store, "time", type("Clock", (), {"time": lambda: began + seconds}))

    after(store.LINK_SECONDS + 1)
    assert (await site.stranger().sign_in(link)).status == 410
    assert (await client.get("/")).ok
    after(store.SIGN_IN_SECONDS + 1)
    assert (await client.get("/")).status == 401


@pytest.mark.parametrize("how", ["sign out", "from chat", "role"])
async def test_an_open_stream_and_a_copied_cookie_end_with_the_right_to_them(site, team, how):
    await team.start()
    thread, client = await team.turn("hello", "Hello."), await site.client(team.sam)

    async with client.open(f"{site.path(thread)}/events") as stream:
        await stream.content.readuntil(b"Hello.")
        if how == "sign out":
            await client.post("/sign-out")
        elif how == "from chat":
            await team.whispered(thread, "!web sign-out", by=team.sam)
        else:
            team.configure(users=[team.dana])
            await team.whispered(thread, "!reload", by=team.ada)
        await team.turn("more", WORD, place=thread)
        rest = await stream.text()

    assert "event: closed" in rest and WORD not in rest
    assert (await client.get("/")).status in (401, 403)


@both
async def test_a_private_thread_is_closed_even_to_an_admin(site, team):
    private = team.chat.channel("payroll", members=[team.dana])
    await team.start()
    team.model.script(Reply(calls=[call("grep", pattern=WORD)]), shell(f"touch {WORD}"))
    thread = await team.ask(f"about the {WORD}", private)
    await team.card(thread)
    dana, ada, session = await site.client(), await site.client(team.ada), team.session(thread)
    approve = await dana.action(site.path(thread), "Approve")

    for path in paths(session):
        response = await ada.get(path)
        assert response.status == (404 if session in path else 200), path
        assert WORD not in response.content_text and "payroll" not in response.content_text, path
    assert "cannot see" in await ada.text("/audit") and WORD in await dana.text("/audit.csv")
    assert session not in await ada.text(f"/?q={WORD}") and session in await dana.text(f"/?q={WORD}")
    for action in (approve, f"in:{session}:notes", f"details:{session}:1"):
        assert (await ada.post("/act", action=action)).status == 404
    assert (await ada.post("/command", session=session, command="stop")).status == 404


@both
async def test_a_browser_thread_is_its_owners_alone_and_so_is_their_usage(site, team):
    await team.start(price={"input": 3, "output": 0})
    dana, sam = await site.client(), await site.client(team.sam)
    team.model.script(Reply("Hello.", input_tokens=1_000_000))
    path = await dana.start_thread(WORD)
    await dana.shows(path, "Hello.")

    assert (await sam.get(path)).status == 404
    assert (await sam.post("/send", session=path.rpartition("/")[2], key="b" * 32, text="me too")).status == 404
    assert WORD not in await sam.text("/") and WORD in await dana.text("/")
    assert "$3.00" in await dana.text("/usage")
    assert "$3.00" not in await sam.text(f"/usage?person={team.dana}")
    assert "dana" not in await sam.text(f"/usage.csv?person={team.dana}")


async def test_approving_follows_the_roles_and_the_second_person_rule(site, team):
    kim = team.chat.person("kim")
    await team.start(approvers=[team.chat.group("reviewers", [team.dana, kim])], self_approval=False)
    team.model.script(shell("touch made"), "Done.")
    thread = await team.ask("make it")
    await team.card(thread)
    dana, sam, approver = await site.client(), await site.client(team.sam), await site.client(kim)
    approve = await dana.action(site.path(thread), "Approve")

    assert "A second person must" in (await dana.post("/act", action=approve)).content_text
    assert "Only an approver" in (await sam.post("/act", action=approve)).content_text
    assert ["Nothing waits" in await each.text("/") for each in (dana, sam, approver)] == [True, True, False]
    assert (await approver.post("/send", new="a" * 32, key="a" * 32, text="hi")).status == 403
    assert (await approver.post("/act", action=approve)).ok
    await team.sees(thread, "Approved by kim")
    outsider = team.chat.person("oz")
    assert "do not have access" in (await team.whispered(team.channel, "!web", by=outsider, mention=True)).text


async def test_a_guest_gets_no_project_in_the_browser_either(site, team, project):
    guest = team.chat.person("gus", guest=True)
    await team.start(users=[guest], project="tides", projects={"tides": {"source": str(project)}})
    client = site.stranger()
    await client.sign_in(await site.link(guest, team.chat.direct(guest)))
    assert "tides" not in await client.text("/threads/new")
    team.model.script(Reply(calls=[call("read_file", path="notes.txt")]), "Nothing.")

    await client.shows(await client.start_thread("read"), "Nothing.")
    assert "at six" not in team.results[0]


@pytest.mark.parametrize(
    "settings", [{"web_url": "http://127.0.0.1:8000"}, {"preview_url": "http://LOCALHOST:{port}"}], ids=str
)
async def test_it_does_not_start_on_the_host_name_of_previews(site, team, settings):
    with pytest.raises(UsageProblem, match="another host name"):
        await team.start(**settings)


def test_an_address_with_a_path_is_refused():
    with pytest.raises(UsageProblem, match="no path"):
        load_settings({"web_url": "https://example.com/bot"})


async def test_a_message_is_taken_once_and_bad_input_gets_a_reason(site, team):
    await team.start(max_attachment_mb=2, max_attachments=1, max_message_characters=100)
    client, new = await site.client(), {"new": "a" * 32, "key": "a" * 32}
    for fields, cause in (
        ({"text": " "}, "Write a message"),
        ({"text": "x" * 101}, "max_message_characters"),
        ({"files": [("big", b"x" * 2_000_001)]}, "max_attachment_mb"),
        ({"files": [("a", b"a"), ("b", b"b")]}, "max_attachments"),
        ({"text": "hi", "model": "none"}, "There is no model"),
    ):
        assert cause in (await client.post("/send", **new, **fields)).content_text

    team.model.script(Reply("Hello.", hold=(hold := Hold())))
    for _ in range(2):
        path = await client.start_thread("hello", files=[("data.bin", b"x" * 1_500_000)], timezone="../no/zone")
    hold.release()
    assert (await client.shows(path, "Done")).count('class="item said"') == 1
    session = path.rpartition("/")[2]
    assert (await client.post("/act", action=f"rewind:{session}", picked="soon")).status == 400
    for query in ("since=soon", "since=2030-01-02&until=2030-01-01", "until=0001-01-01", "since=1900-01-01"):
        assert (await client.get(f"/usage?{query}")).status == 400
    assert (await client.get(f"{path}?before=²")).ok and (await client.get("/threads/%00")).status == 404


async def test_a_secret_is_masked_even_if_it_became_one_later(site, team):
    secret = "a-long<deploy>&token"
    await team.start()
    team.model.script(Reply(f"```html\n{secret}\n```", [call("grep", pattern=secret)]), "Done.")
    thread = await team.ask(f"use {secret}")
    await team.settled(thread)
    team.environ["DEPLOY_TOKEN"] = secret
    await team.restart(sandbox_env=["DEPLOY_TOKEN"])
    client = await site.client()

    page = await client.text(site.path(thread))
    others = [await client.text(each) for each in (re.search('data-details="(.+?)"', page)[1], "/", "/audit.csv")]
    assert not [text for text in (page, *others) if "deploy" in text]


async def test_stopping_ends_an_open_stream_cleanly(site, team):
    await team.start()
    thread, client = await team.turn("hello", "Hello."), await site.client()
    async with client.open(f"{site.path(thread)}/events") as stream:
        await stream.content.readuntil(b"Hello.")
        await team.kill()
        await stream.read()  # This raises if the server had to cut the stream off.
