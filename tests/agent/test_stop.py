"""Stop is carried out also when it comes at an awkward moment."""

import asyncio

import pytest

from tests.agent.logs import typed_command
from tests.agent.test_conversations import THREAD, USER, running
from tests.standins.model import NO_CREDIT, ModelStandIn, Reply, call
from threadhand.agent.loop import advance
from threadhand.runners.slots import Slots
from threadhand.session import events as ev
from threadhand.store.store import StoreError

pytestmark = pytest.mark.needs("bwrap", "git")

SERVER = Reply(calls=[call("run_shell", command="sleep 600", timeout=1)])


async def stop(app):
    await app.conversations.command(USER, THREAD, typed_command("stop"), prefix="!")


@pytest.mark.parametrize("ending", ["Done.", NO_CREDIT], ids=["answer", "failure"])
async def test_a_stop_while_the_request_ends_still_ends_its_processes(ending, monkeypatch):
    async with ModelStandIn() as model, running(approval_mode="auto", **model.settings_for()) as (app, session):
        workspace, changed = session.environment.workspace, session.environment.workspace.changed

        async def stopped_meanwhile(*arguments, **options):
            monkeypatch.setattr(workspace, "changed", changed)
            assert session.environment.busy
            await stop(app)
            await app.conversations.submit(USER, THREAD, "do this instead")
            return await changed(*arguments, **options)

        monkeypatch.setattr(workspace, "changed", stopped_meanwhile)
        model.script(SERVER, ending, "Did that.")
        await app.conversations.submit(USER, THREAD, "go")
        await advance(session)
        assert not session.environment.busy
        assert [request.ended.reason for request in session.state.requests] == ["stopped", "answered"]


async def test_stop_ends_an_idle_threads_processes_and_queued_commands_without_a_slot():
    async with ModelStandIn() as model, running(approval_mode="auto", **model.settings_for()) as (app, session):
        model.script(SERVER, "It runs.")
        await app.conversations.submit(USER, THREAD, "go")
        await advance(session)
        assert session.environment.busy
        await session.journal.append(ev.CommandQueued("diff", USER.person))

        waiting = asyncio.create_task(Slots(0).taken(session).__aenter__())
        try:
            await stop(app)
            async with asyncio.timeout(20):
                await session.journal.until(lambda: not session.state.queued_commands)
            assert not session.environment.busy
        finally:
            waiting.cancel()


async def test_a_stop_that_the_database_refused_is_stored_once_it_works_again(monkeypatch):
    async def full(*arguments):
        raise StoreError("The disk is full.")

    async with running(users=["dana"]) as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        with monkeypatch.context() as patch:
            patch.setattr(app.store.log, "append", full)
            with pytest.raises(StoreError, match="not stored yet"):
                async with app.conversations.stop_guard.around(USER.member, THREAD, USER.front_end):
                    await stop(app)
        async with asyncio.timeout(20):
            await session.journal.until(lambda: session.state.active.stopped_by)
