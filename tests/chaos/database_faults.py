"""In a cluster: one worker's connections to PostgreSQL go silent, while it goes on talking to Temporal."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from threadhand.session.state import State

TAKEOVER_SECONDS = 30
AIM_SECONDS = 20


@dataclass
class Silence:
    pid: int
    at: float

    def catches(self, state):
        """Whether the silenced worker has that session, and has work to do in it."""
        return f"-{self.pid}-" in state.worker and bool(state.active) and not state.active.open_cards


async def silence(node, relay, store):
    """Lasts longer than a takeover may take, so that a worker which merely waits for the database fails the check."""
    with suppress(TimeoutError):
        async with asyncio.timeout(AIM_SECONDS):
            while not await _is_in_a_command(node, store):
                await asyncio.sleep(0.2)
    relay.silence(new_ones_too=True)
    began = Silence(node.pid, time.time())
    await asyncio.sleep(TAKEOVER_SECONDS + 1)
    relay.mend()
    return began


async def _is_in_a_command(node, store):
    for session in await store.sessions.runnable(["slack", "discord"]):
        state = State()
        for entry in await store.log.read(session):
            state.apply(entry)
        if Silence(node.pid, 0).catches(state) and any(call.started for call in state.active.open_calls):
            return True
    return False
