import asyncio

import pytest

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import add_server, connect, token_of
from tests.standins.model import Reply, call

__all__ = ["notes", "oidc"]

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


def until_two_wait():
    first, second = asyncio.Event(), asyncio.Event()

    async def wait():
        (second if first.is_set() else first).set()
        await second.wait()

    return wait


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
    notes.before_refusal = until_two_wait()
    # A request waits only briefly for the list of tools, but this call waits until it is there.
    load = Reply(calls=[call("notes__load_tools")])
    cluster.model.respond = lambda request: "Loaded." if request.results else load
    threads = [await cluster.ask("hello") for _ in range(2)]
    for thread in threads:
        await cluster.settled(thread)
    assert await cluster.holder(threads[0]) is not await cluster.holder(threads[1])
    assert ["notes__my_notes" in str(each.json["tools"]) for each in cluster.model.requests if each.results] == [
        True
    ] * 2

    # Sam asks in a thread of Dana's, whose worker has just used her token.
    for (name, person), thread in zip(people.items(), threads, strict=True):
        cluster.model.script(Reply(calls=[call("notes__my_notes")]), "Read.")
        await cluster.ask("read my notes", thread, by=person)
        await cluster.chat.click(person, await cluster.card(thread, f"notes as {name}@"), "Approve")
        await cluster.settled(thread, 2)
        assert cluster.results[-1] == f"Notes of {name}: {notes.notes[name][0]}"
    assert notes.calls == [(name, "my_notes", await token_of(person)) for name, person in people.items()]
    assert oidc.events.count("refresh_token") == 1
    assert not [worker for worker in cluster.workers if old in worker.log]
