"""`POST /hooks/NAME`. Imported only once a webhook is configured."""

import asyncio
import hmac
import logging
import secrets
from collections.abc import Mapping
from hashlib import sha256

from aiohttp import web

from threadhand.errors import Problem
from threadhand.features.triggers import TriggersSettings
from threadhand.features.triggers.matching import matches
from threadhand.features.triggers.runs import Firing, TriggerRuns
from threadhand.host import Host
from threadhand.settings.secrets import SHORTEST_SECRET
from threadhand_tools.network.http_server import MAX_BODY, CannotListen, http_server

log = logging.getLogger(__name__)

READ_SECONDS = 10
LISTEN_AGAIN_SECONDS = 30
DELIVERY_HEADERS = ("X-GitHub-Delivery", "Idempotency-Key")
ANSWERS = {
    "started": (202, "A run has started."),
    "repeat": (200, "This repeats an earlier event, so it was added to that run's count."),
    "capped": (429, "The trigger has reached max_per_hour."),
    "refused": (403, "The trigger's owner may not use the bot in the trigger's channel."),
}


class Webhooks:
    def __init__(self, host: Host, runs: TriggerRuns) -> None:
        self._host, self._runs = host, runs

    async def serve(self) -> None:
        settings = self._host.settings.of(TriggersSettings)
        if not settings.webhook_port:
            log.error("A trigger has secret_env, but webhook_port is not set, so no webhook can arrive.")
            return
        host, port = settings.webhook_host, settings.webhook_port
        while True:
            try:
                async with http_server([web.post("/hooks/{name}", self._receive)], host, port):
                    log.info("Taking webhooks on %s:%d.", host, port)
                    await asyncio.Event().wait()
            except CannotListen as error:
                log.error("Cannot take webhooks. %s Free it, or change webhook_port.", error)
                await asyncio.sleep(LISTEN_AGAIN_SECONDS)

    async def _receive(self, request: web.Request) -> web.Response:
        settings, name = self._host.settings, request.match_info["name"]
        trigger = settings.of(TriggersSettings).triggers.get(name)
        if not trigger or not trigger.secret_env:
            return _answer(404, "There is no such webhook.")
        secret = settings.environ.get(trigger.secret_env, "").strip()
        if len(secret) < SHORTEST_SECRET:
            log.error("The trigger %s needs %d or more characters in %s.", name, SHORTEST_SECRET, trigger.secret_env)
            return _answer(503, "The webhook has no usable secret. The bot's log has the details.")
        try:
            async with asyncio.timeout(READ_SECONDS):
                body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _answer(413, f"The body is larger than {MAX_BODY:,} bytes.")
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            return _answer(408, "The body did not arrive whole.")
        if not _is_authentic(request.headers, body, secret):
            return _answer(401, "Sign the body in X-Hub-Signature-256, or send the secret as a bearer token.")
        payload = body.decode("utf-8-sig", errors="replace")
        if request.headers.get("X-GitHub-Event") == "ping" or not await matches(trigger, payload):
            return _answer(200, "Received. This event starts no run.")
        key = next(filter(None, map(request.headers.get, DELIVERY_HEADERS)), "")
        try:
            platform = await self._runs.platform_of(trigger)
            firing = Firing(name, trigger, platform, key or secrets.token_hex(16), payload, is_distinct=bool(key))
            return _answer(*ANSWERS[await self._runs.take(firing)])
        except Problem as problem:
            log.error("The trigger %s could not take a webhook: %s", name, problem)
            return _answer(503, "The event could not be taken. Send it again later. The bot's log has the details.")


def _is_authentic(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    def equals(given: str, expected: str) -> bool:
        return hmac.compare_digest(given.strip().encode(errors="replace"), expected.encode(errors="replace"))

    if signature := headers.get("X-Hub-Signature-256"):
        return equals(signature.lower(), f"sha256={hmac.new(secret.encode(), body, sha256).hexdigest()}")
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and equals(token, secret)


def _answer(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=f"{text}\n")
