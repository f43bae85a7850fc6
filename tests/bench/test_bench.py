"""The benchmark's own parts still run, and their checks of the work done hold. No figure is judged here."""

import pytest

from tests.bench import (
    aging,
    documents,
    growth,
    network,
    pace,
    processes,
    schedules,
    search,
    speed,
    stalls,
    usage,
    web,
    workspaces,
)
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
        (stalls.stalls, 5),
        (pace.pace, 4),
        (processes.processes, 3),
    ],
)
async def test_a_part_measures_each_of_its_targets(part, targets):
    report = await part(SMALL)
    assert len(report.targets) == targets
    assert all(target.claim in report.markdown() for target in report.targets)
