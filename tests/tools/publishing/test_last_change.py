"""Which commands a card counts as run after the last change."""

import asyncio
import time

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.tool import CommandRun

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture
def card_after(thread, upstream):
    async def run(*commands):
        a, runs = thread(upstream.project), []
        change = await a.workspace.snapshot()
        for command in commands:
            began = time.time()
            await asyncio.sleep(0.02)  # A file's times come from a coarser clock.
            async with a.workspace.tracking(change):
                await a.sh(command)
            runs.append(CommandRun(command, began, time.time(), 0, "", False))
        return (await a.plan("publish", call_context(commands=lambda: runs), title="Work")).preview

    return run


async def test_a_cache_beside_a_deleted_file_is_no_change(card_after):
    card = await card_after("rm app.py", "mkdir __pycache__; touch __pycache__/x")
    assert card.evidence[-1] == "✓ exit code 0: mkdir __pycache__; touch __pycache__/x"


async def test_deleting_a_file_that_only_the_tests_saw_is_a_change(card_after):
    card = await card_after("echo two > app.py; touch conftest.py", "echo tested", "rm conftest.py")
    assert card.evidence[0] == "⚠️ No command ran after the last change."


async def test_the_card_has_the_middle_of_a_long_command(card_after):
    command = f"false {'x' * 80} || true; echo {'y' * 80}"
    card = await card_after("echo two > app.py", command)
    assert "characters cut]" in card.evidence[-1] and command in card.body
