"""Debian's Chromium, and a person at a page of it."""

import asyncio
import os
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright, expect

expect.set_options(timeout=60_000)
LINK = re.compile(r"https?://[\w.:]+/sign-in#[\w-]+")
FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-port=0"),
    # Names under .test are further sites on loopback. No other name but localhost is looked up.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
)


@contextmanager
def running_chromium():
    """Yields its address. It is a process of its own, so that tests with different event loops can share it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile, Path(profile, "log").open("w+") as log:
        argv = [shutil.which("chromium"), *FLAGS, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            try:
                yield _address(process, Path(log.name))
            finally:
                process.terminate()


def _address(process, log):
    while not (found := re.search(r"DevTools listening on (\S+)\n", log.read_text())):
        try:
            process.wait(0.05)
        except subprocess.TimeoutExpired:
            continue
        raise AssertionError(log.read_text())
    return found[1]


class Browser:
    def __init__(self, chromium):
        self._chromium, self.contexts, self.faults = chromium, [], []

    async def page(self):
        """A page with cookies of its own."""
        context = await self._chromium.new_context(viewport={"width": 1280, "height": 800}, locale="en-GB")
        context.set_default_timeout(60_000)
        context.on("weberror", lambda fault: self.faults.append(str(fault.error)))
        context.on("console", lambda said: "Content Security Policy" in said.text and self.faults.append(said.text))
        self.contexts.append(context)
        return await context.new_page()

    async def signed_in(self, link):
        page = await self.page()
        await page.goto(link)
        await press(page, "Sign in")
        await expect(page.get_by_role("navigation", name="Pages")).to_be_visible()
        await page.wait_for_load_state()
        return page


@asynccontextmanager
async def connected(address):
    async with async_playwright() as playwright:
        browser = Browser(await playwright.chromium.connect_over_cdp(address))
        try:
            yield browser
        finally:
            await asyncio.gather(*(context.close() for context in browser.contexts))


async def press(place, label):
    await place.get_by_role("button", name=label, exact=True).click()


async def send(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await press(page, "Send")


async def sees(page, text):
    await expect(page.locator("body")).to_contain_text(text, use_inner_text=True)


async def is_presentable(page, name):
    """Wide and light, then narrow and dark: axe finds nothing serious, and the page does not scroll sideways.

    With WEB_SCREENSHOTS set to a folder, it also saves a picture of each.
    """
    for width, scheme in ((375, "dark"), (1280, "light")):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("WEB_SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{width}.png", caret="initial")
        found = (await Axe().run(page)).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert not [(each["id"], [node["html"] for node in each["nodes"][:3]]) for each in serious], (name, width)
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, width)
