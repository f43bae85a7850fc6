import html
import json
import re

import aiohttp
import pytest

from tests.stories.conftest import chat, model, project, team
from tests.stories.test_workspace import upstream
from tests.web.browser import LINK, connected, running_chromium
from threadhand.cli.web import free_port

__all__ = ["chat", "model", "project", "team", "upstream"]


@pytest.fixture
def platform():
    return "slack"


@pytest.fixture(scope="module")
def chromium():
    with running_chromium() as address:
        yield address


@pytest.fixture
async def browser(chromium):
    async with connected(chromium) as browser:
        yield browser
    assert browser.faults == []


class Client:
    """Asks as the console's own page does, without a browser."""

    def __init__(self, http, site):
        self._http, self._site, self.headers = http, site, {"Host": site.origin.partition("//")[2]}

    def open(self, path, method="GET", headers=None, **options):
        headers = {name: value for name, value in (self.headers | (headers or {})).items() if value is not None}
        return self._http.request(method, f"http://127.0.0.1:{self._site.port}{path}", headers=headers, **options)

    async def get(self, path, headers=None):
        async with self.open(path, headers=headers) as response:
            response.content_text = html.unescape((await response.read()).decode(errors="replace"))
            return response

    async def text(self, path):
        response = await self.get(path)
        assert response.status == 200, response.content_text
        return response.content_text

    async def post(self, path, headers=None, files=(), **fields):
        form = aiohttp.FormData(fields or {"nothing": ""}, default_to_multipart=True)
        for name, data in files:
            form.add_field("file", data, filename=name)
        async with self.open(path, "POST", {"Origin": self._site.origin} | (headers or {}), data=form) as response:
            response.content_text = await response.text()
            return response

    async def sign_in(self, link):
        response = await self.post("/sign-in", link=link.partition("#")[2], confirm="yes")
        if response.ok:
            self.headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]
            self.headers["X-Threadhand-Key"] = json.loads(response.content_text)["key"]
        return response

    async def start_thread(self, text, token="a" * 32, **more):
        """Returns the new thread's path."""
        response = await self.post("/send", new=token, key=token, text=text, **more)
        assert response.ok, response.content_text
        return json.loads(response.content_text)["go"]

    async def shows(self, path, text):
        """Waits until the page has the text, and returns the page."""
        async with self.open(f"{path}/events") as stream:
            while text not in (page := await self.text(path)):
                await stream.content.readany()
        return page

    async def action(self, path, label):
        return re.search(rf'value="([^"]+)"[^>]*>{label}<', await self.shows(path, f">{label}<"))[1]


class Site:
    """A team's bot with its console on."""

    def __init__(self, team, http):
        self.team, self._http, self.port = team, http, free_port()
        team.settings["web_port"] = self.port

    @property
    def origin(self):
        return self.team.settings.get("web_url") or f"http://localhost:{self.port}"

    async def link(self, person=None, place=None):
        team = self.team
        answer = await team.whispered(place or team.channel, "!web", by=person, mention=True)
        return LINK.search(json.dumps(answer.raw))[0]

    def stranger(self):
        return Client(self._http, self)

    async def client(self, person=None):
        client = self.stranger()
        assert (await client.sign_in(await self.link(person))).ok
        return client

    def path(self, place):
        return f"/threads/{self.team.session(place)}"


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield http


@pytest.fixture
def site(team, http):
    return Site(team, http)
