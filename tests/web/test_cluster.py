"""A browser's thread on a worker, which has no connection to the browser."""

import pytest
from playwright.async_api import expect

from tests.cluster.conftest import cluster, postgres, temporal
from tests.standins.model import Hold, Reply, call
from tests.web.browser import press, sees, send
from tests.web.conftest import Site

__all__ = ["cluster", "postgres", "temporal"]

pytestmark = [pytest.mark.needs("chromium", "bwrap", "git"), pytest.mark.timeout(600)]


async def test_a_worker_streams_to_the_page_and_goes_on_while_the_gateway_restarts(cluster, http, browser):
    site, hold = Site(cluster, http), Hold()
    await cluster.launch(workers=1)
    page = await browser.signed_in(await site.link())
    await page.goto(f"{site.origin}/threads/new")
    schedule = call("schedule", action="create", cron="0 9 * * *", prompt="Look at the tides")
    cluster.model.script(Reply("From a worker", [schedule], hold=hold), "It is set up.")

    await send(page, "every day")
    await expect(page.locator("#reply")).to_have_text("From a worker")
    await cluster.kill()
    await sees(page, "Reconnecting")
    hold.release()
    await cluster.start()
    await press(page, "Approve")

    await sees(page, "It is set up.")
    assert "Scheduled as" in cluster.results[-1]
    await page.goto(f"{site.origin}/usage")
    await expect(page.locator(".figures")).to_contain_text("1 card")
