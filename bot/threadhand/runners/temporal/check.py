"""What `doctor` says of a cluster."""

import asyncio
import time

from threadhand.errors import Problem
from threadhand.runners.temporal.requirements import queue_of, require_cluster
from threadhand.settings.schema import Settings

PATIENCE_SECONDS = 10
POLLED_WITHIN_SECONDS = 90
"""A poll lasts a minute. Temporal lists a worker for five minutes after its last poll, even a dead one."""


async def check_cluster(settings: Settings) -> str:
    require_cluster(settings)
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
    from temporalio.service import RPCError

    from threadhand.runners.temporal.client import connect, explain

    request = DescribeTaskQueueRequest(
        namespace=settings.temporal_namespace,
        task_queue=TaskQueue(name=queue_of(settings)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            client = await connect(settings)
            queue = await client.workflow_service.describe_task_queue(request)
    except (RPCError, TimeoutError) as error:
        raise explain(error, settings) from None
    since = time.time() - POLLED_WITHIN_SECONDS
    workers = len({poller.identity for poller in queue.pollers if poller.last_access_time.seconds >= since})
    place = f"Temporal at {settings.temporal_address}"
    if not workers:
        raise Problem(f"{place} answers, but no worker is polling. Run threadhand worker with the same settings.")
    polling = "1 worker is" if workers == 1 else f"{workers} workers are"
    found = f"{place} answers, and {polling} polling."
    is_open = not (settings.temporal_api_key or settings.temporal_tls_cert)
    if is_open and settings.sandbox_network is True:
        found += (
            " It asks for no key, so a command could control it: set temporal_api_key or temporal_tls_cert, "
            'or set sandbox_network to "allowlist".'
        )
    return found
