import asyncio

import pytest

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import add_server, connect, token_of
from tests.standins.model import Reply, call

__all__ = ["notes", "oidc"]

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]


async def test_two_workers_that_are_refused_at_once_share_one_refresh(cluster, oidc, notes):
    add_server(cluster.home, notes, trusted=True)
    await cluster.launch(max_runs=1)
    await connect(cluster, oidc, cluster.dana, "dana")
    # Neither worker hears of the refusal until both have sent the old token.
    notes.refused.add(old := await token_of(cluster.dana))
    notes.before_refusal = asyncio.Barrier(2).wait
    cluster.model.script("One.", "Two.")
    threads = [await cluster.ask("hello", cluster.chat.channel(name)) for name in ("one", "two")]
    for thread in threads:
        await cluster.settled(thread)
    assert await cluster.holder(threads[0]) is not await cluster.holder(threads[1])
    assert ["notes__my_notes" in str(each.json["tools"]) for each in cluster.model.requests] == [True, True]

    direct = cluster.chat.direct(cluster.dana)
    await cluster.turn("read my notes", Reply(calls=[call("notes__my_notes")]), "Read.", place=direct)
    assert notes.calls == [("dana", "my_notes", await token_of(cluster.dana))]
    assert oidc.events.count("refresh_token") == 1
    assert not [worker for worker in cluster.workers if old in worker.log]
