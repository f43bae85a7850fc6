"""Ends a thread's processes at a Stop, even if the database is full or locked."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadhand.agent.session import Services
from threadhand.conversations.access import actor_in
from threadhand.conversations.actor import FrontEnd, Member
from threadhand.errors import Problem
from threadhand.session.events import Person, Stopped
from threadhand.session.log import Thread
from threadhand.store.store import Store, StoreError
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

STOP_PATIENCE_SECONDS = 2


class _StopNotStored(StoreError):
    pass


class StopGuard:
    def __init__(self, services: Services, store: Store) -> None:
        self._services, self._store = services, store
        self._late_stops: dict[str, asyncio.Task[None]] = {}

    @asynccontextmanager
    async def around(self, member: Member, thread: Thread, front_end: FrontEnd) -> AsyncIterator[None]:
        """Wraps the handling of a Stop. It may be nested."""

        async def end_processes(after: float) -> bool:
            nonlocal thread
            await asyncio.sleep(after)
            try:
                thread = await self._store.sessions.at(thread)
                roles = (await actor_in(self._services, thread, member, front_end, via="chat")).roles
            except Problem as problem:
                log.error("A Stop could be neither stored nor checked: %s", problem)
                return False
            if roles.user or roles.approver:
                await self._services.environments.stop_processes(thread.session)
            return roles.user or roles.approver

        timer = asyncio.create_task(end_processes(STOP_PATIENCE_SECONDS))
        try:
            yield
        except _StopNotStored:
            raise
        except StoreError as error:
            if not await end_processes(0):
                raise
            if thread.session not in self._late_stops:
                self._late_stops[thread.session] = asyncio.create_task(self._store_stop_later(member.person, thread))
            raise _StopNotStored(
                f"The thread's commands have been ended, but the stop is not stored yet. {error}"
            ) from None
        finally:
            timer.cancel()

    async def _store_stop_later(self, by: Person, thread: Thread) -> None:
        """Without this, the request would go on by itself as soon as the database works again."""
        backoff = Backoff(first=0.2, longest=1)
        try:
            journal = await self._services.journals.open(thread.session)
            request = journal.state.active
            # The thread may be erased meanwhile, to free the disk. Its request is then gone without having ended.
            while request and request is journal.state.active and not request.stopped_by:
                try:
                    await journal.record(lambda: [Stopped(by)] if request is journal.state.active else [])
                except StoreError:
                    await asyncio.sleep(backoff.next_delay())
        except StoreError as error:
            log.error("A Stop could not be stored: %s", error)
        finally:
            del self._late_stops[thread.session]
