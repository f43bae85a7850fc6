"""How long one thread's large input can hold up all the others."""

import asyncio
import json
import time

import aiohttp

from tests.bench.report import Report
from tests.bench.scaling import code, prose
from tests.bench.served import served
from tests.standins.model import Raw, Reply, call
from tests.stories.unattended import Webhook, schedule
from tests.web.conftest import Site

TINY_BLOCKS = "# a\n\n- b\n\n> c\n\n"
SPARSE_TABLE = f"{'|a' * 20}\n{'|-' * 20}\n" + "|x\n" * 90 + "\n"
SLOW_TO_COLOUR = "```js\n" + "/*\n" * 19_000 + "```"
COMMAND_BYTES = 19_000


async def stalls(sizes):
    """The event loop's longest stall"""
    report = Report()
    for platform in sizes.platforms:
        async with (
            served(platform, "watched") as team,
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http,
        ):
            cases = _cases(sizes, Site(team, http), Webhook(team, match=".*failed.*"))
            places = [team.chat.channel(f"room{number}") for number in range(len(cases))]
            await team.start()
            for name, case in cases.items():
                began = time.monotonic()
                await case(team, places.pop())
                await asyncio.sleep(0.1)
                report.under_ms(f"{platform}, {name}", team.bot.longest_stall(began), 100)
    return report


def _cases(sizes, site, webhook):
    return {
        "an ordinary request": _ordinary,
        "a message of 99,000 characters": _long_message,
        "a 10 MB diff on a card": lambda team, place: _large_diff(team, place, sizes.diff_bytes),
        "a call with 1 MB of JSON": _large_call,
        "a 100 KB answer of tiny blocks": lambda team, place: _answer(team, place, TINY_BLOCKS, 100_000),
        "a 59 KB one, the longest that is split": lambda team, place: _answer(team, place, TINY_BLOCKS, 59_000),
        "a 59 KB one of wide tables with short rows": lambda team, place: _answer(team, place, SPARSE_TABLE, 59_000),
        "the page of 57 KB of code that is slow to colour": lambda team, place: _slow_page(team, place, site),
        "a 19 KB command": _long_command,
        "a 400 KB cron line": _long_cron,
        "a 900 KB webhook that `.*failed.*` does not match": lambda team, place: _large_webhook(webhook),
    }


async def _approved(team, place, reply):
    done = f"Call {len(team.model.requests)} is done."
    team.model.script(reply, done)
    thread = await team.ask("Do it.", place)
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.sees(thread, done)
    return thread


async def _ordinary(team, place):
    thread = await _approved(team, place, Reply(calls=[call("run_shell", command="touch made")]))
    assert (team.workspace(thread) / "made").exists()


async def _large_diff(team, place, size):
    """One small call that changes every line of a large file."""
    # A thread has no workspace until it uses a tool.
    thread = await _approved(team, place, Reply(calls=[call("write_file", path="large.txt", content="")]))
    await team.settled(thread)
    file = team.workspace(thread) / "large.txt"
    lines = size // 2 // len("0000000 the old line of a large generated file\n-")
    file.write_text("".join(f"{number:07} the old line of a large generated file\n" for number in range(lines)))
    edit = call("edit_file", path=file.name, old_text="old", new_text="new", replace_all=True)
    await _approved(team, thread, Reply(calls=[edit]))
    assert len(await team.file(thread, ".diff")) > size * 0.99
    assert "old" not in file.read_text()


async def _long_message(team, place):
    text = " ".join(map(prose, range(1_000)))[:99_000]
    await team.turn(text, "I have read it.", place=place)
    assert len(team.prompt) > 90_000


async def _large_call(team, place):
    text = "".join(map(code, range(400)))[:1_000_000]
    team.model.script(Reply(calls=[call("write_file", path="large.py", content=text)]), "Left.")
    thread = await team.ask("Write it.", place)
    await team.card(thread)
    assert len(await team.file(thread, ".diff")) > len(text)
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)


async def _answer(team, place, block, size):
    text = block * (size // len(block))
    deltas = [{"content": text[at : at + 100]} for at in range(0, len(text), 100)]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    team.model.script(Raw([*chunks, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]))
    thread = await team.ask("Tell me at length.", place)
    assert (await team.file(thread, "answer.md")).decode().strip() == text.strip()
    return thread


async def _slow_page(team, place, site):
    thread = await _answer(team, place, SLOW_TO_COLOUR, len(SLOW_TO_COLOUR))
    assert (await (await site.client()).text(site.path(thread))).count("/*") >= SLOW_TO_COLOUR.count("/*")


async def _long_cron(team, place):
    await team.turn("Schedule it.", schedule(cron=f"0 {'9,' * 200_000}9 * * *", prompt="Report."), "No.", place=place)
    assert "A cron line has at most" in team.results[-1]


async def _large_webhook(webhook):
    await webhook.listening()
    assert await webhook.send(json.dumps([{"step": number, "state": "passed"} for number in range(26_000)])) == 200


async def _long_command(team, place):
    """Just inside the length, and the number of steps, that the policy reads. The shell skips nearly all of it."""
    step = "cat a/b c d e f g h;"
    command = f"touch out; exit; {step * (COMMAND_BYTES // len(step))}"
    thread = await _approved(team, place, Reply(calls=[call("run_shell", command=command)]))
    assert (team.workspace(thread) / "out").exists()
