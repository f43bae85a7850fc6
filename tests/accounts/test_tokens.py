"""Sign-ins and tokens at the real oidc-provider, below the chat."""

import asyncio
import sys
import time
from dataclasses import replace
from subprocess import PIPE

import httpx
import pytest
from aiohttp import web
from yarl import URL

from tests.accounts.people import add_server, opened_accounts
from tests.tools.mcp.servers import Remote
from threadhand.accounts.accounts import MustConnect
from threadhand.accounts.oauth import Client
from threadhand.accounts.provider import Endpoints, Provider
from threadhand.accounts.sign_ins import DEVICE_GRANT, SignIns, answer_in
from threadhand.cli.backup import backup, restore
from threadhand.errors import Problem, Refusal
from threadhand.features.accounts.checks import check
from threadhand.session.events import Person
from threadhand.store.backup.archive import read_archive
from threadhand_tools.network.http_server import http_server

DANA, SAM = Person("U1", "dana"), Person("U2", "sam")
REDIRECT = "http://127.0.0.1/callback"


@pytest.fixture
def hidden():
    return set()


@pytest.fixture
async def accounts(notes, hidden):
    async with opened_accounts(hidden) as accounts:
        yield accounts


@pytest.fixture
def provider(accounts):
    return accounts.providers()["notes"]


@pytest.fixture
def consent(accounts, provider, oidc):
    async def consent(person, login="", **options):
        begun = await SignIns(accounts).begin(person, "slack", provider, REDIRECT)
        return answer_in(await oidc.consent(begun.link, login or person.name, **options))

    return consent


@pytest.fixture
def sign_in(accounts, consent):
    async def sign_in(person, login=""):
        return await SignIns(accounts).finish(person, await consent(person, login))

    return sign_in


async def test_each_person_has_their_own_token_and_the_bot_registers_once(accounts, provider, sign_in, oidc, hidden):
    await sign_in(DANA)
    with pytest.raises(MustConnect, match="not connected"):
        await accounts.token(SAM.id, provider)
    assert (await sign_in(SAM)).label == "notes as sam@example.com"
    for person in (DANA, SAM):
        token = await accounts.token(person.id, provider)
        found = await oidc.introspect(token)
        assert (found["sub"], found["aud"], found["scope"]) == (person.name, provider.url, "read")
        assert token in hidden
    assert oidc.events.count("registration") == 1
    with pytest.raises(MustConnect):
        await accounts.token(DANA.id, replace(provider, url=f"{provider.url}/elsewhere"))


async def test_an_account_belongs_to_one_person_and_a_replaced_one_is_revoked(accounts, provider, sign_in, oidc):
    await sign_in(DANA)
    await sign_in(SAM)
    with pytest.raises(Refusal, match=r"Somebody else has connected notes as dana@.* you on another platform"):
        await sign_in(SAM, "dana")
    kept = await accounts.token(SAM.id, provider)
    assert (await oidc.introspect(kept))["sub"] == "sam"
    await sign_in(SAM, "samuel")
    assert not (await oidc.introspect(kept))["active"]


async def test_a_key_that_replaces_a_sign_in_revokes_it(accounts, provider, sign_in, notes, oidc):
    old = await accounts.tokens_of(await sign_in(DANA))
    notes.keys[key := "notes_key_5f2a9c17"] = "dana"
    await SignIns(accounts).use_key(DANA, "slack", provider, key)
    assert not (await oidc.introspect(old.access))["active"]
    assert await accounts.token(DANA.id, provider) == key


@pytest.mark.slow
async def test_two_processes_that_refresh_at_once_share_one_refresh(accounts, provider, sign_in, oidc):
    await sign_in(DANA)
    old, argv = await accounts.token(DANA.id, provider), (sys.executable, "-m", "tests.accounts.worker", DANA.id)
    workers = [await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE) for _ in range(2)]
    assert [await each.stdout.readline() for each in workers] == [b"ready\n"] * 2
    outputs = await asyncio.gather(*(each.communicate(f"{old}\n".encode()) for each in workers))
    tokens = b"".join(output for output, _ in outputs).decode().split()
    assert tokens == [await accounts.token(DANA.id, provider)] * 6
    assert tokens[0] != old
    assert (await oidc.introspect(tokens[0]))["active"]
    assert oidc.events.count("refresh_token") == 1


