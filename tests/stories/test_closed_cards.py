"""What the receipt says of a card that a newer message closed."""

import pytest

from tests.standins.forge.fixtures import forge, gitea_server, on_forges  # noqa: F401
from tests.standins.model import Reply, call
from tests.stories.test_pull_requests import once, publish, shell, start

# ruff: noqa: F811 (pytest passes the imported `forge` fixture by its name)

pytestmark = once


async def steer_and_approve(team, thread, before, after):
    """Returns the closed card and the receipt."""
    closed = await team.card(thread, before)
    await team.ask("word it better", thread)
    await team.chat.click(team.dana, await team.card(thread, after), "Approve")
    return closed, await team.settled(thread)


@on_forges("github")
async def test_a_publish_with_another_body_takes_the_place_of_the_closed_one(team, forge):
    await start(team, forge)
    team.model.script(shell("echo 7 > notes.txt"), publish(body="Rough."), publish(body="Polished."), "Published.")
    closed, receipt = await steer_and_approve(team, await team.ask("move the tide"), "Rough.", "Polished.")
    assert receipt.text.startswith("✅ Done") and "Not run" not in receipt.text and "Ask again" not in closed.buttons


@pytest.mark.parametrize("path", ["a.txt", "b.txt"])
async def test_a_write_takes_the_place_only_of_a_write_to_the_same_file(team, path):
    await team.start()
    writes = [call("write_file", path="a.txt", content="Rough."), call("write_file", path=path, content="Polished.")]
    team.model.script(*(Reply(calls=[each]) for each in writes), "Written.")
    _, receipt = await steer_and_approve(team, await team.ask("write it"), "Rough.", "Polished.")
    assert ("Not run" in receipt.text) is (path != "a.txt")
