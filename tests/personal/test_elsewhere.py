"""Personal servers in a cluster, and in the terminal."""

import pytest

from tests.accounts.people import token_of
from tests.adapters.terminal.conftest import user
from tests.cluster.conftest import cluster, postgres, temporal
from tests.personal.steps import READ, connect_at, connect_card
from tests.standins.model import Reply, call
from threadhand.session.events import Claimed

__all__ = ["cluster", "postgres", "temporal", "user"]

NOTES = Reply(calls=[call("notes__my_notes")])


@pytest.mark.needs("bwrap", "git")
@pytest.mark.timeout(600)
async def test_two_people_wait_connect_and_go_on_in_a_cluster_whose_workers_are_replaced(cluster, oidc, notes):
    cluster.model.respond = lambda request: f"It says: {request.results[-1]}" if request.results else NOTES
    notes.notes.update(dana=["tide"], sam=["moon"])
    await cluster.launch(1)
    people = {"dana": cluster.dana, "sam": cluster.sam}
    threads = {name: await cluster.ask("my notes", by=person) for name, person in people.items()}
    cards = {name: await connect_card(cluster, thread) for name, thread in threads.items()}
    await cluster.restart()
    for name, person in people.items():
        await connect_at(cluster, oidc, cards[name], person, name)
        cards[name] = await cluster.card(threads[name], f"notes as {name}@")

    # The new worker has never listed anybody's tools, and must refresh Dana's token.
    await cluster.workers.__aexit__()
    await cluster.launch_workers(1)
    notes.refused.add(await token_of(cluster.dana))
    for name, person in people.items():
        await cluster.chat.click(person, cards[name], "Approve")
    await cluster.sees(threads["dana"], "It says: Notes of dana: tide")
    await cluster.sees(threads["sam"], "It says: Notes of sam: moon")
    assert sorted(login for login, _, _ in notes.calls) == ["dana", "sam"]
    assert oidc.events.count("refresh_token") == 1
    assert len({claim.worker for claim in await cluster.events(threads["dana"], Claimed)}) == 2


async def test_the_terminal_connects_at_the_card_and_then_needs_no_owners_approval(user, model, wiki):
    wiki.keys[key := "wk_5f1c09d2e7b84a36a0c4"] = "dana"
    model.script(READ, "It is not connected.", READ)
    assert "It is not connected." in (await user.run("run", "Read my page")).out
    assert "can connect in `threadhand chat`" in model.requests[-1].results[0]

    terminal = await user.terminal("run", "Read my page")
    await terminal.sees("Connect your account")
    await terminal.answers("Your choice:", "c")
    await terminal.answers("Sign in? [y/N]", "n")
    await terminal.answers("Enter a key? [y/N]", "y")
    await terminal.answers("Key:", key)
    await terminal.sees("It says: the diary of dana")