async def test_a_token_near_its_end_is_refreshed_and_stop_does_not_lose_the_new_one(
    accounts, provider, sign_in, oidc, hidden, monkeypatch
):
    account = await sign_in(DANA)
    old = await accounts.tokens_of(account)
    assert 3_000 < old.stale_at - time.time() < 3_600
    await accounts.save(DANA, "slack", provider, replace(old, stale_at=1), account.identity)
    grant = Client.grant

    async def stopped_meanwhile(*arguments):
        tokens = await grant(*arguments)
        asking.cancel()
        return tokens

    monkeypatch.setattr(Client, "grant", stopped_meanwhile)
    asking = asyncio.create_task(accounts.token(DANA.id, provider))
    await asyncio.wait([asking])
    await accounts.aclose()
    masked = set(hidden)
    new = await accounts.token(DANA.id, provider)
    assert new != old.access
    assert new in masked
    assert (await oidc.introspect(new))["active"]


async def test_a_revoked_grant_needs_a_new_sign_in_and_an_outage_does_not(accounts, provider, sign_in, oidc):
    revoked, kept = [await accounts.tokens_of(await sign_in(person)) for person in (DANA, SAM)]
    await revoked.revoke(accounts.settings())
    with pytest.raises(MustConnect, match="expired or was revoked"):
        await accounts.token(DANA.id, provider, refused=revoked.access)
    await accounts.expire(SAM.id, provider, "a token that has been replaced")
    await oidc.stop()
    with pytest.raises(Problem, match="takes no connections"):
        await accounts.token(SAM.id, provider, refused=kept.access)
    assert [(await accounts.account(each.id, provider)).state for each in (DANA, SAM)] == ["expired", "connected"]
    assert not await accounts.disconnect(SAM.id, provider.key)
    assert await accounts.of(SAM.id) == []


async def test_a_wider_scope_is_asked_for_beside_the_old_one(accounts, provider, sign_in, oidc):
    await sign_in(DANA)
    await accounts.widen(DANA.id, provider, "write")
    assert (await accounts.account(DANA.id, provider)).state == "narrow"
    await sign_in(DANA)
    assert (await oidc.introspect(await accounts.token(DANA.id, provider)))["scope"] == "read write"


async def test_nothing_stored_holds_a_token_and_a_backup_lacks_the_key(accounts, sign_in, consent, tmp_path, hidden):
    tokens, home = await accounts.tokens_of(await sign_in(DANA)), accounts.settings().home
    state, key = (await consent(SAM))["state"], accounts.vault.file.read_text().strip()
    assert accounts.vault.file.stat().st_mode & 0o777 == 0o600
    assert key in hidden
    await asyncio.to_thread(backup, tmp_path / "backup")
    (tmp_path / "unpacked").mkdir()
    read_archive(tmp_path / "backup", tmp_path / "unpacked", lambda done: None)
    files = [*home.glob("threadhand.db*"), *(tmp_path / "unpacked").rglob("*")]
    stored = b"".join(file.read_bytes() for file in files if file.is_file())
    assert b"dana@example.com" in stored
    assert [
        each for each in (tokens.access, tokens.refresh, state, key, "code_verifier") if each.encode() in stored
    ] == []


async def test_a_restored_account_works_once_the_key_is_put_back(
    accounts, provider, sign_in, tmp_path, monkeypatch, capsys
):
    await sign_in(DANA)
    token, key = await accounts.token(DANA.id, provider), accounts.vault.file
    await asyncio.to_thread(backup, tmp_path / "backup")
    assert "connect their accounts again" in " ".join(capsys.readouterr().out.split())
    monkeypatch.setenv("THREADHAND_HOME", str(tmp_path / "new"))
    await asyncio.to_thread(restore, tmp_path / "backup", confirmed=True, keep_database=False)
    async with opened_accounts() as restored:
        with pytest.raises(MustConnect, match="expired"):
            await restored.token(DANA.id, provider)
        restored.vault.file.write_text(key.read_text())
        assert await restored.token(DANA.id, provider) == token


async def test_tokens_moved_to_another_row_do_not_open(accounts, provider, sign_in):
    danas, sams = await sign_in(DANA), await sign_in(SAM)
    await accounts.rows.update(replace(sams, sealed=danas.sealed))
    with pytest.raises(MustConnect):
        await accounts.token(SAM.id, provider)


