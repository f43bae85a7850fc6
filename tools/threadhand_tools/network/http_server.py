"""Serves the bot's own HTTP routes, such as health checks and webhooks, on one address."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

MAX_BODY = 1_000_000

log = logging.getLogger(__name__)
# Anybody can send malformed HTTP, and aiohttp would log a traceback that quotes it, a bearer token included.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class CannotListen(Exception):
    """The text names the address and the cause. The caller adds which setting to change."""


@asynccontextmanager
async def http_server(routes: Iterable[web.AbstractRouteDef], host: str, port: int) -> AsyncIterator[int]:
    """Yields the port, which is any free one if `port` is 0."""
    application = web.Application(client_max_size=MAX_BODY)
    application.add_routes(routes)
    # A signature is over the bytes as they were sent, and a small compressed body can unpack to any size.
    runner = web.AppRunner(application, logger=log, access_log=None, auto_decompress=False, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CannotListen(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
