"""The short forms. `make chaos` is the long one."""

import logging

import pytest

from tests.chaos.checks import CHECKS
from tests.chaos.mutations import MUTATIONS, ROOT, copy_source
from tests.chaos.report import crashes_in
from tests.chaos.run import Run
from tests.cluster.servers import cluster_settings
from threadhand.serving.logs import _Formatter


def short_form(test):
    return pytest.mark.timeout(900)(pytest.mark.needs("bwrap", "git", "rg")(test))


def assert_sound(report, kills):
    assert not report.failed, report
    assert report.counts["kills"].total() == kills, report
    assert report.counts["work"]["commands run"] and report.counts["work"]["recoveries"], report


@short_form
async def test_one_process_keeps_its_promises(tmp_path):
    assert_sound(await Run(tmp_path, seed=1).play(kills=10), 10)


@short_form
async def test_a_cluster_keeps_its_promises(tmp_path, postgres, temporal):
    report = await Run(tmp_path, seed=1, cluster=await cluster_settings(postgres, temporal)).play(kills=10)
    assert_sound(report, 10)
    assert set(report.counts["kills"]) == {"gateway", "worker-1", "worker-2"}


@pytest.mark.parametrize("name", MUTATIONS)
def test_each_mutation_still_fits_the_source(name, tmp_path):
    copy_source(tmp_path, name)
    for path, _, _ in MUTATIONS[name]:
        mutated = (tmp_path / path).read_text()
        assert mutated != (ROOT / path).read_text()
        compile(mutated, path, "exec")


def test_a_traceback_is_found_as_the_bot_logs_it(caplog):
    try:
        raise KeyError("name")
    except KeyError:
        logging.getLogger("threadhand").exception("It broke")
    (crash,) = crashes_in(_Formatter(as_json=False).format(caplog.records[0]))
    assert crash.endswith("It broke")


def test_each_promise_has_a_mutation():
    assert set(MUTATIONS) == {"orphan", "wrong_start", *(check.__name__ for check in CHECKS)}
