"""`GET /health` and `GET /metrics`. Health is 200 while the process can do its job, and 503 otherwise."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from threadhand.chat.platform import Platform
from threadhand.errors import Problem, UsageProblem
from threadhand.session.journal import Journals
from threadhand.settings.schema import Settings
from threadhand.store.store import Store

DATABASE_SECONDS = 3

Check = Callable[[], Awaitable[object]]
"""Raises a Problem if what it checks does not work."""


class _Probe:
    """Runs one check at a time. Otherwise checks of a locked database would queue up in front of real messages."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._running: asyncio.Task[bool] | None = None

    async def passes(self) -> bool:
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        running = self._running
        await asyncio.wait([running], timeout=DATABASE_SECONDS)
        return running.done() and running.result()

    async def _run(self) -> bool:
        try:
            await self._check()
        except Problem:
            return False
        return True


@asynccontextmanager
async def health_endpoint(
    settings: Settings,
    platforms: Mapping[str, Platform],
    store: Store,
    stopping: asyncio.Event,
    *,
    journals: Journals,
    failing_features: Callable[[], list[str]] = list,
    checks: Mapping[str, Check] = {},
) -> AsyncIterator[None]:
    """`checks` are what must work besides the database, by their names in the report."""
    if not settings.health_port:
        yield
        return
    from aiohttp import web
    from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

    from threadhand.serving.metrics import Metrics
    from threadhand_tools.network.http_server import CannotListen, http_server

    # Each process writes a row of its own, so that none waits for another's.
    can_store = partial(store.properties.try_writing, f"health-{secrets.token_hex(8)}")
    probes = {"database": _Probe(can_store)} | {name: _Probe(check) for name, check in checks.items()}
    metrics = Metrics(store, platforms)
    journals.watchers.append(metrics.watch)

    async def answer_health(request: web.Request) -> web.Response:
        results = await asyncio.gather(*(probe.passes() for probe in probes.values()))
        connected = {name: platform.is_connected for name, platform in platforms.items()}
        # One platform is enough: a restart would not mend the other's outage, and would interrupt this one.
        is_connected = not connected or any(connected.values())
        ok = all(results) and is_connected and not stopping.is_set()
        passed = dict(zip(probes, results, strict=True))
        report = {"ok": ok, **passed, "platforms": connected, "stopping": stopping.is_set()}
        # These start again by themselves, so they are no reason to restart the bot.
        if failing := failing_features():
            report["failing_features"] = failing
        return web.json_response(report, status=200 if ok else 503)

    async def answer_metrics(request: web.Request) -> web.Response:
        try:
            return web.Response(body=await metrics.render(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        except Problem:
            return web.Response(status=503, text="The database does not answer.\n")

    routes = [web.get("/health", answer_health), web.get("/metrics", answer_metrics)]
    try:
        async with http_server(routes, settings.health_host, settings.health_port):
            yield
    except CannotListen as error:
        raise UsageProblem(f"{error} Change health_port.") from None
