"""Threadhand beside its peers: the cost of a round, many sessions at once, storage and start-up."""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench import lineup
from tests.bench.lineup import AGENTS, BARE, LANGGRAPH, NANOBOT, THREADHAND
from tests.bench.machine import bare_environment, bytes_under
from tests.bench.report import Report
from tests.bench.script import ScriptedModel, reading, write_files

COMMANDS = 5


@dataclass(frozen=True)
class Run:
    start_seconds: float
    start_mib: float
    end_mib: float
    seconds: float
    cpu_seconds: float
    """This and `seconds` are counted from the first request to the last."""
    stored_bytes: int
    conversation_bytes: int
    results: list[list[str]]
    """What each session's tools gave."""


async def run(name, rounds, sessions=1, **variables):
    with TemporaryDirectory(prefix="bench-") as folder:
        scratch = Path(folder)
        files, store = scratch / "files", scratch / "store"
        write_files(files, len(rounds))
        store.mkdir()
        async with ScriptedModel(rounds) as model:
            argv, environ = lineup.command(name, sessions, model.url, store)
            environ = bare_environment(scratch) | environ | variables
            given = bytes_under(scratch)
            with (log := scratch / "log").open("wb") as output:
                began = time.monotonic()
                process = await asyncio.create_subprocess_exec(
                    *argv, env=environ, cwd=files, stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output
                )
                model.pid = process.pid
                try:
                    await process.wait()
                finally:
                    if process.returncode is None:
                        process.kill()
        outcome = (process.returncode, model.requests, len(model.final_bodies))
        assert outcome == (0, sessions * (len(rounds) + 1), sessions), f"{name}: {outcome}\n{log.read_text()[-3000:]}"
        histories = [json.loads(body)["messages"] for body in model.final_bodies]
        return Run(
            start_seconds=model.first.at - began,
            start_mib=model.first.mib,
            end_mib=model.last.mib,
            seconds=model.last.at - model.first.at,
            cpu_seconds=model.last.cpu - model.first.cpu,
            stored_bytes=bytes_under(scratch) - given - log.stat().st_size,
            conversation_bytes=len(json.dumps(histories[0], separators=(",", ":"))),
            results=[[str(each["content"]) for each in history if each["role"] == "tool"] for history in histories],
        )


async def read_files(name, rounds, sessions=1):
    done = await run(name, reading(rounds), sessions)
    for results in done.results:
        marks = re.findall(r"mark-(\d+)-kram", "".join(results))
        assert marks == list(map(str, range(rounds))), f"{name} did not send back every file: {results[-1][:300]}"
    return done


async def _in_turn(names, sizes, rounds, sessions):
    """Runs the contenders in turn, so that a slow spell of the machine falls on all of them.

    Only Threadhand and the bare loop, whose figures are close, run more than once. The others take most of the time.
    """
    runs = {name: [] for name in names}
    for repeat in range(sizes.repeats):
        for name in names:
            if repeat == 0 or name in (THREADHAND, BARE):
                runs[name].append(await read_files(name, rounds, sessions))
    return lambda name, figure: median(getattr(each, figure) for each in runs[name])


async def rounds(sizes, peers=lineup.PEERS):
    """One long session"""
    names = (THREADHAND, *peers)
    of = await _in_turn(names, sizes, sizes.rounds, 1)
    report = Report(table=[("", "CPU ms a round", "Stored MB", "Start s", "MiB at start", "MiB at end")])
    for name in names:
        report.table.append(
            (
                name,
                f"{of(name, 'cpu_seconds') / sizes.rounds * 1000:.1f}",
                f"{of(name, 'stored_bytes') / 1e6:.2f}",
                f"{of(name, 'start_seconds'):.2f}",
                f"{of(name, 'start_mib'):.0f}",
                f"{of(name, 'end_mib'):.0f}",
            )
        )
    stored = of(THREADHAND, "stored_bytes") / of(THREADHAND, "conversation_bytes")
    report.at_most("Storage: at most twice the conversation's bytes", stored, 2, "×")
    for claim, peer, figure, limit in (
        ("A round: no more CPU than in the bare SDK loop", BARE, "cpu_seconds", 1),
        ("A round: at most 0.45 times the bare SDK loop's CPU", BARE, "cpu_seconds", 0.45),
        ("First model request: at most 1.6 times as late as the bare SDK loop's", BARE, "start_seconds", 1.6),
        ("A round: at most a third of the Agents SDK's CPU", AGENTS, "cpu_seconds", 1 / 3),
        ("First model request: no later than nanobot's", NANOBOT, "start_seconds", 1),
        ("Memory by then: less than nanobot's", NANOBOT, "start_mib", 1),
    ):
        if peer in peers:
            report.at_most(claim, of(THREADHAND, figure) / of(peer, figure), limit, "×")
    return report


async def sessions(sizes, peers=lineup.PEERS):
    """Many sessions at once"""
    names, total = (THREADHAND, *peers), sizes.sessions_at_once * sizes.rounds_at_once
    of = await _in_turn(names, sizes, sizes.rounds_at_once, sizes.sessions_at_once)
    report = Report(table=[("", "Rounds a second", "CPU ms a round", "MiB at end")])
    for name in names:
        rate, cost = total / of(name, "seconds"), of(name, "cpu_seconds") / total * 1000
        report.table.append((name, f"{rate:.0f}", f"{cost:.1f}", f"{of(name, 'end_mib'):.0f}"))
    for claim, peer, limit in (
        ("At least the bare SDK loop's rounds a second", BARE, 1),
        ("At least three times LangGraph's rounds a second", LANGGRAPH, 3),
        ("At least twice the Agents SDK's rounds a second", AGENTS, 2),
    ):
        if peer in peers:
            report.at_least(claim, of(peer, "seconds") / of(THREADHAND, "seconds"), limit, "×")
    return report


async def commands(sizes):
    """Parallel commands"""
    calls = [("run_shell", {"command": f"sleep 1; echo woke-$((0 + {number}))"}) for number in range(COMMANDS)]
    runs = [await run(THREADHAND, [calls], THREADHAND_APPROVAL_MODE="auto") for _ in range(sizes.repeats)]
    for done in runs:
        assert re.findall(r"woke-(\d)", "".join(done.results[0])) == list(map(str, range(COMMANDS))), done.results
    report = Report()
    report.under_ms("Five 1 s commands in one reply", median(done.seconds for done in runs), 1_200)
    return report
