"""The benchmark's own parts still run, and their checks of the work done hold. No figure is judged here."""

import asyncio

import pytest

from tests.bench import (
    aging,
    coding,
    documents,
    growth,
    network,
    pace,
    parts,
    processes,
    records,
    schedules,
    search,
    speed,
    stalls,
    usage,
    watching,
    web,
    workspaces,
)
from tests.bench.report import Report
from tests.bench.results import Results
from tests.bench.sizes import SMALL

pytestmark = pytest.mark.needs("bwrap", "git", "rg")


@pytest.mark.parametrize("part", [speed.rounds, speed.sessions])
async def test_threadhand_reads_every_file_without_its_peers(part):
    report = await part(SMALL, peers=())
    assert [row[0] for row in report.table] == ["", "Threadhand"]


@pytest.mark.parametrize(
    ("part", "targets"),
    [
        (speed.commands, 1),
        (growth.latency, 4),
        pytest.param(workspaces.workspaces, 9, marks=pytest.mark.needs("pnpm")),
        pytest.param(network.network, 7, marks=pytest.mark.needs("curl", "nsenter", "pnpm")),
        pytest.param(web.console, 6, marks=pytest.mark.needs("chromium")),
        (growth.idle, 2),
        (growth.soak, 1),
        (aging.age, 4),
        (aging.waiting, 1),
        (usage.usage, 1),
        (search.search, 4),
        (documents.documents, 6),
        (schedules.schedules, 2),
        (stalls.stalls, 11),
        pytest.param(coding.coding, 2, marks=pytest.mark.slow),
        pytest.param(records.records, 2, marks=pytest.mark.slow),
        (watching.watching, 1),
        (pace.pace, 4),
        (processes.processes, 1),
        (processes.output, 2),
    ],
)
async def test_a_part_measures_each_of_its_targets(part, targets):
    report = await part(SMALL)
    assert len(report.targets) == targets
    assert all(target.claim in report.markdown() for target in report.targets)


def test_a_part_that_hangs_or_fails_is_a_missed_target_and_the_next_one_runs(monkeypatch):
    async def hangs(sizes):
        await asyncio.Event().wait()

    async def fails(sizes):
        raise AssertionError

    monkeypatch.setattr(parts, "MAX_PART_SECONDS", 0.01)
    monkeypatch.setattr(parts, "ALONE", (hangs, fails))
    targets = [target for _, _, found in parts.measure_all([hangs, fails], SMALL) for target in found]
    assert [(each.measured, each.met) for each in targets] == [("TimeoutError", False), ("AssertionError", False)]


def test_a_part_that_is_run_again_replaces_only_its_own_results(tmp_path):
    results = Results(path := tmp_path / "results.md", ["first", "second"])
    for part, seconds in (("second", 0.002), ("first", 0.5), ("first", 0.001), ("second", 0.3)):
        (report := Report()).under_ms(part, seconds, 100)
        results.save(part, f"## A title (`{part}`)\n\n{report.markdown()}\n\nTook a while.\n")
    text = path.read_text()
    assert "1 of 2 targets are met" in text and "500 ms" not in text and "| 2 ms" not in text
    assert text.index("| 1 ms | met") < text.index("| 300 ms | **missed**")
