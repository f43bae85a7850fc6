import asyncio

import pytest

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import add_server, connect, token_of
from tests.standins.model import Reply, call

__all__ = ["notes", "oidc"]

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


@pytest.mark.parametrize("cluster", ["slack", "discord"], indirect=True)
async def test_two_people_reach_their_own_data_through_a_restart_and_a_refresh_on_two_workers(cluster, oidc, notes):
    add_server(cluster.home, notes, trusted=True)
    notes.notes.update(dana=["tide"], sam=["moon"])
    people = {"dana": cluster.dana, "sam": cluster.sam}
    await cluster.launch(max_runs=1)
    for name, person in people.items():
        await connect(cluster, oidc, person, name)
    await cluster.restart()

    # Neither worker hears of the refusal until both have sent the old token.
    notes.refused.add(old := await token_of(cluster.dana))
    notes.before_refusal = asyncio.Barrier(2).wait
    cluster.model.script("One.", "Two.")
    threads = [await cluster.ask("hello") for _ in range(2)]
    for thread in threads:
        await cluster.settled(thread)
    assert await cluster.holder(threads[0]) is not await cluster.holder(threads[1])
    assert ["notes__my_notes" in str(each.json["tools"]) for each in cluster.model.requests] == [True, True]

    # Sam asks in a thread of Dana's, whose worker has just used her token.
    for (name, person), thread in zip(people.items(), threads, strict=True):
        cluster.model.script(Reply(calls=[call("notes__my_notes")]), "Read.")
        await cluster.ask("read my notes", thread, by=person)
        await cluster.chat.click(person, await cluster.card(thread, f"notes as {name}@"), "Approve")
        await cluster.settled(thread, 2)
        assert cluster.results == [f"Notes of {name}: {notes.notes[name][0]}"]
    assert notes.calls == [(name, "my_notes", await token_of(person)) for name, person in people.items()]
    assert oidc.events.count("refresh_token") == 1
    assert not [worker for worker in cluster.workers if old in worker.log]
