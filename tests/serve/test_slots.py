"""`max_runs` holds, whatever happens to a request that waits for a slot."""

import pytest

from tests.standins.model import Hold, Reply
from threadhand.app import open_app
from threadhand.runners.local import LocalRunner
from threadhand.session.events import Person, Said, Stopped
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings

pytestmark = pytest.mark.needs("bwrap", "git")

DANA = Person("U1", "Dana")


async def test_the_request_after_one_that_was_stopped_while_waiting_still_waits(team):
    team.configure(max_runs=1)
    hold, waits = Hold(), []
    team.model.script(Reply("First.", hold=hold), "Third.")

    def report(session, progress):
        if "Waiting its turn" in progress.text:
            waits.append(session)

    async with open_app(load_settings()) as app:
        runner = LocalRunner(app.services, app.store.sessions, report, app.may_ask)

        async def ask(name, text):
            thread = Thread("slack", "C1", name)
            await app.store.sessions.create(thread.session, thread, DANA)
            journal = await app.services.journals.open(thread.session)
            await journal.append(Said(DANA, text))
            runner.wake(thread.session)
            return journal

        try:
            await ask("busy", "first")
            await hold.reached.wait()
            waiting = await ask("waiting", "second")
            await team.until(lambda: waits)
            await waiting.append(Stopped(DANA), Said(DANA, "third"))
            await team.until(lambda: len(waits) > 1 or len(team.model.requests) > 1)
            assert (waiting.state.requests[0].ended.reason, len(team.model.requests)) == ("stopped", 1)

            hold.release()
            await team.until(lambda: waiting.state.latest.ended)
            assert waiting.state.latest.final_reply.text == "Third."
        finally:
            await runner.drain(0)
