"""A helper runs on its parent's worker, and its calls and spend reach the shared log."""

import pytest

from tests.cluster.conftest import cluster, postgres, temporal  # noqa: F401
from tests.standins.model import Hold, Reply, call
from tests.stories.test_delegation import delegate
from threadhand.session.events import HelperCalled, Spent

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


async def test_a_helper_answers_and_stop_reaches_the_next(cluster):  # noqa: F811
    await cluster.launch(workers=1, approval_mode="auto")
    write = Reply(calls=[call("write_file", path="notes.txt", content="the tide is at six")])
    read = Reply(calls=[call("read_file", path="notes.txt")])
    thread = await cluster.turn("when?", write, delegate("Find the tide."), read, "At six.", "Six.")
    assert cluster.results[-1].endswith("At six.")
    assert [len(await cluster.events(thread, kind)) for kind in (HelperCalled, Spent)] == [1, 2]

    cluster.model.script(delegate("Look again."), Reply("Looking", hold=(hold := Hold())))
    await cluster.ask("again", thread)
    await hold.reached.wait()
    await cluster.ask("!stop", thread)
    assert (await cluster.settled(thread, 2)).text.startswith("⏹️ Stopped")
    await cluster.until(lambda: cluster.model.requests[-1].closed_early)
