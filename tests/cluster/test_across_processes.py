"""What people do at the gateway reaches the worker, and the other way."""

import asyncio

import pytest
from temporalio.client import Client, WorkflowExecutionStatus

from tests.cluster.servers import Temporal
from tests.cluster.test_takeover import has_died, mid_command
from tests.standins.model import Fault, Hold, Reply, call
from tests.tools.mcp.servers import lab_entry
from threadhand.runners.temporal.requirements import queue_of
from threadhand.session.events import Claimed, Ended, Entry, Started
from threadhand.settings.loading import load_settings
from threadhand.store.positions import unsettled

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


async def workflows(cluster):
    settings = load_settings()
    client = await Client.connect(settings.temporal_address)
    return client, [each async for each in client.list_workflows(f"TaskQueue = '{queue_of(settings)}'")]


async def at_rest(cluster, place):
    settings = load_settings()
    client = await Client.connect(settings.temporal_address)
    handle = client.get_workflow_handle(f"{queue_of(settings)}-{cluster.session(place)}")
    await handle.result()
    assert (await handle.describe()).status == WorkflowExecutionStatus.COMPLETED


async def test_streaming_steering_and_stop(cluster):
    await cluster.launch(approval_mode="auto")
    hold = Hold()
    cluster.model.script(Reply("Half a thought 👩‍💻", [call("run_shell", command="touch wrong")], hold=hold))
    thread = await cluster.ask("begin")
    await cluster.sees(thread, "Half a thought", button="Stop")

    await cluster.ask("count instead", thread)
    await cluster.heard(thread, "count instead")
    cluster.model.script(Reply(calls=[call("run_shell", command="echo $((6 * 7))nd; sleep 600", timeout=600)]))
    hold.release()
    status = await cluster.sees(thread, "42nd", button="Stop")
    assert "count instead" in cluster.prompt
    assert not (cluster.workspace(thread) / "wrong").exists()

    await cluster.chat.click(cluster.sam, status, "Stop")
    assert (await cluster.settled(thread)).text.startswith("⏹️ Stopped by sam")


async def test_a_form_a_budget_and_a_reload(cluster):
    cluster.add_own_server(lab_entry())
    await cluster.launch(workers=1, price={"input": 1000, "output": 0}, approvers=[cluster.dana])
    worker = cluster.workers[0]
    await cluster.until(lambda: "Read the settings" in worker.log)
    await cluster.offered("lab__book")

    cluster.configure(thread_budget=1)
    assert "thread_budget" in (await cluster.whispered(cluster.channel, "!reload", by=cluster.ada, mention=True)).text
    cluster.model.script(Reply(calls=[call("lab__book")], input_tokens=1500), "Booked.")
    thread = await cluster.ask("book it")
    await cluster.chat.click(cluster.dana, await cluster.card(thread), "Approve")
    form = await cluster.sees(thread, "Who is staying?", button="Fill in")
    opened = (await cluster.chat.click(cluster.dana, form, "Fill in")).form
    await cluster.chat.submit(cluster.dana, opened, dict(zip(opened.values, ("Dana", "2"), strict=False)))

    pause = await cluster.sees(thread, "has spent $1.50", button="Add $1.00")
    await cluster.chat.click(cluster.dana, pause, "Add $1.00")
    await cluster.sees(thread, "Booked.")
    assert "Booked 2 nights for Dana." in cluster.prompt


async def test_workers_go_on_without_the_gateway_and_without_their_connections(cluster, postgres):
    await cluster.launch(workers=1, approval_mode="auto")
    hold = Hold()
    cluster.model.script(Reply(calls=[call("run_shell", command="echo once >> log.txt")], hold=hold), "All done.")
    thread = await cluster.ask("log it")
    await hold.reached.wait()
    await cluster.sees(thread, "Round 1", button="Stop")
    await cluster.kill()
    hold.release()
    await at_rest(cluster, thread)
    assert len(await cluster.events(thread, Ended)) == 1
    assert "All done." not in cluster.texts(thread)

    await cluster.start()
    await cluster.settled(thread)
    assert cluster.texts(thread).count("All done.") == 1

    thread, _ = await mid_command(cluster)
    status = await cluster.sees(thread, "run_shell", button="Stop")
    assert await postgres.drop_connections()
    await cluster.chat.click(cluster.dana, status, "Stop")
    assert (await cluster.settled(thread)).text.startswith("⏹️ Stopped")
    await has_died(cluster, thread)


