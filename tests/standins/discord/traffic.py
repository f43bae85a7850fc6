"""What every REST request passes first: planned faults, the token and the rate limits."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from tests.standins.discord.rules import Refusal

FAULTS = ("429", "500", "stall", "forbidden", "drop", "lose_reply")
TOKENLESS = ("interaction", "download")
GLOBAL_RATE, CHANNEL_RATE = (50, 1), (5, 5)
BUCKETS = {"post": "post", "upload": "post", "edit": "edit"}


def reply(body, status=200, headers=None):
    """discord.py reads JSON only if the type has no charset."""
    headers = {"Content-Type": "application/json", "Via": "1.1 google"} | (headers or {})
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


def too_many(seconds, scope):
    headers = {"Retry-After": str(math.ceil(seconds)), "X-RateLimit-Scope": scope}
    if scope == "global":
        headers["X-RateLimit-Global"] = "true"
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": scope == "global"}
    return reply(body, 429, headers)


@dataclass
class Call:
    """A request with its body read."""

    method: str
    path: str
    match_info: Mapping
    query: Mapping
    headers: Mapping
    body: dict | list
    files: list[tuple[str, bytes]]


@dataclass
class Fault:
    how: str
    times: int
    seconds: float


class Traffic:
    def __init__(self, gateway, refusals, is_limited):
        self._gateway, self._refusals, self._is_limited = gateway, refusals, is_limited
        self._windows = {}
        self.faults = {}
        self.calls = Counter()

    def route(self, operation, handler):
        async def serve(request):
            body, files = await _read(request)
            name = "upload" if files else operation
            self.calls[name] += 1
            fault = self._next_fault(name)
            match fault.how:
                case "429":
                    return too_many(fault.seconds, "shared")
                case "500":
                    return reply({"message": "500: Internal Server Error", "code": 0}, 500)
                case "forbidden":
                    return reply({"message": "Missing Permissions", "code": 50013}, 403)
                case "stall":
                    await asyncio.sleep(fault.seconds)
            call = Call(request.method, request.path, request.match_info, request.query, request.headers, body, files)
            response = web.Response() if fault.how == "drop" else self._admit(name, call, handler)
            if fault.how in ("drop", "lose_reply") and request.transport:
                request.transport.abort()
            return response

        return serve

    def _next_fault(self, operation):
        for name in (operation, "any"):
            if (fault := self.faults.get(name)) and fault.times > 0:
                fault.times -= 1
                return fault
        return Fault("", 0, 0)

    def _admit(self, operation, request, handler):
        headers = {}
        if operation not in TOKENLESS:
            if request.headers.get("Authorization") != f"Bot {self._gateway.token}":
                return reply({"message": "401: Unauthorized", "code": 0}, 401)
            if self._is_limited() and (refused := self._count(operation, request, headers)):
                self._refusals.append(f"{request.method} {request.path}: 429")
                return refused
        try:
            result = handler(request)
        except Refusal as refusal:
            if refusal.blamed:
                self._refusals.append(f"{request.method} {request.path}: {refusal}")
            return reply({"message": str(refusal), "code": refusal.code}, refusal.status, headers)
        if isinstance(result, bytes):
            return web.Response(body=result)
        return web.Response(status=204) if result is None else reply(result, headers=headers)

    def _count(self, operation, request, headers):
        left, seconds = self._take("global", *GLOBAL_RATE)
        if left < 0:
            return too_many(seconds, "global")
        if bucket := BUCKETS.get(operation):
            left, seconds = self._take((bucket, request.match_info["channel"]), *CHANNEL_RATE)
            if left < 0:
                return too_many(seconds, "user")
            headers["X-RateLimit-Bucket"] = bucket
            headers["X-RateLimit-Limit"] = str(CHANNEL_RATE[0])
            headers["X-RateLimit-Remaining"] = str(left)
            headers["X-RateLimit-Reset"] = f"{time.time() + seconds:.3f}"
            headers["X-RateLimit-Reset-After"] = f"{seconds:.3f}"
        return None

    def _take(self, key, count, seconds):
        """A window opens with its first request. Returns what is left of it, in requests and seconds."""
        now = time.monotonic()
        ends, used = self._windows.get(key, (0, 0))
        if now >= ends:
            ends, used = now + seconds, 0
        self._windows[key] = ends, used + 1
        return count - used - 1, math.ceil((ends - now) * 1000) / 1000


async def _read(request):
    if request.content_type != "multipart/form-data":
        return json.loads(await request.read() or "{}"), []
    body, files = {}, []
    async for part in await request.multipart():
        if part.name == "payload_json":
            body = await part.json()
        else:
            files.append((part.filename, bytes(await part.read())))
    return body, files
