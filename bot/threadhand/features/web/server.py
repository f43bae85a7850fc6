"""The console's routes, and the checks that every request passes first."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from importlib.resources import files

from aiohttp import web
from yarl import URL

from threadhand.chat.lookups import shared_lookups
from threadhand.errors import Problem, Refusal, UsageProblem
from threadhand.features.web import WebSettings, colours, rendering
from threadhand.features.web.live import Followers
from threadhand.features.web.pages import accounts, actions, audit, inbox, listings, review, stream, thread, usage
from threadhand.features.web.platform import OPERATOR, WebPlatform
from threadhand.features.web.store import SIGN_IN_SECONDS, digest_of
from threadhand.features.web.viewer import Console, Viewer
from threadhand.host import Host
from threadhand_tools.network.http_server import CannotListen, http_server
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import ToolError

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
ViewerHandler = Callable[[Viewer, web.Request], Awaitable[web.StreamResponse]]

KEY_HEADER = "X-Threadhand-Key"
LINK_ENDED = "This link has been used, or is over ten minutes old."
ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
PAGES: dict[str, ViewerHandler] = {
    "/": inbox.page,
    "/threads/new": thread.new,
    "/threads/{session}": thread.page,
    "/threads/{session}/earlier": thread.earlier_items,
    "/threads/{session}/events": stream.events,
    "/threads/{session}/calls/{call}": thread.call,
    "/threads/{session}/files/{file}": thread.file,
    "/threads/{session}/cards/{card:[0-9]{1,9}}": review.page,
    "/threads/{session}/patches/{file}": review.page,
    "/usage": usage.page,
    "/usage.csv": usage.csv,
    "/audit": audit.page,
    "/audit.csv": audit.csv,
    "/schedules": listings.schedules,
    "/notes": listings.notes,
    "/accounts": accounts.page,
    "/servers": listings.servers,
}
ACTIONS: dict[str, ViewerHandler] = {"/send": actions.send, "/command": actions.command, "/act": actions.act}


@asynccontextmanager
async def serving(host: Host, platform: WebPlatform, followers: Followers) -> AsyncIterator[None]:
    settings, gate = host.settings.of(WebSettings), _Gate(Console(host, platform, followers))
    if problem := gate.shared_host_name():
        raise UsageProblem(problem)
    assert settings.web_port
    await asyncio.to_thread(rendering.prepare)
    try:
        async with http_server(gate.routes(), settings.web_host, settings.web_port):
            followers.is_open = True
            log.info("The web console is at %s.", platform.origin)
            try:
                yield
            finally:
                # An open stream would hold up the server's shutdown.
                followers.is_open = False
                followers.wake_all()
    except CannotListen as error:
        raise UsageProblem(f"{error} Change web_port.") from None
    finally:
        await asyncio.to_thread(colours.stop)


def _key_of(secret: str) -> str:
    """Browsers send a cookie to every port of its host. This key stays in the storage of the console's own origin."""
    return digest_of(f"key {secret}")


