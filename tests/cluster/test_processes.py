import pytest

from tests.stories.test_processes import at_rest, finish, soaking

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


async def test_a_process_wakes_its_thread_when_it_ends_and_when_its_worker_dies(cluster):
    await cluster.launch(approval_mode="auto", max_runs=1)
    thread = await soaking(cluster)
    holder = await cluster.holder(thread)
    # With one run for each worker, this would move the thread if the wait for the process counted as a run.
    await cluster.turn("any news?", "Not yet.", place=thread)
    assert await cluster.holder(thread) is holder
    cluster.model.script("The soak failed.")
    finish(cluster, thread)
    await cluster.sees(thread, "The soak failed.")
    assert "> 3 of 90 failed" in cluster.prompt

    await at_rest(cluster)
    thread = await soaking(cluster)
    cluster.model.script("The soak was killed.")
    await (await cluster.holder(thread)).kill()
    await cluster.sees(thread, "The soak was killed.")
    assert "Killed: the bot restarted" in cluster.prompt
    await at_rest(cluster)
