"""How soon the console shows a long thread, a large diff and a token, and what open pages cost."""

import asyncio
import json
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import psutil
from aiohttp import web

from tests.bench.report import Report
from tests.bench.sizes import FULL
from tests.stories.bots import Process
from tests.web.browser import connected, running_chromium, sees, send
from tests.web.conftest import Client
from threadhand.cli.web import free_port
from threadhand.features.web.live import MAX_PAGES
from threadhand.features.web.platform import OPERATOR, WEB, channel_of
from threadhand.features.web.store import SignIn, SignIns
from threadhand.session import events as ev
from threadhand.session.journal import Journals
from threadhand.session.log import Thread
from threadhand.session.messages import ToolCall
from threadhand.store.store import open_store
from threadhand_tools.network.http_server import http_server
from threadhand_tools.tool import FileChange, Preview

PERSON = ev.Person("bench", "bench")
NOTE_PAINT = """window.painted = new Promise(done => addEventListener("load", () => {
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
}))"""
NOTE_ARRIVALS = """() => {
    window.arrivals = [];
    new MutationObserver(() => arrivals.push(Date.now())).observe(document.querySelector("#reply"), {childList: true});
}"""


async def console(sizes):
    """The web console"""
    calls, files, people, seconds = (1_000, 200, 10, 26) if sizes == FULL else (100, 5, 1, 0.5)
    report, model, port = Report(), _Model(), free_port()
    origin = f"http://localhost:{port}"
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()), "home")
        model_port = await stack.enter_async_context(
            http_server([web.post("/v1/chat/completions", model.answer)], "127.0.0.1", 0)
        )
        long, large, link, others = await _fill(home, calls, files, people)
        settings = f'web_port = {port}\nmodel = "bench"\nbase_url = "http://127.0.0.1:{model_port}/v1"\n'
        (home / "config.toml").write_text(settings)
        bot = Process(home, command="web")
        await bot.start()
        stack.push_async_callback(bot.kill)
        while "console is at" not in bot.log:
            bot.check()
            await asyncio.sleep(0.1)
        browser = await stack.enter_async_context(connected(stack.enter_context(running_chromium())))
        page = await browser.signed_in(f"{origin}/sign-in#{link}")
        await page.add_init_script(NOTE_PAINT)
        report.table.append(("Page", "CPU of the bot and the browser, first time", "Again (median)"))

        for claim, path, selector, count in (
            (f"A thread of {calls:,} calls shows", long, ".item.call", calls),
            (f"A diff of {files} files shows", large, ".changed", files),
        ):
            runs = [await _time_to_show(page, origin + path) for _ in range(sizes.repeats + 1)]
            times, cpu = zip(*runs, strict=True)
            report.table.append((claim, *(f"{each * 1_000:.0f} ms" for each in (cpu[0], statistics.median(cpu[1:])))))
            while await page.locator("#earlier .pending").count():
                await page.evaluate("scrollTo(0, 0)")
            assert await page.locator(selector).count() == count
            report.under_ms(f"{claim}, the first time after a start", times[0], 500)
            report.under_ms(f"{claim} again (median)", statistics.median(times[1:]), 500)

        await page.goto(f"{origin}/threads/new")
        await send(page, "count")
        report.under_ms("A token reaches the page (median of 20)", await _token_delay(page, model), 100)

        http = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), connector=aiohttp.TCPConnector(limit=0))
        await stack.enter_async_context(http)
        for path, secret in others:
            client = Client(http, SimpleNamespace(origin=origin, port=port))
            await client.sign_in(f"#{secret}")
            for _ in range(MAX_PAGES):
                stream = await stack.enter_async_context(client.open(f"{path}/events"))
                await stream.content.readuntil(b"event: items")
        pages = people * MAX_PAGES
        process = psutil.Process(bot.process.pid)
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(seconds)
        share = 100 * (sum(process.cpu_times()[:2]) - before) / seconds
        report.at_most(f"The bot with {pages} pages open at rest: at most 5% of a core", share, 5, "%")
    return report


async def _time_to_show(page, address):
    await page.goto("about:blank")
    before = _cpu_seconds()
    await page.goto(address)
    seconds = await page.evaluate("painted") / 1_000
    return seconds, sum(used - before.get(pid, 0) for pid, used in _cpu_seconds().items())


def _cpu_seconds():
    """By process. Playwright's own driver is among them."""
    found = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found[child.pid] = sum(child.cpu_times()[:2])
    return found


class _Model:
    """Streams each word as it is given."""

    def __init__(self):
        self.words = asyncio.Queue()

    async def answer(self, request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        word = True
        while word:
            word = await self.words.get()
            choice = {"index": 0, "delta": {"content": word}, "finish_reason": None if word else "stop"}
            await response.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        return response


async def _token_delay(page, model):
    model.words.put_nowait("Counting: ")
    await sees(page, "Counting:")
    await page.evaluate(NOTE_ARRIVALS)
    delays = []
    for number in range(20):
        began = time.time()
        model.words.put_nowait(f"w{number}. ")
        await sees(page, f"w{number}.")
        delays.append(await page.evaluate("arrivals.at(-1)") / 1_000 - began)
    model.words.put_nowait("")
    await sees(page, "Done")
    return statistics.median(delays)


async def _fill(home, calls, files, people):
    """Returns the paths of a long thread and a large card, a link's secret, and a path and a secret for each person."""
    store = await open_store(home, None)

    async def begin(name, person=PERSON):
        thread = Thread(WEB, channel_of(OPERATOR, person.id), name)
        await store.sessions.create(thread.session, thread, person)
        journal = await Journals(store.log).open(thread.session)
        await journal.append(ev.Said(person, name))
        return journal

    async def link_for(person):
        return await SignIns(store.database).new_link(SignIn(OPERATOR, person, "/"))

    long = await begin("long")
    for number in range(calls):
        seq, path = long.state.seq + 1, f"src/module_{number}.py"
        made = ToolCall("", "read_file", json.dumps({"path": path}))
        await long.append(ev.Replied(seq - 1, "bench", f"Next I read `{path}`, to see what it does.", (made,)))
        await long.append(ev.Finished(f"{seq}.0", "ok", "value = 1\n" * 200, path))
    await long.append(ev.Replied(long.state.seq, "bench", "That is all."))
    await long.append(ev.Ended("answered"))

    large, names = await begin("large"), [f"src/module_{number}.py" for number in range(files)]
    rows = "".join(f"{sign}def f{n}(x): return x * {n}  # Scales.\n" for sign in " -+ " for n in range(15))
    body = "".join(f"diff --git a/{n} b/{n}\n--- a/{n}\n+++ b/{n}\n@@ -1,45 +1,45 @@\n{rows}" for n in names)
    preview = Preview(f"{files} files", body, "diff", changes=tuple(FileChange(name, 15, 15) for name in names))
    await large.append(ev.Replied(1, "bench", "", (ToolCall("", "publish", "{}"),)))
    await large.append(ev.Asked("2.0", "approval", {}, preview))
    journals, others = [long, large], []
    for person in (ev.Person(f"other{number}", "other") for number in range(people)):
        journals.append(short := await begin("short", person))
        await short.append(ev.Replied(1, "bench", "Hello."), ev.Ended("answered"))
        others.append((f"/threads/{short.session}", await link_for(person)))
    for journal in journals:
        await journal.rest(journal.state.seq, [])
        await store.sessions.mark_delivered(journal.session, journal.state.seq)
    link = await link_for(PERSON)
    await store.close()
    return f"/threads/{long.session}", f"/threads/{large.session}/cards/3", link, others
