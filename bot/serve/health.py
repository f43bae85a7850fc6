"""`GET /health`: 200 while the bot can take a message in, and 503 otherwise."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from bot.agent.journal import TEAM
from bot.chat.platform import Platform
from bot.errors import Problem, UsageProblem
from bot.settings.schema import Settings
from bot.store.store import Store

DATABASE_SECONDS = 3


@asynccontextmanager
async def health_endpoint(
    settings: Settings, platforms: Mapping[str, Platform], store: Store, stopping: asyncio.Event
) -> AsyncIterator[None]:
    if not settings.health_port:
        yield
        return
    from aiohttp import web

    async def answer(request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(DATABASE_SECONDS):
                database = bool(await store.sessions.get(TEAM))
        except (Problem, TimeoutError):
            database = False
        connected = {name: platform.is_connected for name, platform in platforms.items()}
        # Restarting the process would not mend one platform's outage, and would interrupt the other.
        ok = database and (not connected or any(connected.values())) and not stopping.is_set()
        report = {"ok": ok, "database": database, "platforms": connected, "stopping": stopping.is_set()}
        return web.json_response(report, status=200 if ok else 503)

    application = web.Application()
    application.router.add_get("/health", answer)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.health_host, settings.health_port).start()
        except OSError as error:
            address = f"{settings.health_host}:{settings.health_port}"
            raise UsageProblem(f"Cannot listen on {address}: {error.strerror}. Change health_port.") from None
        yield
    finally:
        await runner.cleanup()