async def test_no_request_is_lost_while_temporal_is_down_or_when_it_forgets(cluster, tmp_path):
    with Temporal(tmp_path) as temporal:
        await cluster.launch(workers=0, temporal_address=temporal.address)
        cluster.model.respond = lambda request: "All done."
        forgotten = await cluster.ask("first")
        await cluster.sees(forgotten, "Waiting for a free worker.")
        temporal.stop()
        before_restart = await cluster.ask("second")
        await cluster.heard(before_restart, "second")
        await cluster.restart()
        after_restart = await cluster.ask("third")
        await cluster.heard(after_restart, "third")

        await asyncio.to_thread(temporal.start)
        while len((await workflows(cluster))[1]) < 3:
            await asyncio.sleep(0.1)
        temporal.stop()
        await asyncio.to_thread(temporal.start)
        await cluster.launch_workers(1)
        for thread in (forgotten, before_restart, after_restart):
            await cluster.settled(thread)
            assert cluster.texts(thread).count("All done.") == 1

        temporal.stop()
        cluster.workers[0].process.terminate()
        assert await cluster.workers[0].process.wait() == 0


async def test_a_log_that_cannot_be_folded_holds_up_no_other_thread(cluster, caplog):
    await cluster.launch(workers=1, approval_mode="auto")
    background = Reply(calls=[call("run_shell", command="sleep 600", timeout=0.1)])
    damaged = cluster.session(await cluster.turn("start it", background, "Started."))
    # A run that is still ending would meet the damage itself, before the worker's follower does.
    while await unsettled(cluster.store.database, [cluster.chat.name]):
        await asyncio.sleep(0.05)
    seq = (await cluster.store.log.read(damaged))[-1].seq + 1
    assert await cluster.store.log.append(damaged, [Entry(seq, 0, Started("no such call", "", ""))])

    complaint, (worker,) = f"The log of {damaged} is damaged", cluster.workers
    await cluster.until(lambda: worker.check() or (complaint in worker.log and complaint in caplog.text))
    await cluster.turn("hello", "Hello.")
    worker.check()


async def test_a_worker_holds_to_max_runs(cluster):
    await cluster.launch(workers=1, max_runs=1)
    known = await cluster.turn("hello", "Hello.")
    hold = Hold()
    cluster.model.script(Reply("One.", hold=hold), "Two.", "Two.")
    await cluster.ask("first")
    await hold.reached.wait()
    new = await cluster.ask("second")
    await cluster.ask("third", known)
    await cluster.sees(new, "Waiting for a free worker.")
    await cluster.sees(known, "Waiting its turn")
    assert len(cluster.model.requests) == 2
    hold.release()
    await cluster.sees(new, "Two.")
    await cluster.sees(known, "Two.")


async def test_temporal_holds_no_words_and_no_workflow_waits_for_a_person(cluster):
    await cluster.launch(workers=1)
    cluster.model.script(Reply("marmalade", [call("run_shell", command="touch marmalade")]), Fault(400, "marmalade"))
    thread = await cluster.ask("marmalade")
    card = await cluster.card(thread)
    await at_rest(cluster, thread)

    # The activity itself now fails, with an error that quotes the word.
    database = cluster.store.database
    refuse = """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'marmalade'; END $$"""
    trigger = (
        "CREATE TRIGGER no BEFORE INSERT ON entries FOR EACH ROW WHEN (NEW.tag = 'Claimed') EXECUTE FUNCTION refuse()"
    )
    await database.write(lambda connection: [connection.exec_driver_sql(sql) for sql in (refuse, trigger)])
    await cluster.chat.click(cluster.dana, card, "Approve")
    await cluster.until(lambda: cluster.workers[0].log.count("marmalade") >= 2)
    await database.write(lambda connection: connection.exec_driver_sql("DROP TRIGGER no ON entries"))
    assert (await cluster.settled(thread)).text.startswith("⚠️ Failed")
    await at_rest(cluster, thread)
    assert len(await cluster.events(thread, Claimed)) == 2

    client, runs = await workflows(cluster)
    while len(runs) < 2:  # Temporal's list lags.
        client, runs = await workflows(cluster)
    histories = [await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history() for run in runs]
    stored = b"".join(event.SerializeToString() for history in histories for event in history.events)
    assert cluster.session(thread).encode() in stored
    assert b"Cut short" in stored
    assert b"marmalade" not in stored
    assert max(len(history.events) for history in histories) < 40
