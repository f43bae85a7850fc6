"""What background processes cost while they sleep, and whether a command's output holds up other threads."""

import asyncio
import time

import psutil

from tests.bench.machine import cpu_seconds
from tests.bench.report import Report
from tests.bench.served import served
from tests.bench.sizes import FULL
from tests.standins.model import Reply, call

THREADS, IDLE_SECONDS, PRINTED_MB = 100, 20, 50
SETTLE_SECONDS = 3
OUTPUTS = {
    "progress bars": (r"yes 'Downloading [=====>    ] 45% 12.3 MB/s' | tr '\n' '\r'", 1),
    "backspaces": (r"printf %9000s; yes | tr '\n' '\b'", 0.1),
}
"""Each command, and its share of `PRINTED_MB`."""


async def processes(sizes):
    """Background processes"""
    threads, idle_seconds = (THREADS, IDLE_SECONDS) if sizes == FULL else (2, 0.5)
    report = Report()
    share = await _sleeping(threads, idle_seconds)
    report.at_most(f"{threads} threads, each with a sleeping process, use at most 5% of a core", share * 100, 5, "%")
    return report


async def output(sizes):
    """Noisy output"""
    report, megabytes = Report(), PRINTED_MB if sizes == FULL else 1
    async with served("Slack", "watched") as team:
        await team.start(approval_mode="auto")
        await _run(team, "true")
        for name, (line, part) in OUTPUTS.items():
            began = time.monotonic()
            await _run(team, f"({line}) | head -c {int(megabytes * part * 1e6)}", timeout=600)
            assert "[Exit code 0" in team.results[-1], team.results[-1][-300:]
            report.under_ms(
                f"The longest stall in {megabytes * part:g} MB of {name}", team.bot.longest_stall(began), 100
            )
    return report


async def _sleeping(threads, idle_seconds):
    async with served("Slack", "unpaced") as team:
        await team.start(approval_mode="auto")
        for _ in range(threads):
            await _run(team, "sleep 900", timeout=0)
        await asyncio.sleep(SETTLE_SECONDS)
        pid = team.bot.process.pid
        before = cpu_seconds(pid)
        await asyncio.sleep(idle_seconds)
        share = (cpu_seconds(pid) - before) / idle_seconds
        assert [each.name() for each in psutil.Process(pid).children(recursive=True)].count("sleep") == threads
    return share


async def _run(team, line, **arguments):
    await team.turn("Run it.", Reply(calls=[call("run_shell", command=line, **arguments)]), "It ran.")
