"""A page costs no more than what it shows, whatever a model wrote and however many threads there are."""

import asyncio
import html
import re
from contextlib import AsyncExitStack
from itertools import count

import pytest

from threadhand.chat.lookups import looked_up, shared_lookups
from threadhand.features.web import allowance, colours, live, markup


def test_a_long_address_that_many_links_share_does_not_multiply():
    text = f"[a]: http://a.test/{'x' * 5_000}\n\n{'[a] ' * 1_000}"
    assert len(markup.markdown(text)) < 2 * len(text)
    assert 'href="http://a.test/"' in markup.markdown("[a]\n\n[a]: http://a.test/")


def test_code_that_a_lexer_is_slow_on_stays_plain_and_the_next_is_coloured(monkeypatch):
    monkeypatch.setattr(colours, "MAX_SECONDS", 0.1)
    slow = "/*\n" * 19_000 + "<"
    assert markup.code(slow, "js") == html.escape(slow)
    shown = markup.code(text := 'return "é<\U0001f600"  # Done.\n1', "python")
    assert '<span class="tk">return</span>' in shown and html.unescape(re.sub("<.*?>", "", shown)) == text


async def test_a_page_that_has_used_its_time_shows_the_rest_as_written(monkeypatch):
    def draw():
        allowance.begin_page()
        return [markup.markdown("**one**"), markup.markdown("**two**"), markup.code("return", "python")]

    monkeypatch.setattr(allowance, "MAX_PAGE_SECONDS", 1e-9)
    first, *rest = await asyncio.to_thread(draw)
    assert "<strong>" in first and rest == ['<pre tabindex="0">**two**</pre>', "return"]


async def test_past_the_most_pages_a_persons_oldest_is_closed_and_nobody_elses(site, team, monkeypatch):
    monkeypatch.setattr(live, "MAX_PAGES", 2)
    await team.start()
    thread = await team.turn("hello", "Hello.")
    dana, sam = await site.client(team.dana), await site.client(team.sam)
    async with AsyncExitStack() as stack:
        streams = []
        for client in (sam, dana, dana, dana):
            streams.append((await stack.enter_async_context(client.open(f"{site.path(thread)}/events"))).content)
            await streams[-1].readuntil(b"event: items")
        assert b"newer pages" in await streams.pop(1).read()
        await team.turn("again", "Once more.", place=thread)
        for stream in streams:
            assert (await stream.readuntil(b"Once more.")).endswith(b"Once more.")


@pytest.mark.parametrize("platform", ["slack", "discord"])
async def test_the_inbox_makes_no_call_to_the_platform_for_each_thread(site, team, platform):
    closed = team.chat.channel("payroll", members=[team.dana])
    await team.start()
    sam, costs = await site.client(team.sam), []
    calls, kind = (
        (team.chat.server.calls, "conversations.members")
        if platform == "slack"
        else (team.chat.traffic.calls, "look_up")
    )
    for threads in (1, 3):
        for _ in range(threads):
            await team.settled(await _asked(team, team.channel))
            await team.settled(await _asked(team, closed))
        await sam.text("/")
        before = calls[kind]
        await sam.text("/")
        costs.append(calls[kind] - before)

    assert 0 < costs[1] < costs[0] + 3  # Each channel has three threads more.


async def _asked(team, channel):
    team.model.script("Hello.")
    return await team.ask("hello", channel)


async def test_an_answer_is_not_kept_for_a_task_that_outlives_its_job():
    numbers = count()

    async def ask():
        return next(numbers)

    with shared_lookups():
        assert [await looked_up("it", ask) for _ in range(2)] == [0, 0]
        later = asyncio.create_task(looked_up("it", ask))
    assert await later == 1


async def test_a_strangers_damaged_form_gets_a_reason(site, team):
    await team.start()
    headers = {"Origin": site.origin, "Content-Type": "multipart/form-data; boundary=b"}
    for head in ("no colon", f"Long: {'x' * 200_000}", 'Content-Disposition: form-data; name="_charset_"'):
        body = f"--b\r\n{head}\r\n\r\n{'x' * 40}\r\n--b--\r\n".encode()
        async with site.stranger().open("/sign-in", "POST", headers, data=body) as response:
            assert (response.status, "Reload the page" in await response.text()) == (400, True), head[:20]
