"""Erasing reaches the logs that workers have folded."""

import pytest

from tests.standins.model import Reply, call
from threadhand.session.events import Claimed, Recovered

pytestmark = [pytest.mark.needs("bwrap", "git"), pytest.mark.timeout(600)]

WORD = "xylophone"


async def test_a_worker_drops_a_deleted_message_and_its_command_goes_on_and_a_person_is_forgotten(cluster):
    await cluster.launch(workers=1, approval_mode="auto")
    thread = await cluster.turn("hello", "Hello.")
    sent = await cluster.chat.say(cluster.sam, thread, WORD)
    await cluster.heard(thread, WORD)
    waiting = call("run_shell", command="touch begun; until [ -e go ]; do sleep 0.05; done; echo whole", timeout=300)
    cluster.model.script(Reply(calls=[waiting]), "Done.")
    await cluster.ask("work", thread)
    await cluster.until((cluster.workspace(thread) / "begun").exists)
    assert WORD in cluster.prompt
    claims = await cluster.events(thread, Claimed)

    async def is_erased(store):
        return WORD not in repr(await cluster.events(thread))

    cluster.chat.delete(sent)
    await cluster.stored(is_erased)
    (cluster.workspace(thread) / "go").touch()
    await cluster.settled(thread, 2)
    assert "whole" in cluster.results[-1] and WORD not in cluster.prompt
    assert await cluster.events(thread, Claimed | Recovered) == claims

    preview = await cluster.whispered(thread, f"!forget <@{cluster.dana}>", by=cluster.ada)
    await cluster.chat.click(cluster.ada, preview, "Erase")

    async def is_gone(store):
        return (await store.sessions.get(cluster.session(thread))).erased

    await cluster.stored(is_gone)
    assert not cluster.workspace(thread).exists()
