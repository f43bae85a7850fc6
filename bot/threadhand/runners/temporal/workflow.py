"""A session's workflow. It lasts only while there is work or an awaited process, and holds ids but no text."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, TimeoutType
from temporalio.exceptions import TimeoutError as ActivityTimeout

ADVANCE = "advance"
WATCH = "watch"
RETRY = "retry"
"""The id of an activity that follows one which failed on the thread's last worker."""
HEARTBEAT_TIMEOUT = timedelta(seconds=8)
"""A takeover from a frozen worker can wait this long twice, because that worker's open poll takes the retry too."""
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=3)
WAIT_FOR_LAST_WORKER = timedelta(seconds=5)
MAX_ACTIVITY = timedelta(days=30)
UNTIL_DONE = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))


def own_queue(queue: str, worker: str) -> str:
    return f"{queue}@{worker}"


def watch_queue(queue: str, worker: str) -> str:
    """A queue of its own, so that waiting for a process takes none of the worker's `max_runs`."""
    return f"{own_queue(queue, worker)}/processes"


@workflow.defn(name="session")
class SessionWorkflow:
    def __init__(self) -> None:
        self._woken = False
        self._worker = ""

    @workflow.signal
    def wake(self, worker: str) -> None:
        """`worker` is the one to try first, because the thread's processes live there."""
        self._woken, self._worker = True, worker

    @workflow.run
    async def run(self, session: str, worker: str) -> None:
        self._woken = False
        if holder := await self._advance(session, self._worker or worker):
            await self._watch(session, holder)
            workflow.continue_as_new(args=[session, holder])
        if self._woken:
            # The wake may have come just after the activity's last look at the log.
            workflow.continue_as_new(args=[session, self._worker])

    async def _watch(self, session: str, worker: str) -> None:
        """Returns at a wake, at the end of an awaited process, or when the worker that runs it has gone."""
        watching = workflow.start_activity(
            WATCH,
            session,
            task_queue=watch_queue(workflow.info().task_queue, worker),
            schedule_to_start_timeout=WAIT_FOR_LAST_WORKER,
            start_to_close_timeout=MAX_ACTIVITY,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        await workflow.wait_condition(lambda: self._woken or watching.done())
        watching.cancel()
        await asyncio.gather(watching, return_exceptions=True)

    async def _advance(self, session: str, worker: str) -> str:
        """Returns the worker's name if the session awaits a process there."""
        was_begun = False
        if worker:
            try:
                holder = await workflow.execute_activity(
                    ADVANCE,
                    session,
                    task_queue=own_queue(workflow.info().task_queue, worker),
                    schedule_to_start_timeout=WAIT_FOR_LAST_WORKER,
                    start_to_close_timeout=MAX_ACTIVITY,
                    heartbeat_timeout=HEARTBEAT_TIMEOUT,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
                return str(holder or "")
            except ActivityError as error:
                cause = error.cause
                was_begun = not (isinstance(cause, ActivityTimeout) and cause.type == TimeoutType.SCHEDULE_TO_START)
        holder = await workflow.execute_activity(
            ADVANCE,
            session,
            activity_id=RETRY if was_begun else None,
            start_to_close_timeout=MAX_ACTIVITY,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=UNTIL_DONE,
        )
        return str(holder or "")
