"""One worker fails, and the other finishes the thread."""

import asyncio
import fcntl
import signal
import subprocess
import sys

import aiohttp
import pytest
from aiohttp import test_utils, web
from temporalio.client import Client

from tests.cluster.servers import Temporal, Workers
from tests.standins.model import Hold, Reply, call
from tests.store.relay import relay_to
from tests.store.servers import free_port
from tests.tools.mcp.servers import FOLDER
from threadhand.runners.temporal.activity import POLL_SECONDS, QUICK_RETRIES
from threadhand.runners.temporal.requirements import queue_of
from threadhand.runners.temporal.takeover import MOVED
from threadhand.runners.temporal.workflow import UNTIL_DONE
from threadhand.session.events import Ended, Finished, Recovered, Started
from threadhand.settings.loading import load_settings

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]

# It holds a lock for as long as it lives, which shows from outside the sandbox.
LONG_COMMAND = "exec 8>alive; flock 8; echo once >> log.txt; sleep 600"


def is_alive(workspace):
    with (workspace / "alive").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def has_begun(cluster, thread):
    log = cluster.workspace(thread) / "log.txt"
    await cluster.until(lambda: log.exists() and log.read_text())


async def has_died(cluster, thread):
    await cluster.until(lambda: not is_alive(cluster.workspace(thread)))


async def mid_command(cluster, place=None):
    cluster.model.script(Reply(calls=[call("run_shell", command=LONG_COMMAND, timeout=600)]))
    thread = await cluster.ask("log it", place)
    await has_begun(cluster, thread)
    return thread, await cluster.holder(thread)


async def assert_done_once(cluster, thread, requests=1):
    assert (cluster.workspace(thread) / "log.txt").read_text() == "once\n"
    assert cluster.texts(thread).count("All done.") == 1
    assert [ended.reason for ended in await cluster.events(thread, Ended)] == ["answered"] * requests


async def test_a_worker_is_killed_mid_command(cluster):
    await cluster.launch(approval_mode="auto")
    thread, first = await mid_command(cluster, await cluster.turn("hello", "Hello."))
    cluster.model.script("All done.")
    await first.kill()
    await cluster.settled(thread, 2)
    await cluster.sees(thread, "All done.")

    assert await cluster.holder(thread) is not first
    assert "the outcome is unknown" in cluster.prompt
    assert len(await cluster.events(thread, Recovered)) == 1
    await has_died(cluster, thread)
    await assert_done_once(cluster, thread, requests=2)


async def test_a_worker_that_thaws_while_its_successor_works_stops_its_command_and_writes_nothing(cluster):
    await cluster.launch(approval_mode="auto")
    thread, first = await mid_command(cluster)
    workspace = cluster.workspace(thread)
    waiting = "touch second; until [ -e go ]; do sleep 0.1; done"
    cluster.model.script(Reply(calls=[call("run_shell", command=waiting, timeout=600)]), "All done.")
    first.process.send_signal(signal.SIGSTOP)
    await cluster.until((workspace / "second").exists)
    before = await cluster.events(thread)

    assert is_alive(workspace)
    first.process.send_signal(signal.SIGCONT)
    await cluster.until(lambda: "to another worker" in first.log)
    await has_died(cluster, thread)
    assert await cluster.events(thread) == before

    (workspace / "go").touch()
    await cluster.sees(thread, "All done.")
    await cluster.settled(thread)
    assert [result.outcome for result in await cluster.events(thread, Finished)] == ["unknown", "ok"]
    assert len(await cluster.events(thread, Recovered)) == 1
    await assert_done_once(cluster, thread)

    await (await cluster.holder(thread)).kill()
    await cluster.turn("are you back?", "I am.")


async def test_a_reply_that_reaches_a_frozen_worker_is_never_acted_on_and_a_missed_reload_is_taken_up(cluster):
    await cluster.launch(approval_mode="auto")
    late, current = Hold(), Hold()
    cluster.model.script(
        Reply("Stale.", [call("run_shell", command="echo stale >> log.txt")], hold=late),
        Reply("Fresh.", [call("run_shell", command="echo once >> log.txt")], hold=current),
        "All done.",
    )
    thread = await cluster.ask("log it")
    await late.reached.wait()
    first = await cluster.holder(thread)
    first.process.send_signal(signal.SIGSTOP)
    late.release()
    cluster.configure(instructions="Speak like a sailor.")
    assert "Reloaded" in (await cluster.whispered(cluster.channel, "!reload", by=cluster.ada, mention=True)).text
    await cluster.until(current.reached.is_set)

    first.process.send_signal(signal.SIGCONT)
    await cluster.until(lambda: "to another worker" in first.log)
    current.release()
    await cluster.sees(thread, "All done.")
    await cluster.settled(thread)
    await assert_done_once(cluster, thread)

    await (await cluster.holder(thread)).kill()
    await cluster.turn("hello", "Ahoy.")
    assert "Speak like a sailor." in cluster.model.requests[-1].system


