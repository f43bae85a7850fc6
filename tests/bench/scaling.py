"""Times the same steps at a usual size and at ten times that, on real code and prose from Python's own library."""

import asyncio
import sysconfig
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import psutil

from tests.bench.machine import bare_environment, cpu_seconds
from tests.bench.report import Report
from tests.stories.bots import PROGRAM

FACTOR = 10
MAX_STALL_MS = 100
SHORTEST_SECONDS = 0.05
"""A quicker step counts as this long, since the ratio of two such times is mostly noise."""


@cache
def modules():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [text for path in paths if (text := path.read_text(errors="replace")[:6_000]).count("import ") > 1]


@cache
def paragraphs():
    return [" ".join(each.split()) for text in topics.values() for each in text.split("\n\n") if len(each) > 200]


def code(number):
    return f"# Module {number}\n{modules()[number % len(modules())]}\n"


def prose(number):
    return paragraphs()[number % len(paragraphs())]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    stall: float | None
    """None for a step that does not run in `serve`."""


class Stopwatch:
    def __init__(self, team):
        self._team, self.timings = team, {}

    @asynccontextmanager
    async def step(self, name):
        """The CPU is that of `serve` and of the programs that it runs outside a sandbox."""
        bot = self._team.bot
        began, before = time.monotonic(), cpu_seconds(bot.process.pid)
        yield
        seconds, cpu = time.monotonic() - began, cpu_seconds(bot.process.pid) - before
        self.timings[name] = Timing(seconds, cpu, bot.longest_stall(began))

    async def command(self, name, *words):
        """Runs `threadhand` on the team's home, and returns what it printed."""
        home, pipe = self._team.home, asyncio.subprocess.PIPE
        environ = bare_environment(home.parent) | {"THREADHAND_HOME": str(home)}
        began, before = time.monotonic(), sum(psutil.Process().cpu_times()[2:4])
        process = await asyncio.create_subprocess_exec(
            PROGRAM, *words, env=environ, cwd=home.parent, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        printed, complaint = await process.communicate()
        assert process.returncode == 0, complaint.decode()
        self.timings[name] = Timing(time.monotonic() - began, sum(psutil.Process().cpu_times()[2:4]) - before, None)
        return printed.decode()


async def at_two_sizes(measure, usual):
    """`measure(size)` returns a `Stopwatch`'s timings."""
    small, large = await measure(usual), await measure(usual * FACTOR)
    report = Report(table=[("Step", "ms", "CPU ms", "Tenfold: ms", "CPU ms", "Longest stall ms")])
    growth, stalls = {}, {}
    for name, first in small.items():
        second = large[name]
        growth[name] = second.cpu_seconds / max(first.cpu_seconds, SHORTEST_SECONDS)
        if second.stall is not None:
            stalls[name] = max(first.stall, second.stall)
        figures = (first.seconds, first.cpu_seconds, second.seconds, second.cpu_seconds, stalls.get(name))
        report.table.append((name, *("" if each is None else f"{each * 1_000:,.0f}" for each in figures)))
    steepest, longest = max(growth, key=growth.get), max(stalls, key=stalls.get)
    report.at_most(f"Tenfold size: at most 12 times the CPU (steepest: {steepest})", growth[steepest], 12, "×")
    report.under_ms(f"The event loop's longest stall ({longest})", stalls[longest], MAX_STALL_MS)
    return report
