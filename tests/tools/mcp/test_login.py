import asyncio
import json
import re

import httpx
import pytest

from tests.tools.mcp.conformance_client import log_in, nothing_typed
from tests.tools.mcp.servers import Remote
from threadhand_tools.mcp.login import login
from threadhand_tools.tool import ToolError


async def test_a_login_is_private_and_is_refreshed_after_a_restart(rig):
    with Remote("guarded") as remote:
        entry = {"url": remote.url}
        await rig.start(crm=entry)
        assert "run `threadhand mcp login crm`" in rig.status("crm").cause

        await log_in(rig.home, "crm")
        (file,) = (rig.home / "mcp-tokens").iterdir()
        assert await rig.hub.reload({}) == "Added: crm__revoke."
        first = json.loads(file.read_text())
        assert first["access_token"] in rig.hub.secrets

        await rig.close()
        file.write_text(json.dumps(first | {"expires_at": 1}))
        await rig.start(crm=entry)
        assert json.loads(file.read_text())["access_token"] != first["access_token"]
        assert file.stat().st_mode & 0o777 == 0o600

        # A refresh token works once, so calls that are refused together must share one refresh.
        await rig.call("crm__revoke", prefixes=["access-"])
        results = await asyncio.gather(*(rig.call("crm__revoke", prefixes=[]) for _ in range(3)))
        assert [result.text for result in results] == ["revoked"] * 3

        await rig.start(crm={"url": remote.url + "?elsewhere"})
        assert "HTTP 401" in rig.status("crm").cause

        await rig.start(crm=entry)
        await rig.call("crm__revoke", prefixes=["access-", "refresh-"])
        assert "threadhand mcp login crm" in (await rig.call("crm__revoke", prefixes=[])).text


async def test_a_refused_login_names_the_cause_and_stores_nothing(rig):
    with Remote("guarded") as remote:
        rig.write(crm={"url": remote.url})
        shown = asyncio.Queue()
        attempt = asyncio.create_task(login(rig.home, {}, "crm", shown.put_nowait, typed_lines=nothing_typed()))
        asked = httpx.URL(re.search(r"http\S+", await shown.get())[0]).params
        async with httpx.AsyncClient(timeout=60) as browser:
            stray = await browser.get(asked["redirect_uri"], params={"code": "x", "state": "other"})
            await browser.get(asked["redirect_uri"], params={"error": "access_denied", "state": asked["state"]})
        assert stray.status_code == 400
        with pytest.raises(ToolError, match=r"Access was not granted \(access_denied\)"):
            await attempt
    assert not (rig.home / "mcp-tokens").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("nope", "It has: local"), ("local", "OAuth is for HTTP servers"), ("own", "!connect own")]
)
async def test_a_login_needs_a_shared_http_server(rig, name, message):
    rig.write(local={"command": "x"}, own={"url": "https://notes.example/mcp", "identity": "personal"})
    with pytest.raises(ToolError, match=message):
        await login(rig.home, {}, name, print, typed_lines=nothing_typed())