async def test_a_missing_key_means_connect_again_and_loses_nothing(accounts, provider, sign_in):
    await sign_in(DANA)
    file, token = accounts.vault.file, await accounts.token(DANA.id, provider)
    key = file.read_text()
    assert [each.state for each in await check(accounts.settings())] == ["ok"]
    file.unlink()
    with pytest.raises(MustConnect):
        await accounts.token(DANA.id, provider)
    assert [(each.label, each.state) for each in await accounts.of(DANA.id)] == [
        ("notes as dana@example.com", "expired")
    ]
    assert [each.state for each in await check(accounts.settings())] == ["warning"]
    await sign_in(SAM)
    assert await accounts.token(SAM.id, provider)
    file.write_text("not a key")
    with pytest.raises(Problem, match="is damaged"):
        await accounts.token(DANA.id, provider)
    file.write_text(f"\ufeff{key.strip()}\r\n")
    assert await accounts.token(DANA.id, provider) == token


async def test_a_sign_in_that_is_refused_late_or_from_another_issuer_connects_nothing(accounts, consent):
    sign_ins = SignIns(accounts)
    with pytest.raises(Refusal, match="not granted"):
        await sign_ins.finish(DANA, await consent(DANA, refuse=True))
    for issuer in ("https://other.example", ""):
        answer = await consent(DANA) | {"iss": issuer}
        with pytest.raises(Refusal, match="does not come from notes"):
            await sign_ins.finish(DANA, {name: value for name, value in answer.items() if value})
    answer = await consent(DANA)
    await accounts.rows.put_sign_in(replace(await sign_ins.awaiting(answer), expires=time.time() - 1))
    with pytest.raises(Refusal, match="has expired"):
        await sign_ins.finish(DANA, answer)
    assert await accounts.of(DANA.id) == []


async def test_a_device_code_binds_only_the_account_that_the_operator_lists(accounts, provider, oidc, monkeypatch):
    monkeypatch.setattr("threadhand.accounts.sign_ins.POLL_SECONDS", 1)
    wanted = {"grant_types": [DEVICE_GRANT], "response_types": [], "token_endpoint_auth_method": "none"}
    async with httpx.AsyncClient() as http:
        client_id = (await http.post(f"{oidc.url}/reg", json=wanted)).json()["client_id"]
    endpoints = Endpoints(token=f"{oidc.url}/token", device=f"{oidc.url}/device/auth")
    logins = {DANA.id: "@Dana"}
    listed = replace(provider, endpoints=endpoints, client_id=client_id, scopes=("openid",), logins=logins)
    monkeypatch.setattr(accounts, "provider_with", lambda key: listed)

    async def enter_code(person, login):
        begun = await SignIns(accounts).begin(person, "slack", listed, REDIRECT)
        await oidc.consent(begun.link, login, user_code=begun.user_code)
        return await SignIns(accounts).poll(begun.row)

    with pytest.raises(Refusal, match="do not list as your"):
        await enter_code(DANA, "sam")
    with pytest.raises(Refusal, match="list your login in forge_accounts"):
        await enter_code(SAM, "ada")
    assert (await enter_code(DANA, "dana")).identity.login == "dana"


async def test_the_bot_registers_anew_only_after_a_sign_in_that_got_nowhere(accounts, provider, oidc):
    async def begin():
        begun = await SignIns(accounts).begin(DANA, "slack", provider, REDIRECT)
        return begun.row, URL(begun.link).query["client_id"]

    (_, first), (row, second) = await begin(), await begin()
    await accounts.rows.put_sign_in(replace(row, expires=row.expires - 120))
    assert first == second != (await begin())[1]


async def test_a_client_that_the_operator_registered_uses_its_current_secret(accounts, notes, oidc):
    wanted = {"redirect_uris": [REDIRECT], "grant_types": ["authorization_code", "refresh_token"]}
    async with httpx.AsyncClient() as http:
        client = (await http.post(f"{oidc.url}/reg", json=wanted)).json()

    def configured(secret):
        add_server(accounts.settings().home, notes, oauth={"client_id": client["client_id"], "client_secret": secret})
        return accounts.providers()["notes"]

    provider, sign_ins = configured(client["client_secret"]), SignIns(accounts)
    begun = await sign_ins.begin(DANA, "slack", provider, REDIRECT)
    await sign_ins.finish(DANA, answer_in(await oidc.consent(begun.link, "dana")))
    old = await accounts.token(DANA.id, provider)
    with pytest.raises(Problem, match="operator must correct"):
        await accounts.token(DANA.id, configured("mistyped"), refused=old)
    assert await accounts.token(DANA.id, configured(client["client_secret"]), refused=old) != old


