"""The page of a person's accounts, and the callback."""

import html
import json
import re

from yarl import URL

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import begin, link_in, logins_of, paste

__all__ = ["notes", "oidc"]


async def press(client, answer, label):
    action = re.search(rf'value="([^"]+)"[^>]*>{label}<', json.loads(answer.content_text)["html"])[1]
    return await client.post("/act", action=action)


async def test_a_person_connects_and_disconnects_in_the_console(site, team, oidc, notes):
    await team.start()
    dana, sam = await site.client(), await site.client(team.sam)
    assert 'value="connect notes"' in await dana.text("/accounts")
    begun = await press(dana, await dana.post("/command", place="web", command="connect notes"), "Sign in")
    link = html.unescape(re.search(r'href="([^"]+)"', json.loads(begun.content_text)["html"])[1])
    address = await oidc.consent(link, "dana")
    assert address.startswith(f"{site.origin}/callback?")
    from_provider = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert "Connected notes as dana@" in (await dana.get(URL(address).raw_path_qs, from_provider)).content_text
    await team.sees(team.chat.direct(team.dana), "Connected notes as dana@")
    assert "connected as dana@example.com" in await dana.text("/accounts")
    assert "dana@" not in await sam.text("/accounts")
    assert "revoked" in (await dana.post("/command", place="web", command="disconnect notes")).content_text


async def test_the_callback_connects_only_for_who_began_the_sign_in(site, team, oidc, notes):
    await team.start()
    sam, begun = await site.client(team.sam), await begin(team, team.dana)
    forwarded = await oidc.consent(link_in(begun), "sam")
    assert "If somebody sent you the link" in await site.stranger().text(URL(forwarded).raw_path_qs)
    assert "Somebody else began" in (await sam.get(URL(forwarded).raw_path_qs)).content_text
    assert "has been used" in await paste(team, team.dana, begun, forwarded)
    assert (await logins_of(team.dana), await logins_of(team.sam)) == ([], [])

    begun = await begin(team, team.dana)
    address = await oidc.consent(link_in(begun), "dana")
    assert "Paste the address" in await site.stranger().text(URL(address).raw_path_qs)
    assert "Connected notes as dana@" in await paste(team, team.dana, begun, address)
