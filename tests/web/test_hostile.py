"""What a model wrote, and what other sites try, in a real browser. Every site here is the test's own."""

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from tests.web.browser import press, sees, send
from threadhand_tools.network.http_server import http_server

pytestmark = pytest.mark.needs("chromium", "bwrap", "git")


@pytest.fixture
async def elsewhere():
    """Another server on loopback. It notes each request, and answers with an empty page."""
    asked = []

    async def answer(request):
        asked.append(request)
        return web.Response(text="<title>Elsewhere</title>", content_type="text/html")

    async with http_server([web.route("*", "/{rest:.*}", answer)], "127.0.0.1", 0) as port:
        yield port, asked


async def test_what_a_model_a_file_or_a_person_wrote_stays_text(site, team, browser, elsewhere):
    port, asked = elsewhere
    other = f"http://other.test:{port}"
    hostile = f'"><img src="{other}/a" class=made><script class=made>fetch("{other}/b")</script>'
    hostile += '<b class=made hx-post="/act" hx-trigger="load" data-load="/audit">'
    markdown = f"{hostile}\n\n![leak]({other}/c) [run](javascript:alert(1)) [own](/sign-out)\n\n```{hostile}\n{hostile}"
    await team.start(rules=[{"tool": "send_file", "action": "allow"}])
    team.model.script(
        Reply(markdown, [call("write_file", path="<i class=made>.svg", content=f"{hostile}\u202e\n")]),
        Reply(calls=[call("send_file", path="<i class=made>.svg")]),
        markdown,
    )
    thread = await team.ask(hostile)
    await team.card(thread)
    page = await browser.signed_in(await site.link())
    made = page.locator("main :is(.made, img, script, a[href^=javascript], a[href='/sign-out'])")

    await page.locator(".waiting a").click()
    await expect(page.locator("td.text")).to_have_text(f"{hostile}⟨U+202E⟩")
    await expect(made).to_have_count(0)
    await press(page, "Approve")
    await expect(page.locator(".receipt")).to_be_visible()
    await page.locator("summary", has_text="write_file").click()
    await expect(page.locator(".details")).to_contain_text(hostile)
    await expect(page.locator(".reply").last).to_contain_text(hostile)
    await expect(made).to_have_count(0)
    async with page.expect_download():
        await page.locator(".file a").click()
    for path in ("/", "/audit"):
        await page.goto(site.origin + path)
        await sees(page, "class=made")
        await expect(made).to_have_count(0)
    assert asked == []

    # Should an escape ever be missed, the content policy still holds.
    ran = await page.evaluate(
        """source => new Promise(done => {
            document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}));
            Object.assign(new Image(), {onerror: () => done(window.ran), src: source});
        })""",
        f"{other}/d",
    )
    assert (ran, asked) == (None, [])
    await page.close()
    browser.faults.clear()


@pytest.mark.parametrize("name", ["localhost", "other.test"])
async def test_a_page_on_another_port_or_site_can_neither_read_nor_decide(site, team, browser, elsewhere, name):
    await team.start()
    team.model.script(shell("touch made"))
    thread = await team.ask("make it")
    await team.card(thread)
    page = await browser.signed_in(await site.link(place=thread))
    approve = await page.get_by_role("button", name="Approve", exact=True).get_attribute("value")
    address = page.url

    await page.goto(f"http://{name}:{elsewhere[0]}/")
    outcomes = await page.evaluate(
        """async ([origin, address, action]) => {
            const body = new FormData();
            body.set("action", action);
            const tried = (promise) => promise.then(() => "got it", () => "refused");
            await tried(fetch(`${origin}/act`, {method: "POST", body, credentials: "include", mode: "no-cors"}));
            const stream = new EventSource(`${address}/events`, {withCredentials: true});
            return Promise.all([
                tried(fetch(address, {credentials: "include"})),
                tried(new Promise((onopen, onerror) => Object.assign(stream, {onopen, onerror}))),
            ]);
        }""",
        [site.origin, address, approve],
    )
    assert outcomes == ["refused", "refused"]
    async with page.expect_response(address) as framed:
        await page.set_content(f'<iframe src="{address}"></iframe><a href="{address}">A link from chat</a>')
    assert (await framed.value).status == 403

    await page.get_by_role("link").click()
    await sees(page, "Approval needed")
    browser.faults.clear()


async def test_it_works_on_a_named_host_with_no_tls_and_no_address_steers_it(site, team, browser, elsewhere):
    await team.start(web_url=f"http://console.test:{site.port}")
    other = f"http://other.test:{elsewhere[0]}"
    link = (await site.link()).replace("#", f"?next={other}&gatewayUrl={other}#")

    page = await browser.signed_in(link)
    await page.goto(f"{site.origin}/threads/new?text=steered")
    await expect(page.get_by_label("Message", exact=True)).to_be_empty()
    team.model.script("Hello.")
    await send(page, "hello")
    await sees(page, "Hello.")
    assert elsewhere[1] == []
    await page.goto(link)
    await sees(page, "This link has been used")
    assert "#" not in page.url


async def test_hidden_tabs_give_up_their_streams_and_catch_up_when_shown(site, team, browser):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    tabs = [await browser.signed_in(await site.link(place=thread))]
    # Headless Chromium shows every tab at once.
    set_hidden = """value => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""

    for _ in range(6):
        await tabs[-1].evaluate(set_hidden, True)
        tabs.append(await tabs[0].context.new_page())
        await tabs[-1].goto(tabs[0].url)
    await team.turn("more", "More.", place=thread)

    await sees(tabs[-1], "More.")
    await tabs[0].evaluate(set_hidden, False)
    await sees(tabs[0], "More.")
