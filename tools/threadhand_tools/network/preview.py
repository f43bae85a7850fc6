"""The server behind a preview link. It admits browsers that came by the link, and passes them to a dev server."""

import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from cachetools import LRUCache

from threadhand_tools.network.exchange import (
    CLOSE,
    AnswerEdit,
    BadAnswer,
    Exchange,
    Headers,
    Peer,
    answer_at_once,
    header,
    without,
)
from threadhand_tools.network.hosts import join_host
from threadhand_tools.network.sockets import serve
from threadhand_tools.network.streams import Stream
from threadhand_tools.tool import ToolError

MAX_CONNECTIONS = 128
MAX_FOREIGN_COOKIES = 500
LINK_PATH = b"/threadhand-preview/"
COOKIE_PREFIX = b"threadhand_preview_"

_NO_LINK = "Open this preview through its link in the thread. A link ends with the process that it shows."
_OTHER_SITE = "Another site may not use this preview."
_NO_WORKER = "A preview may not install a service worker, which would outlive it and see the next preview on this port."
_NO_SERVER = "The dev server does not answer. It may be restarting: try again in a moment."
# A dev server is told that it is asked directly, since most refuse a host name that they do not know.
_FORWARDING = (b"forwarded", b"x-forwarded-host", b"x-forwarded-proto", b"x-forwarded-port")


def listen(host: str, ports: str) -> socket.socket:
    """Takes the first free port of `ports`, which is `8100`, `8100-8119`, or empty for any."""
    first, _, last = (ports or "0").partition("-")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    cause = ""
    for port in range(int(first), int(last or first) + 1):
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0].lower()
            continue
        listener.setblocking(False)
        return listener
    raise ToolError(
        f"No preview can listen on {host}, port {ports or 'any'}: {cause}. Stop a process that has a preview, "
        "or ask the operator to check preview_host and preview_ports."
    )


def public_url(host: str, port: int, template: str) -> str:
    if template:
        return template.replace("{port}", str(port)).rstrip("/")
    return f"http://{join_host(socket.gethostname() if host in ('', '0.0.0.0', '::') else host, port)}"


