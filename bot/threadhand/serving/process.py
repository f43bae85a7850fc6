"""What a long-running process does besides its work."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadhand.app import App
from threadhand.errors import Problem
from threadhand_tools.network.probe import probe_network
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import pack_idle

log = logging.getLogger(__name__)

TIDY_EVERY_SECONDS = 3_600
MAX_THREADS = 64


@contextmanager
def stop_signal() -> Iterator[asyncio.Event]:
    """Set by SIGTERM or Ctrl-C. A second one ends the process at once, which loses nothing."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def restore() -> None:
        for number in signals:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    def stop() -> None:
        stopping.set()
        restore()

    for number in signals:
        loop.add_signal_handler(number, stop)
    try:
        yield stopping
    finally:
        restore()


async def warn_of_problems(app: App) -> None:
    settings, shared_tools = app.services.settings, app.services.shared_tools
    if shared_tools.sandbox_problem and settings.sandbox == "auto":
        log.warning("There is no sandbox, so every command will ask. %s", shared_tools.sandbox_problem)
    elif settings.sandbox == "auto" and settings.sandbox_network == "allowlist" and (cause := await probe_network()):
        log.warning("Commands will have no network. %s", cause)
    for problem in (*shared_tools.problems, *shared_tools.unknown_names):
        log.warning("%s", problem)
    try:
        log.info("The model is %s.", app.catalog.get(settings.model).name)
    except Problem as problem:
        log.warning("%s", problem)


async def tidy_workspaces(app: App) -> None:
    while True:
        await asyncio.sleep(TIDY_EVERY_SECONDS)
        settings = app.services.settings
        try:
            await pack_idle(settings.home / "workspaces", settings.workspace_idle_days * 86_400)
        except (ToolError, OSError) as error:
            log.warning("Idle workspaces could not be packed: %s", error)


def tune_interpreter() -> None:
    """Call it once the process has started."""
    # asyncio has six threads on two cores, so six slow tools or pages would hold up every file read and name look-up.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_THREADS, "threadhand"))
    # While a thread computes, the event loop waits this long for the interpreter's lock after each system call.
    sys.setswitchinterval(0.001)
    # Everything loaded so far lives as long as the process, so the collector can skip it from now on.
    gc.freeze()
    # A thread's state has cycles and grows old before it is dropped, so only a full collection frees it.
    gc.set_threshold(10_000, 1, 1)
