import asyncio

import httpx

from tests.accounts.people import opened_accounts
from threadhand.accounts.sign_ins import SignIns, answer_in
from threadhand.session.events import Person
from threadhand_tools.mcp.config import read_config
from threadhand_tools.mcp.oauth import StoredLogin
from threadhand_tools.mcp.tokens import Login, TokenFile


async def test_workers_that_share_a_login_share_its_refresh(oidc, notes):
    async with opened_accounts() as accounts:
        sign_ins, home, person = SignIns(accounts), accounts.settings().home, Person("U1", "dana")
        begun = await sign_ins.begin(person, "slack", accounts.providers()["notes"], "http://127.0.0.1/callback")
        account = await sign_ins.finish(person, answer_in(await oidc.consent(begun.link, "dana")))
        tokens = await accounts.tokens_of(account)
    workers = [TokenFile(home, read_config(home, {}).entries["notes"], set()) for _ in range(2)]
    client = {"client_id": tokens.client.id, "token_endpoint": f"{oidc.url}/token", "resource": notes.url}
    await workers[0].write(Login(access_token=tokens.access, refresh_token=tokens.refresh, expires_at=1, **client))
    async with httpx.AsyncClient() as http:
        pings = (http.post(notes.url, json={"id": 1}, auth=StoredLogin(worker)) for worker in workers)
        assert [answer.status_code for answer in await asyncio.gather(*pings)] == [200, 200]
    assert oidc.events.count("refresh_token") == 1
