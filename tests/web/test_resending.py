"""A typed command that the page sends twice."""

import re

import pytest

from tests.web.browser import press, sees, send


async def test_a_command_that_is_sent_again_runs_once(site, team):
    await team.start()
    client = await site.client(team.dana)
    team.model.script("Hello.")
    path = await client.start_thread("hello")
    await client.shows(path, "Hello.")

    async def answer(key):
        response = await client.post("/send", session=path.rpartition("/")[2], key=key * 32, text="!help")
        assert response.ok, response.content_text
        return response.content_text

    assert ["html" in await answer(key) for key in "bbc"] == [True, False, True]


@pytest.mark.needs("chromium")
async def test_a_refused_command_can_be_tried_again(site, team, browser):
    await team.start()
    page = await browser.signed_in(await site.link())
    await page.goto(f"{site.origin}/threads/new")
    async with page.expect_response("**/send") as first:
        await send(page, "!reload")
    await sees(page, "admin")
    async with page.expect_response("**/send") as second:
        await press(page, "Send")
    assert [(await each.value).status for each in (first, second)] == [403, 403]


async def test_a_command_that_starts_no_thread_lists_none(site, team):
    await team.start()
    client = await site.client(team.dana)
    listed = set(re.findall(r'href="/threads/\w+', await client.text("/")))
    assert (await client.post("/send", new="a" * 32, key="b" * 32, text="!help")).ok
    assert set(re.findall(r'href="/threads/\w+', await client.text("/"))) == listed
