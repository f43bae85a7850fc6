"""Slow work in threads does not keep other work from starting."""

import asyncio
import threading

import pytest


@pytest.mark.only_on("slack")
async def test_a_request_is_answered_while_forty_threads_wait(team):
    await team.start()
    release = threading.Event()
    waiting = [asyncio.ensure_future(asyncio.to_thread(release.wait)) for _ in range(40)]
    try:
        await team.sees(await team.turn("hello", "Hello."), "Hello.")
    finally:
        release.set()
        await asyncio.gather(*waiting)
