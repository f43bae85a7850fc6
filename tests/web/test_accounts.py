"""The page of a person's accounts, and the callback."""

import pytest
from playwright.async_api import expect
from yarl import URL

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import begin, link_in, logins_of, paste
from tests.web.browser import press

__all__ = ["notes", "oidc"]


@pytest.mark.needs("chromium")
async def test_a_person_connects_and_disconnects_in_a_browser(site, team, browser, notes):
    await team.start()
    page = await browser.signed_in(await site.link())
    await page.get_by_role("link", name="Accounts").click()
    await press(page, "Connect")
    await press(page, "Sign in")
    await page.get_by_role("link", name="Sign in to notes").click()
    await page.locator("[name=login]").fill("dana")
    await page.locator("[name=password]").fill("any")
    await press(page, "Sign-in")
    await press(page, "Continue")
    await expect(page.get_by_text("Connected notes as dana@example.com")).to_be_visible()
    await team.sees(team.chat.direct(team.dana), "Connected notes as dana@")

    await page.get_by_role("link", name="Your accounts").click()
    await expect(page.get_by_text("connected as dana@example.com")).to_be_visible()
    assert "dana@" not in await (await site.client(team.sam)).text("/accounts")
    await press(page, "Disconnect")
    await press(page.get_by_role("dialog"), "Disconnect")
    await expect(page.get_by_text("and revoked its tokens")).to_be_visible()
    await expect(page.get_by_text("not connected")).to_be_attached()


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
