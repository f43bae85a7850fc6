"""`threadhand worker`: runs the agent for a cluster's gateway."""

import logging
import os
import secrets
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial

from threadhand.adapters.configured import platforms_without_events
from threadhand.app import open_app
from threadhand.runners.temporal.requirements import require_cluster
from threadhand.serving.health import health_endpoint
from threadhand.serving.home import worker_home
from threadhand.serving.logs import log_to_stderr, mask_logs
from threadhand.serving.process import stop_signal, tune_interpreter, warn_of_problems
from threadhand.settings.schema import Settings
from threadhand_tools.workspace.disk import process_name

log = logging.getLogger(__name__)


async def work(settings: Settings, flags: Mapping[str, object] = {}) -> None:
    require_cluster(settings)
    from threadhand.runners.temporal.activity import Advancer
    from threadhand.runners.temporal.client import check_namespace, connect
    from threadhand.runners.temporal.polling import poll_until

    log_to_stderr(settings.log_format)
    # The random part tells a restarted container, which has the same host name and pid, from its predecessor.
    name = f"{process_name()}-{secrets.token_hex(3)}"
    async with AsyncExitStack() as stack:
        stopping = stack.enter_context(stop_signal())
        platforms = await stack.enter_async_context(platforms_without_events(settings))
        app = await stack.enter_async_context(open_app(settings, flags, platforms=lambda specs: platforms))
        mask_logs(lambda: app.services.shared_tools.secrets)
        await stack.enter_async_context(worker_home(settings.home, app.store, stopping))
        advancer = Advancer(name, app.services, app.store, app.reload, app.may_ask)
        await app.catalog.warm()
        await warn_of_problems(app)
        if _has_own_health_port(settings, flags):
            checks = {"temporal": partial(check_namespace, await connect(settings, lazy=True), settings)}
            await stack.enter_async_context(
                health_endpoint(settings, {}, app.store, stopping, journals=app.services.journals, checks=checks)
            )
        tune_interpreter()
        await poll_until(stopping, settings, name, advancer)


def _has_own_health_port(settings: Settings, flags: Mapping[str, object]) -> bool:
    """The port in the shared home's settings is the gateway's. A worker on the same machine must not take it."""
    if flags.get("health_port") or os.environ.get("THREADHAND_HEALTH_PORT"):
        return True
    if settings.health_port:
        log.info(
            "health_port is the gateway's. For this worker's /health, set THREADHAND_HEALTH_PORT when starting it."
        )
    return False
