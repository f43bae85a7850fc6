"""The HTTP side: tokens, scopes, rates and faults."""

import asyncio
import json
import math
import time
from collections import Counter, defaultdict, deque

from aiohttp import web

from tests.standins.slack.blocks import Refusal, require
from threadhand.adapters.slack.manifest import OPTIONAL_SCOPES

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in", "xapp-1-A0THREAD-stand-in"

# Each method's scope, its calls a minute, and the operation that `fail` knows it by.
METHODS = {
    "auth.test": ("", None, ""),
    "apps.connections.open": ("connections:write", None, ""),
    "chat.postMessage": ("chat:write", None, "post"),
    "chat.update": ("chat:write", 50, "edit"),
    "chat.postEphemeral": ("chat:write", 100, ""),
    "chat.delete": ("chat:write", 50, ""),
    "reactions.add": ("reactions:write", 50, ""),
    "views.open": ("", 100, ""),
    "views.update": ("", 100, ""),
    "views.publish": ("", 100, ""),
    "users.conversations": ("channels:read", 50, ""),
    "conversations.history": ("{}:history", 50, "history"),
    "conversations.replies": ("{}:history", 50, "history"),
    "conversations.open": ("im:write", 50, ""),
    "conversations.info": ("{}:read", 50, ""),
    "conversations.members": ("{}:read", 100, ""),
    "users.info": ("users:read", 100, ""),
    "users.list": ("users:read", 20, ""),
    "usergroups.list": ("usergroups:read", 20, ""),
    "files.getUploadURLExternal": ("files:write", 100, ""),
    "files.completeUploadExternal": ("files:write", 100, "upload"),
    "files.info": ("files:read", 100, ""),
}
TAKES_JSON = ("chat.", "views.", "files.complete", "auth.", "apps.")
POST_BURST = 5


class Server:
    def __init__(self, standin, methods):
        self.standin, self.methods, self.workspace = standin, methods, methods.workspace
        self.faults, self.calls = {}, Counter()
        self._recent, self._post_debt = defaultdict(deque), defaultdict(float)
        self.app = web.Application(client_max_size=2**30)
        self.app.router.add_route("*", "/api/{method}", self.api)
        self.app.router.add_get("/link", methods.sockets.serve)
        self.app.router.add_post("/respond/{trigger}", self.respond)
        self.app.router.add_post("/upload/{file}", self.upload)
        self.app.router.add_get("/files/{file}", self.download)
        self.app.router.add_get("/signin", self.sign_in)

    async def spoiled(self, request, names, work, forbidden):
        name = next((name for name in (*names, "any") if self.faults.get(name, (0,))[0] > 0), None)
        if name is None:
            return work()
        times, how, seconds = self.faults[name]
        self.faults[name] = (times - 1, how, seconds)
        match how:
            case "429":
                return too_many(seconds)
            case "500":
                return web.Response(status=500, text="<html>Server Error</html>", content_type="text/html")
            case "internal_error":
                return web.json_response({"ok": False, "error": "internal_error"})
            case "forbidden":
                return forbidden
            case "stall":
                await asyncio.sleep(seconds)
                return work()
            case "lose_reply":
                work()
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def api(self, request):
        method, arguments = request.match_info["method"], dict(request.query)
        self.calls[method] += 1
        if request.content_type != "application/json":
            arguments |= await request.post()
        elif method.startswith(TAKES_JSON) and await request.read():
            arguments |= await request.json()
        for name in ("blocks", "files", "view"):
            if isinstance(arguments.get(name), str):
                arguments[name] = json.loads(arguments[name])
        operation = METHODS.get(method, ("", None, ""))[2]
        forbidden = web.json_response({"ok": False, "error": "restricted_action"})
        return await self.spoiled(
            request, (method, operation), lambda: self.call(request, method, arguments), forbidden
        )

    def call(self, request, method, arguments):
        try:
            require(method in METHODS, "", "unknown_method")
            self.admit(request, method, arguments)
            if seconds := self.standin.rate_limited and self.wait_needed(method, arguments):
                self.standin.refusals.append(f"{method}: ratelimited")
                return too_many(seconds)
            try:
                body = {"ok": True} | getattr(self.methods, method.replace(".", "_"))(arguments)
            except KeyError as missing:
                raise Refusal("invalid_arguments", f"missing {missing}") from None
        except Refusal as refusal:
            if refusal.mistake:
                self.standin.refusals.append(f"{method}: {refusal}")
            body = {"ok": False, "error": refusal.code, **refusal.fields}
        return web.json_response(body, headers={"X-OAuth-Scopes": ",".join(sorted(self.standin.scopes))})

    def admit(self, request, method, arguments):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.standin.tokens:
            raise Refusal("invalid_auth" if token else "not_authed", mistake=False)
        if (token == APP_TOKEN) != method.startswith("apps."):
            raise Refusal("not_allowed_token_type", mistake=False)
        channel = self.workspace.channels.get(arguments.get("channel"))
        scope = METHODS[method][0].format({"im": "im", "group": "groups"}.get(channel and channel.kind, "channels"))
        if scope and scope not in (self.standin.app_scopes if token == APP_TOKEN else self.standin.scopes):
            raise Refusal("missing_scope", scope, mistake=scope not in OPTIONAL_SCOPES, needed=scope)

    def wait_needed(self, method, arguments):
        now = time.monotonic()
        if method == "chat.postMessage":
            paid_at = max(now, self._post_debt[arguments.get("channel")]) + 1
            if paid_at - now > POST_BURST:
                return paid_at - now - POST_BURST
            self._post_debt[arguments.get("channel")] = paid_at
        elif allowed := METHODS[method][1]:
            recent = self._recent[method]
            # Slack says "50+ a minute". A second's grace covers the jitter between a client's clock and this one.
            while recent and recent[0] < now - 59:
                recent.popleft()
            if len(recent) >= allowed:
                return recent[0] + 59 - now
            recent.append(now)
        return 0

    async def respond(self, request):
        try:
            self.methods.respond(self.methods.acts[request.match_info["trigger"]], await request.json())
        except Refusal as refusal:
            self.standin.refusals.append(f"response_url: {refusal}")
            return web.Response(status=404, text=refusal.code)
        return web.Response(text="ok")

    async def upload(self, request):
        file, data = self.workspace.files[request.match_info["file"]], await request.read()
        if len(data) != file["info"]["size"]:
            self.standin.refusals.append("upload: not the announced length")
            raise web.HTTPBadRequest
        file["data"] = data
        return web.Response(text=f"OK - {len(data)}")

    async def download(self, request):
        def work():
            if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or "files:read" not in self.standin.scopes:
                return web.Response(status=302, headers={"Location": "/signin"})
            if (file := self.workspace.files.get(request.match_info["file"])) is None:
                return web.Response(status=404)
            if "moved_to" in file:
                return web.Response(status=302, headers={"Location": file["moved_to"]})
            headers = {"Content-Disposition": "attachment", "Content-Type": file["info"]["mimetype"]}
            return web.Response(body=file["data"], headers=headers)

        return await self.spoiled(request, ("download",), work, web.Response(status=403))

    async def sign_in(self, _):
        return web.Response(text="<!DOCTYPE html><title>Sign in | Slack</title>", content_type="text/html")


def too_many(seconds):
    headers = {"Retry-After": str(math.ceil(seconds))}
    return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