async def test_a_frozen_worker_does_not_keep_the_workspace_locked(cluster):
    await cluster.launch(setup_command="[ -e begun ] || { touch begun; sleep 600; }", approval_mode="auto")
    cluster.model.script(Reply(calls=[call("run_shell", command="true")]), "All done.")
    thread = await cluster.ask("set up")
    await cluster.until((cluster.workspace(thread) / "begun").exists)
    first = await cluster.holder(thread)
    first.process.send_signal(signal.SIGSTOP)
    await cluster.sees(thread, "All done.")

    first.process.send_signal(signal.SIGCONT)
    await cluster.until(lambda: "to another worker" in first.log)
    await cluster.turn("and again", "Still here.", place=thread)


async def test_a_frozen_worker_does_not_keep_the_project_locked(cluster, tmp_path):
    script = "git init -q && git -c user.name=t -c user.email=t@t commit -qm one --allow-empty; git update-server-info"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    hold = Hold()

    @web.middleware
    async def stall_once(request, handler):
        if not hold.reached.is_set():
            hold.reached.set()
            await hold.released.wait()
        return await handler(request)

    origin = web.Application(middlewares=[stall_once])
    origin.router.add_static("/project.git", tmp_path / ".git")
    async with test_utils.TestServer(origin) as server:
        await cluster.launch(project=str(server.make_url("/project.git")))
        cluster.model.script(Reply(calls=[call("list_directory")]), "All done.")
        thread = await cluster.ask("begin")
        await cluster.until(hold.reached.is_set)
        (await cluster.holder(thread)).process.send_signal(signal.SIGSTOP)
        hold.release()
        await cluster.sees(thread, "All done.")


async def test_an_approval_asked_on_one_worker_is_honoured_on_the_other(cluster):
    await cluster.launch()
    cluster.model.script(Reply(calls=[call("run_shell", command="echo once >> log.txt")]), "All done.")
    thread = await cluster.ask("log it")
    card = await cluster.card(thread, "echo once")
    first = await cluster.holder(thread)
    assert await first.kill(signal.SIGTERM) == 0

    await cluster.chat.click(cluster.dana, card, "Approve")
    await cluster.sees(thread, "All done.")
    await cluster.settled(thread)
    assert await cluster.holder(thread) is not first
    assert len(await cluster.events(thread, Started)) == 1
    assert MOVED not in cluster.prompt
    await assert_done_once(cluster, thread)


async def test_a_thread_stays_with_its_processes_and_is_told_when_it_cannot(cluster):
    await cluster.launch(approval_mode="auto")
    background = call("run_shell", command=LONG_COMMAND, timeout=0.1)
    thread = await cluster.turn("start it", Reply(calls=[background]), "Started.")
    await has_begun(cluster, thread)
    first = await cluster.holder(thread)
    for _ in range(3):
        await cluster.turn("look", Reply(calls=[call("process", action="list")]), "It runs.", place=thread)
        assert await cluster.holder(thread) is first
        assert "Still running" in str(cluster.results[-1])
    assert MOVED not in cluster.prompt

    first.process.send_signal(signal.SIGSTOP)
    await cluster.turn("look", "It has gone.", place=thread)
    assert MOVED in cluster.prompt
    assert is_alive(cluster.workspace(thread))
    first.process.send_signal(signal.SIGCONT)
    await has_died(cluster, thread)


async def test_the_old_worker_ends_the_own_servers_of_a_thread_that_has_moved(cluster):
    script = 'exec 8>alive; flock 8; exec "$0" "$1"'
    cluster.add_own_server({"command": "bash", "args": ["-c", script, sys.executable, str(FOLDER / "lab.py")]})
    await cluster.launch(approval_mode="auto")
    thread = await cluster.offered("lab__echo")
    await cluster.turn("say it", Reply(calls=[call("lab__echo", text="hello")]), "Said.", place=thread)
    first = await cluster.holder(thread)
    await asyncio.sleep(2 * POLL_SECONDS)  # A chance to forget the thread, which it must not take.

    first.process.send_signal(signal.SIGSTOP)
    await cluster.turn("look", "It has gone.", place=thread)
    assert MOVED in cluster.prompt
    assert is_alive(cluster.workspace(thread))
    first.process.send_signal(signal.SIGCONT)
    await has_died(cluster, thread)


