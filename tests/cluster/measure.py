"""The cost of a wake-up, and the time that a takeover takes: `python -m tests.cluster.measure`. Linux only."""

import asyncio
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.cluster.servers import Temporal, Workers
from tests.standins.model import ModelStandIn, Reply, call
from tests.standins.slack import SlackStandIn
from tests.store.servers import Postgres
from tests.stories.bots import Process
from tests.stories.team import Team
from threadhand.session.events import Claimed, Replied, Said
from threadhand.store.store import open_store

WARM_UP, MEASURED = 3, 30
TAKEOVERS = 3


def cpu_seconds(processes):
    fields = [Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


async def measure(home, url, temporal):
    home.mkdir()
    async with SlackStandIn() as chat, ModelStandIn() as model:
        chat.rate_limited, model.respond = False, lambda request: "Hello."
        team = Team(chat, model, home)
        team.bot = Process(home)
        team.configure(database_url=url, temporal_address=temporal and temporal.address)
        store = await open_store(home, url)

        async def turns(place, numbers):
            for number in numbers:
                await team.ask("hello", place)
                await team.until(lambda: team.texts(place).count("Hello.") > number)  # noqa: B023 (awaited at once)
                await asyncio.sleep(0.5)  # The workflow ends, so that the next message starts another.

        try:
            async with Workers(home, 2 if temporal else 0) as workers:
                await team.start()
                place = await team.turn("hello")
                await turns(place, range(1, WARM_UP))
                groups = [
                    [team.bot.process, *(each.process for each in workers)],
                    [temporal.process] if temporal else [],
                ]
                before = list(map(cpu_seconds, groups))
                await turns(place, range(WARM_UP, WARM_UP + MEASURED))
                cpu = [(cpu_seconds(group) - was) / MEASURED * 1000 for group, was in zip(groups, before, strict=True)]
            entries = await store.log.read(team.session(place))
        finally:
            await team.bot.kill()
            await store.close()
    stored = [entry.at for entry in entries if isinstance(entry.event, Said)]
    called = [entry.at - entry.event.seconds for entry in entries if isinstance(entry.event, Replied)]
    waits = [(end - start) * 1000 for start, end in zip(stored, called, strict=True)][WARM_UP:]
    figures = (statistics.median(waits), statistics.quantiles(waits, n=10)[-1], *cpu)
    print(f"| {home.name} |", " | ".join(f"{figure:.0f} ms" for figure in figures), "|")


async def takeover(home, url, temporal, how):
    """Seconds from the signal, sent mid-command, until the other worker's answer stands in the thread."""
    home.mkdir()
    async with SlackStandIn() as chat, ModelStandIn() as model:
        model.script(Reply(calls=[call("run_shell", command="touch begun; sleep 600", timeout=600)]), "All done.")
        team = Team(chat, model, home)
        team.bot = Process(home)
        team.configure(database_url=url, temporal_address=temporal.address, approval_mode="auto")
        store = await open_store(home, url)
        try:
            async with Workers(home) as workers:
                await team.start()
                place = await team.ask("begin")
                await team.until((team.workspace(place) / "begun").exists)
                events = [entry.event for entry in await store.log.read(team.session(place))]
                claims = [event for event in events if isinstance(event, Claimed)]
                workers.named(claims[-1].worker).process.send_signal(how)
                began = time.monotonic()
                await team.sees(place, "All done.")
                return time.monotonic() - began
        finally:
            await team.bot.kill()
            await store.close()


async def main():
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Temporal(Path(folder)) as temporal:
        print("| Mode | Median | 90th percentile | Threadhand's CPU | Temporal's CPU |")
        await measure(Path(folder, "One process"), await postgres.new_database(), None)
        await measure(Path(folder, "Cluster"), await postgres.new_database(), temporal)
        for how in (signal.SIGKILL, signal.SIGSTOP):
            homes = [Path(folder, f"{how.name}-{number}") for number in range(TAKEOVERS)]
            times = [await takeover(home, await postgres.new_database(), temporal, how) for home in homes]
            print(f"Takeover after {how.name}: {min(times):.0f} to {max(times):.0f} s")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    asyncio.run(main())