class PreviewServer:
    def __init__(
        self, listener: socket.socket, url: str, dev_port: int, connect: Callable[[], Awaitable[socket.socket]]
    ) -> None:
        """`url` is where people reach `listener`, and `connect` opens a connection to the dev server."""
        self._listener = listener
        self._url = url.encode()
        self._dev_host = b"localhost:%d" % dev_port
        self._for_browser = _ForBrowser(self._url, dev_port)
        self._connect = connect
        self._link_path = LINK_PATH + secrets.token_hex(16).encode()
        self._cookie = b"%s%d=%s" % (COOKIE_PREFIX, listener.getsockname()[1], secrets.token_hex(16).encode())
        self._foreign_cookies: LRUCache[bytes, None] = LRUCache(MAX_FOREIGN_COOKIES)
        self.link = url + self._link_path.decode()

    async def run(self) -> None:
        """Serves until it is cancelled, and then closes the port and every connection."""
        with self._listener:
            await serve(
                self._listener,
                self._handle,
                has_room=lambda open_connections: open_connections < MAX_CONNECTIONS,
                turn_away=lambda client: answer_at_once(client, HTTPStatus.SERVICE_UNAVAILABLE, "The preview is busy."),
            )

    async def _handle(self, client: socket.socket) -> None:
        with suppress(OSError):
            if not (exchange := await Exchange.read(Peer(Stream(client), is_client=True))):
                return
            if exchange.target.startswith(LINK_PATH):
                await self._admit(exchange)
            elif not any(secrets.compare_digest(cookie, self._cookie) for cookie in _cookies(exchange.headers)):
                await exchange.answer(HTTPStatus.FORBIDDEN, _NO_LINK)
            elif self._is_from_another_site(exchange.headers):
                await exchange.answer(HTTPStatus.FORBIDDEN, _OTHER_SITE)
            elif header(exchange.headers, b"service-worker"):
                await exchange.answer(HTTPStatus.FORBIDDEN, _NO_WORKER)
            else:
                await self._forward(exchange)

    async def _admit(self, exchange: Exchange) -> None:
        """Trades the link for a cookie, so that the link's secret is in no address that the page can read."""
        if not secrets.compare_digest(exchange.target.partition(b"?")[0], self._link_path):
            await exchange.answer(HTTPStatus.FORBIDDEN, _NO_LINK)
            return
        # Browsers send a host's cookies to each of its ports. Those that come before any page did are another's.
        if self._cookie not in (brought := _cookies(exchange.headers)):
            self._foreign_cookies.update(dict.fromkeys(brought))
        cookie = self._cookie + b"; Path=/; HttpOnly; SameSite=Lax"
        if self._url.startswith(b"https:"):
            cookie += b"; Secure"
        await exchange.answer(HTTPStatus.SEE_OTHER, "", [(b"Set-Cookie", cookie), (b"Location", b"../")])

    def _is_from_another_site(self, headers: Headers) -> bool:
        """Cookies ignore ports, so a browser would send this one on behalf of any other preview's page."""
        if fetched_from := header(headers, b"sec-fetch-site"):
            follows_link = header(headers, b"sec-fetch-dest") == b"document" and not header(headers, b"origin")
            return fetched_from not in (b"same-origin", b"none") and not follows_link
        origin = header(headers, b"origin")
        return bool(origin) and origin.partition(b"://")[2] not in (
            header(headers, b"host"),
            urlsplit(self._url).netloc,
        )

    async def _forward(self, exchange: Exchange) -> None:
        try:
            server = await self._connect()
        except OSError:
            await exchange.answer(HTTPStatus.BAD_GATEWAY, _NO_SERVER)
            return
        with server:
            try:
                headers = self._for_dev_server(exchange.headers)
                await exchange.forward_websocket_too(Peer(Stream(server), is_client=False), headers, self._for_browser)
                await exchange.finish()
            except BadAnswer:
                await exchange.answer(HTTPStatus.BAD_GATEWAY, _NO_SERVER)

    def _for_dev_server(self, headers: Headers) -> Headers:
        edited = [(b"Host", self._dev_host), *without(headers, b"host", b"cookie", b"origin", *_FORWARDING)]
        if header(headers, b"origin"):
            edited.append((b"Origin", b"http://" + self._dev_host))
        # The browser also sends the cookies of every other preview on this host name.
        others = (cookie for cookie in _cookies(headers) if not cookie.startswith(COOKIE_PREFIX))
        if cookies := [cookie for cookie in others if cookie not in self._foreign_cookies]:
            edited.append((b"Cookie", b"; ".join(cookies)))
        return edited


class _ForBrowser(AnswerEdit):
    def __init__(self, url: bytes, dev_port: int) -> None:
        self._url = url
        self._dev_url = re.compile(rb"^https?://(localhost|127\.0\.0\.1|\[::1\]):%d(?=[/?#]|$)" % dev_port)

    def head(self, reason: bytes, headers: Headers) -> tuple[bytes, Headers]:
        # A stored page would show in the next preview on this port, and a shared cache would serve it with no cookie.
        edited = [(b"Cache-Control", b"no-store")]
        for name, value in without(headers, b"cache-control"):
            if name.lower() == b"location":
                value = self._dev_url.sub(lambda _: self._url, value)
            if not (name.lower() == b"set-cookie" and value.startswith(COOKIE_PREFIX)):
                edited.append((name, value))
        return reason, edited if header(headers, b"upgrade") else [*edited, CLOSE]


def _cookies(headers: Headers) -> list[bytes]:
    lines = [value for name, value in headers if name.lower() == b"cookie"]
    return [cookie.strip() for line in lines for cookie in line.split(b";") if cookie.strip()]
