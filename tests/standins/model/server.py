import asyncio
import inspect
import itertools
import json
from collections import defaultdict, deque
from dataclasses import replace
from functools import partial

from aiohttp import web

from tests.standins.model import limits, rules
from tests.standins.model.request import Request, count_tokens
from tests.standins.model.script import NO_CREDIT, Fault, Raw, Reply
from tests.standins.model.streams import OVERLOAD_EVENTS, PAUSE, STREAMS

PATHS = {"openai-compatible": "/v1/chat/completions", "openai": "/v1/responses", "anthropic": "/v1/messages"}
PROVIDERS = tuple(PATHS)
ANTHROPIC_TYPES = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error", 500: "api_error"}


class ModelStandIn:
    """Answers from `script(...)` first, then from `respond`. Either gives a str, a Reply, a Fault or a Raw.

    `flavour` picks whose Chat Completions this is: deepseek, vllm, ollama, llama.cpp, gemini, openrouter, openai,
    mistral, groq, xai, dashscope, perplexity, snowflake, gemma (roles must alternate) or bare (calls with no index and
    no id). `models` limits the names it knows, and `key=None` takes any key.
    """

    def __init__(self, *, window=None, flavour="deepseek", images=True, models=None, key="sk-stand-in-0123456789"):
        self.window, self.flavour, self.images, self.models, self.key = window, flavour, images, models, key
        self.model = models[0] if models else "stand-in"
        self.respond = None
        self.most_images, self.refuses_damaged_images = 100, False
        self.caches = False
        """Whether a reply's `cached_tokens` follow from the earlier requests."""
        self._cache = limits.Cache()
        self._own_ids = defaultdict(set)
        self.requests = []
        self.refusals = []
        """Why each request that broke a rule was turned down. Scripted faults are not among them."""
        self._script = deque()
        self._thoughts = defaultdict(dict)
        self._call_numbers = itertools.count(1)
        self._arrived = asyncio.Condition()
        self._handlers = set()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_get("/v1/models", self._list_models)
        for provider, path in PATHS.items():
            app.router.add_post(path, partial(self._handle, provider))
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.url}/v1"
        return self

    async def __aexit__(self, *error):
        for handler in self._handlers:
            handler.cancel()
        await self._runner.cleanup()

    def settings_for(self, provider="openai-compatible"):
        """Keyword arguments for Settings or ModelSettings."""
        base_url = self.url if provider == "anthropic" else self.base_url
        return {"provider": provider, "base_url": base_url, "model": self.model, "api_key": self.key or "any"}

    def env_for(self, provider):
        return {f"THREADHAND_{key.upper()}": value for key, value in self.settings_for(provider).items()}

    @property
    def env(self):
        return self.env_for("openai-compatible")

    def script(self, *replies):
        self._script.extend(replies)

    async def request(self, number, timeout=60):
        """Waits for the request of this number, counted from 1."""
        async with asyncio.timeout(timeout), self._arrived:
            await self._arrived.wait_for(lambda: len(self.requests) >= number)
        return self.requests[number - 1]

    def _check_key(self, http):
        given = http.headers.get("x-api-key") or http.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            raise Fault(401, f"Incorrect API key provided: {given}", "invalid_api_key")

    async def _list_models(self, http):
        try:
            self._check_key(http)
        except Fault as fault:
            return _error("anthropic" if "anthropic-version" in http.headers else "openai", fault)
        listed = [{"id": name, "object": "model"} for name in self.models or [self.model]]
        return web.json_response({"object": "list", "data": listed, "has_more": False})

    def _check(self, request):
        if self.models and request.model not in self.models:
            raise Fault(404, f"The model `{request.model}` does not exist.", "model_not_found")
        rules.require(request.json.get("stream") is True, "The stand-in only streams.")
        rules.check_conversation(request, self._own_ids[request.model])
        rules.check_search_tool(request, self.flavour)
        if request.provider == "anthropic":
            rules.check_anthropic(request)
        elif request.provider == "openai":
            rules.check_responses(request)
        else:
            rules.check_chat(request, self.flavour, self._thoughts[request.model])
        limits.check_images(request, self)
        limits.check_window(request, self.window, self.flavour)
        rules.require(self._script or self.respond, "The stand-in's script has run out.")

    async def _handle(self, provider, http):
        body = await http.read()
        try:
            try:
                rules.require(http.content_type == "application/json", "The body must be application/json.")
                request = Request(provider, body, json.loads(body, parse_constant=int), http.headers)
                self.requests.append(request)
                async with self._arrived:
                    self._arrived.notify_all()
                self._check_key(http)
                self._check(request)
            except (ValueError, LookupError, TypeError) as error:
                raise Fault(400, f"Malformed request: {error!r}") from error
        except Fault as fault:
            self.refusals.append(fault.message)
            if self.flavour == "openrouter" and fault.status == 400:
                raw = json.dumps({"error": {"message": fault.message, "code": fault.code}})
                return _error(provider, Fault(400, "Provider returned error", 400, extra={"metadata": {"raw": raw}}))
            return _error(provider, fault)
        self._handlers.add(handler := asyncio.current_task())
        try:
            return await self._answer(http, request)
        except asyncio.CancelledError:
            request.closed_early = True
            raise
        except ConnectionError:
            request.closed_early = True
            return web.Response()
        finally:
            self._handlers.discard(handler)
            request.ended.set()

    async def _answer(self, http, request):
        reply = self._script.popleft() if self._script else self.respond(request)
        if inspect.isawaitable(reply):
            reply = await reply
        if self.flavour == "groq" and isinstance(reply, Reply):
            reply = _as_groq_checks(request, reply)
        if isinstance(reply, Fault):
            return _error(request.provider, reply)
        is_raw = isinstance(reply, Raw)
        response = web.StreamResponse(headers={"Content-Type": reply.content_type if is_raw else "text/event-stream"})
        await response.prepare(http)
        if is_raw:
            events = reply.events
        else:
            reply = self._filled_in(request, Reply(reply) if isinstance(reply, str) else reply)
            events = STREAMS[request.provider](request, reply, self.flavour)
        for event in events:
            if event is not PAUSE:
                await response.write(_frame(event))
                continue
            if reply.hold:
                reply.hold.reached.set()
                await reply.hold.released.wait()
            if reply.breaks == "stall":
                await asyncio.Event().wait()
            elif reply.breaks == "drop":
                http.transport.close()
            elif reply.breaks == "overload":
                await response.write(_frame(OVERLOAD_EVENTS[request.provider]))
            if reply.breaks:
                break
        return response

    def _filled_in(self, request, reply):
        assert reply.found is None or request.search_tool, "The service searches only if it is given its tool"
        shape = "call{:05}" if self.flavour == "mistral" else "call_{}"
        calls = [
            replace(call, id=shape.format(next(self._call_numbers))) if call.id is None else call
            for call in reply.calls
        ]
        self._own_ids[request.model].update(call.id for call in calls if call.id)
        if reply.thinking is not None and request.provider == "openai-compatible":
            own = [call.id for call, given in zip(calls, reply.calls, strict=True) if given.id is None]
            self._thoughts[request.model].update(dict.fromkeys(own, reply.thinking))
        written = reply.text + (reply.thinking or "") + "".join(call.arguments for call in calls)
        return replace(
            reply,
            calls=calls,
            cached_tokens=self._cache.read_and_write(request) if self.caches else reply.cached_tokens,
            input_tokens=request.tokens if reply.input_tokens is None else reply.input_tokens,
            output_tokens=count_tokens(written) + 1 if reply.output_tokens is None else reply.output_tokens,
        )


def _as_groq_checks(request, reply):
    """Groq throws away a reply that calls a tool which was not offered."""
    for call in reply.calls:
        if call.name not in request.tools:
            message = (
                f"Tool call validation failed: attempted to call tool '{call.name}' which was not in request.tools"
            )
            return Fault(400, message, "tool_use_failed", extra={"failed_generation": call.arguments})
    return reply


def _frame(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _error(provider, fault):
    if provider != "anthropic":
        kind = "invalid_request_error" if fault.status < 429 else fault.code
        error = {"message": fault.message, "type": kind, "param": fault.param, "code": fault.code}
        status = 503 if fault.status == 529 else fault.status
        return web.json_response({"error": error | (fault.extra or {})}, status=status, headers=fault.headers)
    if fault is NO_CREDIT:
        fault = Fault(400, "Your credit balance is too low to access the Anthropic API.")
    kind = "overloaded_error" if fault.status == 529 else ANTHROPIC_TYPES.get(fault.status, "invalid_request_error")
    body = {"type": "error", "error": {"type": kind, "message": fault.message}}
    return web.json_response(body, status=fault.status, headers=fault.headers)
