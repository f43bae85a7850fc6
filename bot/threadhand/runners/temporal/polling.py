"""Takes tasks from Temporal until the worker is told to stop."""

import asyncio
import logging
from datetime import timedelta
from functools import partial

from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from threadhand.errors import Problem
from threadhand.runners.temporal.activity import HEARTBEAT_SECONDS, Advancer
from threadhand.runners.temporal.client import TemporalUnreachable, check_namespace, connect
from threadhand.runners.temporal.requirements import queue_of
from threadhand.runners.temporal.workflow import SessionWorkflow, own_queue, watch_queue
from threadhand.settings.schema import Settings
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 2
LAST_WORDS_SECONDS = 5
MAX_WATCHES = 10_000


async def poll_until(stopping: asyncio.Event, settings: Settings, name: str, advancer: Advancer) -> None:
    client = await _reach(stopping, settings, name)
    if client is None:
        return
    # Every poll that a frozen worker has open takes one task, which then has to time out.
    one_poll = PollerBehaviorSimpleMaximum(1)
    worker = partial(
        Worker,
        client,
        activities=[advancer.advance],
        max_concurrent_activities=settings.max_runs,
        activity_task_poller_behavior=one_poll,
        max_heartbeat_throttle_interval=timedelta(seconds=2 * HEARTBEAT_SECONDS),
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
    )
    queue = queue_of(settings)
    workers = [
        worker(
            task_queue=queue,
            workflows=[SessionWorkflow],
            workflow_runner=UnsandboxedWorkflowRunner(),
            workflow_task_poller_behavior=one_poll,
            # Temporal would offer a cached workflow to its dead worker first. Replaying a dozen events is quick.
            max_cached_workflows=0,
        ),
        worker(task_queue=own_queue(queue, name)),
        worker(
            task_queue=watch_queue(queue, name),
            activities=[advancer.watch],
            max_concurrent_activities=MAX_WATCHES,
            graceful_shutdown_timeout=timedelta(0),
        ),
    ]
    runs = [asyncio.create_task(each.run()) for each in workers]
    following, stopped = asyncio.create_task(advancer.keep_up()), asyncio.create_task(stopping.wait())
    log.info("Worker %s is polling %s.", name, queue)
    try:
        done, _ = await asyncio.wait([*runs, following, stopped], return_when=asyncio.FIRST_COMPLETED)
        log.info("Stopping. Work that is cut short goes on at another worker.")
    finally:
        # The wait is limited, because with Temporal down the SDK would try for ever to report its last tasks.
        ending = [asyncio.create_task(each.shutdown()) for each in workers]
        await asyncio.wait(ending, timeout=settings.drain_seconds + LAST_WORDS_SECONDS)
        for task in (following, stopped):
            task.cancel()
        await asyncio.wait([following, stopped])
    if following in done:
        following.result()
    for run in runs:
        if run in done and (error := run.exception()):
            raise Problem(f"Temporal ended this worker: {error.__cause__ or error}. Run threadhand doctor.")


async def _reach(stopping: asyncio.Event, settings: Settings, name: str) -> Client | None:
    backoff = Backoff(first=0.5, longest=RECONNECT_SECONDS)
    while not stopping.is_set():
        try:
            client = await connect(settings, identity=name)
            await check_namespace(client, settings)
            return client
        except TemporalUnreachable as problem:
            if not backoff.failures:
                log.warning("Waiting for Temporal. %s", problem)
        await asyncio.sleep(backoff.next_delay())
    return None