async def test_a_worker_that_cannot_reach_temporal_stops_its_command(cluster, tmp_path):
    """It cannot know that no other worker has been given the thread."""
    with Temporal(tmp_path) as temporal:
        await cluster.launch(workers=1, approval_mode="auto", temporal_address=temporal.address)
        thread, _ = await mid_command(cluster)
        cluster.model.script("All done.")
        temporal.process.send_signal(signal.SIGSTOP)
        await has_died(cluster, thread)
        temporal.process.send_signal(signal.SIGCONT)
        await cluster.sees(thread, "All done.")
        await cluster.settled(thread)
        await assert_done_once(cluster, thread)


async def test_a_worker_whose_database_goes_silent_hands_its_thread_on_and_says_so(cluster, postgres, monkeypatch):
    async def health():
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as answer:
            report = await answer.json()
            return answer.status, report["database"], report["temporal"]

    async with relay_to(postgres.port) as relay:
        cluster.configure(approval_mode="auto")
        with monkeypatch.context() as only_this_worker:
            only_this_worker.setenv("THREADHAND_DATABASE_URL", relay.url(cluster.settings["database_url"]))
            only_this_worker.setenv("THREADHAND_HEALTH_PORT", str(port := free_port()))
            await cluster.launch_workers(1)
        await cluster.start()
        thread, first = await mid_command(cluster)
        cluster.workers.extend(Workers(cluster.home, 1))
        await cluster.workers.start()
        assert await health() == (200, True, True)

        cluster.model.script("All done.")
        relay.silence(new_ones_too=True)
        await cluster.sees(thread, "All done.")
        await cluster.settled(thread)
        assert await cluster.holder(thread) is not first
        await has_died(cluster, thread)
        await assert_done_once(cluster, thread)
        assert await health() == (503, False, True)

        relay.mend()
        await cluster.until(lambda: "The database answers again" in first.log)
        await (await cluster.holder(thread)).kill()
        await cluster.turn("are you back?", "I am.")


async def test_refusals_by_a_cut_off_worker_do_not_lengthen_the_wait_for_another(cluster, postgres, monkeypatch):
    async with relay_to(postgres.port) as relay:
        cluster.configure(approval_mode="auto")
        with monkeypatch.context() as only_this_worker:
            only_this_worker.setenv("THREADHAND_DATABASE_URL", relay.url(cluster.settings["database_url"]))
            await cluster.launch_workers(1)
        await cluster.start()
        thread, _ = await mid_command(cluster)
        relay.silence(new_ones_too=True)
        settings = load_settings()
        client = await Client.connect(settings.temporal_address)
        handle = client.get_workflow_handle(f"{queue_of(settings)}-{cluster.session(thread)}")

        async def wait_before(attempt):
            while True:
                for pending in (await handle.describe()).raw_description.pending_activities:
                    if pending.attempt >= attempt and pending.HasField("current_retry_interval"):
                        return pending.current_retry_interval.ToTimedelta()
                await asyncio.sleep(0.05)

        assert await wait_before(7) < UNTIL_DONE.maximum_interval / 5
        assert await wait_before(QUICK_RETRIES + 1) > UNTIL_DONE.maximum_interval / 2


async def test_sigterm_lets_a_run_finish(cluster):
    await cluster.launch(workers=1, drain_seconds=600)
    hold, (worker,) = Hold(), cluster.workers
    cluster.model.script(Reply("In time.", hold=hold))
    thread = await cluster.ask("be quick")
    await hold.reached.wait()

    worker.process.terminate()
    await cluster.until(lambda: "Stopping" in worker.log)
    hold.release()
    await cluster.sees(thread, "In time.")
    assert await worker.process.wait() == 0


async def test_sigterm_hands_on_a_run_that_takes_too_long(cluster):
    await cluster.launch(workers=1, approval_mode="auto", drain_seconds=0.1)
    thread, worker = await mid_command(cluster)
    cluster.model.script("All done.")
    assert await worker.kill(signal.SIGTERM) == 0
    await has_died(cluster, thread)

    await cluster.workers.start()
    await cluster.sees(thread, "All done.")
    await cluster.settled(thread)
    await assert_done_once(cluster, thread)