class _Gate:
    def __init__(self, console: Console) -> None:
        self._console, self._origin = console, console.platform.origin
        self._url = URL(self._origin)
        self._is_https = self._url.scheme == "https"
        self._cookie = f"{'__Host-' if self._is_https else ''}threadhand-{self._url.port}"

    def routes(self) -> list[web.RouteDef]:
        anybody = [("GET", "/sign-in", self._sign_in_page), ("POST", "/sign-in", self._sign_in)]
        routes: list[tuple[str, str, Handler]] = [
            *anybody,
            ("GET", "/callback", self._callback),
            *(("GET", f"/static/{name}", partial(_asset, name)) for name in ASSETS),
            *(("GET", path, partial(self._signed_in, handler)) for path, handler in PAGES.items()),
            *(("POST", path, partial(self._signed_in, handler)) for path, handler in ACTIONS.items()),
            ("POST", "/sign-out", self._sign_out),
            ("*", "/{rest:.*}", _no_such_page),
        ]
        return [web.route(method, path, partial(self._guarded, handler)) for method, path, handler in routes]

    def shared_host_name(self) -> str:
        host = self._console.host
        sites = filter(None, (feature.agent_site(host.settings) for feature in host.features))
        if not any(URL(site).host == self._url.host for site in sites):
            return ""
        return (
            f"The web console and previews would both be on {self._url.host}, so a preview would get people's "
            "cookies. Give web_url or preview_url another host name."
        )

    async def _guarded(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        try:
            self._check_source(request)
            response = await handler(request)
        except web.HTTPException as error:
            response = self._failure(request, error.status, error.text or error.reason)
        except (Problem, ToolError) as problem:
            status = 403 if isinstance(problem, Refusal) else 400 if isinstance(problem, UsageProblem) else 503
            response = self._failure(request, status, str(problem))
        except ConnectionError:
            response = web.Response(status=400)  # The browser has gone.
        if not response.prepared:
            response.headers.update({**rendering.HEADERS, **response.headers})
        return response

    def _check_source(self, request: web.Request) -> None:
        """No address is trusted, loopback included, and no proxy's header is read."""
        if request.headers.get("Host", "").lower() != self._origin.partition("//")[2]:
            raise web.HTTPMisdirectedRequest(text=f"The console answers only at {self._origin} (web_url).")
        # A reload may have moved the previews.
        if problem := self.shared_host_name():
            raise web.HTTPServiceUnavailable(text=problem)
        if request.headers.get("Origin", self._origin if request.method == "GET" else "") != self._origin:
            raise web.HTTPForbidden(text="That came from another site, so nothing was done.")
        # Another site could learn what a thread holds from whether a picture or a search loads.
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("same-site", "cross-site")
        if is_foreign and request.headers.get("Sec-Fetch-Dest") != "document":
            raise web.HTTPForbidden(text="Another site may link to the console, but not load from it.")

    def _failure(self, request: web.Request, status: int, text: str) -> web.Response:
        secrets = self._console.host.secrets
        if request.method == "GET" and "text/html" in request.headers.get("Accept", "") and status != 421:
            return rendering.html(rendering.render("failure.html", secrets, {"status": status, "text": text}), status)
        return web.Response(status=status, text=mask(text, secrets).encode(errors="replace").decode())

    def _secret(self, request: web.Request) -> str:
        secret = request.cookies.get(self._cookie, "")
        key = request.headers.get(KEY_HEADER, "")
        is_proven = request.method == "GET" or hmac.compare_digest(digest_of(key), digest_of(_key_of(secret)))
        return secret if is_proven else ""

    async def _signed_in(self, handler: ViewerHandler, request: web.Request) -> web.StreamResponse:
        # A click may wait for minutes, so it keeps no answer of the platform's.
        with shared_lookups() if request.method == "GET" else nullcontext():
            return await handler(await Viewer.of(self._console, self._secret(request)), request)

    async def _callback(self, request: web.Request) -> web.Response:
        return await accounts.callback(self._console, Viewer.of(self._console, self._secret(request)), request)

    async def _sign_in_page(self, request: web.Request) -> web.Response:
        return rendering.html(rendering.render("sign_in.html", (), {}))

    async def _sign_in(self, request: web.Request) -> web.Response:
        """Without `confirm` it only names the person, since a link may have been passed on."""
        form, sign_ins = await actions.read_form(request, most=1_000), self._console.sign_ins
        link = form.get("link")
        if not form.get("confirm"):
            if not (found := await sign_ins.find(link, is_link=True)):
                raise web.HTTPGone(text=LINK_ENDED)
            known_as = "the operator" if found.platform == OPERATOR else f"{found.platform.title()}, {found.person.id}"
            return web.json_response({"whom": f"{found.person.name} ({known_as})"})
        if not (redeemed := await sign_ins.redeem(link)):
            raise web.HTTPGone(text=LINK_ENDED)
        secret, sign_in = redeemed
        await sign_ins.revoke(request.cookies.get(self._cookie, ""))
        response = web.json_response({"go": sign_in.landing, "key": _key_of(secret)})
        response.set_cookie(
            self._cookie, secret, max_age=SIGN_IN_SECONDS, httponly=True, samesite="Lax", secure=self._is_https
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        """It asks no platform, so it works during an outage and for somebody who has lost their role."""
        secret, sign_ins = self._secret(request), self._console.sign_ins
        if not (found := await sign_ins.find(secret, is_link=False)):
            raise web.HTTPUnauthorized(text="You are not signed in, or your sign-in has ended.")
        is_everywhere = (await actions.read_form(request, most=1_000)).get("everywhere")
        await (sign_ins.revoke_all(found.person.id) if is_everywhere else sign_ins.revoke(secret))
        self._console.followers.wake_all()
        response = web.json_response({"go": "/"})
        response.del_cookie(self._cookie, secure=self._is_https)
        return response


async def _asset(name: str, request: web.Request) -> web.Response:
    body = files("threadhand.features.web").joinpath("static", name).read_bytes()
    return web.Response(body=body, content_type=ASSETS[name], charset="utf-8")


async def _no_such_page(request: web.Request) -> web.Response:
    raise web.HTTPNotFound(text="There is no such page.")