async def test_a_discovered_address_is_checked_as_the_proxy_would(accounts, provider, notes, oidc):
    notes.issuer = oidc.url.replace("127.0.0.1", "localhost")
    with pytest.raises(Problem, match=r"the bot's own machine.*private_networks"):
        await SignIns(accounts).begin(DANA, "slack", provider, REDIRECT)
    assert oidc.events == []


@pytest.mark.parametrize(
    ("about", "metadata", "problem"),
    [
        ({"resource": "https://other.example/mcp"}, {}, "another address than mcp.json gives"),
        ({}, {"issuer": "https://other.example"}, "another name than expected"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, "lacks PKCE"),
        ({}, {"authorization_endpoint": None, "device_authorization_endpoint": "/device"}, "Use Enter a key"),
        ({}, {"authorization_endpoint": "javascript:alert(1)"}, "not a valid https"),
        ({}, {"token_endpoint": None}, "offers no sign-in"),
    ],
)
async def test_metadata_that_cannot_be_trusted_gives_no_link(about, metadata, problem):
    async def answer(request):
        own = str(request.url.origin())
        if "protected-resource" in request.path:
            return web.json_response({"resource": own, "authorization_servers": [own]} | about)
        usual = {"issuer": own, "token_endpoint": own, "authorization_endpoint": own}
        return web.json_response(usual | {"code_challenge_methods_supported": ["S256"]} | metadata)

    async with http_server([web.get("/.well-known/{name}", answer)], "127.0.0.1", 0) as port, opened_accounts() as own:
        provider = Provider(name="crm", url=f"http://127.0.0.1:{port}/mcp", client_id="bot")
        with pytest.raises(Problem, match=problem):
            await SignIns(own).begin(DANA, "slack", provider, REDIRECT)


async def test_a_key_follows_a_redirect_only_within_the_servers_origin(accounts, notes):
    notes.keys["notes_key_5f2a9c17"] = "dana"

    async def answer(request):
        if request.path == "/mcp/":
            return web.Response(status=200 if request.headers["X-Team"] == "blue" else 400)
        raise web.HTTPTemporaryRedirect("/mcp/" if request.path == "/mcp" else notes.url)

    async with http_server([web.post("/{path:.*}", answer)], "127.0.0.1", 0) as port:
        provider = Provider(name="crm", url=f"http://127.0.0.1:{port}/mcp", headers={"X-Team": "blue"})
        assert await SignIns(accounts).use_key(DANA, "slack", provider, "notes_key_5f2a9c17")
        with pytest.raises(Problem, match="HTTP 307"):
            await SignIns(accounts).use_key(
                DANA, "slack", replace(provider, url=f"{provider.url}x"), "notes_key_5f2a9c17"
            )


@pytest.mark.slow
async def test_a_server_on_the_mcp_sdks_own_authorization_server(accounts):
    with Remote("guarded") as remote:
        remote.entry = lambda: {"url": remote.url}
        add_server(accounts.settings().home, remote)
        sign_ins, provider = SignIns(accounts), accounts.providers()["notes"]
        begun = await sign_ins.begin(DANA, "slack", provider, REDIRECT)
        async with httpx.AsyncClient() as browser:
            address = (await browser.get(begun.link)).headers["Location"]
        assert "does not say whose" in (await sign_ins.finish(DANA, answer_in(address))).announcement
        first = await accounts.token(DANA.id, provider)
        assert await accounts.token(DANA.id, provider, refused=first) != first


@pytest.mark.parametrize(
    "shape", ["{}", " <{}> ", '"{}".', "here it is: {}\nthanks", "<{}|127.0.0.1/callback>", "{}#_=_"]
)
def test_an_address_is_read_as_people_paste_it(shape):
    answer = {"code": "a/b-c", "state": f"th-{'0' * 40}"}
    address = str(URL(REDIRECT).with_query(answer))
    for spelling in (address, address.removeprefix("http://"), address.replace("&", "&amp;")):
        assert answer_in(shape.format(spelling)) == answer
