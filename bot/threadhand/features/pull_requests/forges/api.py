"""HTTP to one forge: sign-in, ETags, pages, rate limits, and failures that name their cure."""

import asyncio
import functools
import inspect
import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import httpx
from cachetools import LRUCache

from threadhand.features.pull_requests.forge import ForgeError
from threadhand.features.pull_requests.location import ForgeProject
from threadhand_tools import backoff
from threadhand_tools.http import read_body, retry_after
from threadhand_tools.tool import Json

REQUEST_SECONDS = 60.0
MAX_REPLY_BYTES = 20_000_000
MAX_LOG_BYTES = 200_000_000
LOG_END_BYTES = 200_000
MAX_CACHED_BYTES = 30_000_000
PAGE_SIZE = 50
"""The most that Gitea gives by default."""
MAX_ITEMS = 2_000
MAX_PAUSE_SECONDS = 3_600
_UNEXPECTED = "The forge's reply lacks what its API promises. Check `forge_url`, and any proxy in between."

Client = TypeVar("Client", bound=type)


def checking_replies(client: Client) -> Client:
    """In each public method, a reply of the wrong shape raises `ForgeError` and not `KeyError` or the like."""

    def checked(method: Callable[..., Any]) -> Callable[..., Any]:
        async def call(*arguments: Any, **keywords: Any) -> Any:
            with _expecting_its_shape():
                return await method(*arguments, **keywords)

        async def iterate(*arguments: Any) -> AsyncIterator[Any]:
            with _expecting_its_shape():
                async for page in method(*arguments):
                    yield page

        return functools.wraps(method)(iterate if inspect.isasyncgenfunction(method) else call)

    for name, method in list(vars(client).items()):
        if not name.startswith("_") and (inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)):
            setattr(client, name, checked(method))
    return client


@contextmanager
def _expecting_its_shape() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise ForgeError(_UNEXPECTED) from error


class Credentials(Protocol):
    if_refused: str
    """The cure when the forge does not accept them."""

    async def token(self) -> str: ...

    def discard(self) -> bool:
        """Drops a token that the forge has refused. True if `token` can make a new one."""
        ...


@dataclass(frozen=True)
class Page:
    body: bytes
    has_next: bool = False
    etag: str = ""


def _page_cache() -> LRUCache[str, Page]:
    return LRUCache(MAX_CACHED_BYTES, getsizeof=lambda page: len(page.body) + 500)


@dataclass
class ForgeSite:
    """What the projects on one forge share."""

    http: httpx.AsyncClient
    pages: LRUCache[str, Page] = field(default_factory=_page_cache)
    paused_until: float = 0
    limits_in_a_row: int = 0


class ForgeApi:
    def __init__(self, site: ForgeSite, project: ForgeProject, root: str, credentials: Credentials, needs: str) -> None:
        """`root` is the API's address, which paths are added to. `needs` lists the permissions, for errors."""
        self.project = project
        self.root = root
        self.credentials = credentials
        self._site = site
        self._needs = needs

    async def get(self, path: str, query: Mapping[str, str | int] = {}) -> Any:
        return self._parse((await self._page(path, query)).body)

    async def get_if_exists(self, path: str) -> Any:
        """None where the forge answers 404."""
        try:
            return await self.get(path)
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    async def exists(self, path: str) -> bool:
        return await self.get_if_exists(path) is not None

    async def text(self, path: str) -> str:
        return (await self._page(path, {})).body.decode(errors="replace")

    async def listed(
        self, path: str, query: Mapping[str, str | int] = {}, *, under: str = "", size: int = PAGE_SIZE
    ) -> list[Json]:
        return [item async for page in self.pages(path, query, under=under, size=size) for item in page]

    async def pages(
        self, path: str, query: Mapping[str, str | int] = {}, *, under: str = "", size: int = PAGE_SIZE
    ) -> AsyncIterator[list[Json]]:
        """`under` names the field that holds the list, where the reply is an object."""
        size_name = "limit" if self.project.forge == "gitea" else "per_page"
        for number in range(1, MAX_ITEMS // size + 1):
            page = await self._page(path, {**query, size_name: size, "page": number})
            reply = self._parse(page.body)
            found = (reply[under] or []) if under else reply
            if not isinstance(found, list):
                raise ForgeError(_UNEXPECTED)
            yield found
            # A full page keeps its ETag when a further page appears, so its cached `has_next` may be stale.
            if not page.has_next and len(found) != size:
                return

    async def send(self, method: str, path: str, body: Json) -> Any:
        """`path` may be a whole URL at the same forge. Nothing is repeated that the forge may have carried out."""
        async with self._exchange(method, path, body=body) as response:
            return self._parse(await self._read(response))

    async def end_of_log(self, path: str) -> str:
        """Empty if the log is gone. A redirect to another host gets no token: httpx drops the header there."""
        ending, size = b"", 0
        try:
            async with self._exchange("GET", path) as response:
                async for chunk in response.aiter_bytes():
                    ending, size = (ending + chunk)[-LOG_END_BYTES:], size + len(chunk)
                    if size > MAX_LOG_BYTES:
                        raise ForgeError(f"The log is over {MAX_LOG_BYTES // 1_000_000} MB. Read it on the forge.")
        except ForgeError as error:
            if error.status not in (404, 410):
                raise
        if size > LOG_END_BYTES:
            # The first line is incomplete, and half of a secret in it would not be masked.
            ending = ending.partition(b"\n")[2]
        return ending.decode(errors="replace")

    async def _page(self, path: str, query: Mapping[str, str | int]) -> Page:
        url = str(httpx.URL(self.root + path, params=query))
        cached = self._site.pages.get(url)
        async with self._exchange("GET", url, etag=cached.etag if cached else "") as response:
            if cached and response.status_code == 304:
                return cached
            page = Page(await self._read(response), "next" in response.links, response.headers.get("etag", ""))
        if page.etag:
            self._site.pages[url] = page
        return page

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, *, body: Json | None = None, etag: str = ""
    ) -> AsyncIterator[httpx.Response]:
        if time.time() < self._site.paused_until:
            raise self._rate_limited()
        url = self.root + path if path.startswith("/") else path

        async def begin() -> httpx.Response:
            headers = {"Authorization": f"Bearer {await self.credentials.token()}"}
            if etag:
                headers["If-None-Match"] = etag
            request = self._site.http.build_request(method, url, headers=headers, json=body)
            return await self._site.http.send(request, stream=True, follow_redirects=method == "GET")

        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                response = await self._signed_in(begin)
                try:
                    await self._require_success(response)
                    yield response
                finally:
                    await response.aclose()
        except (httpx.HTTPError, TimeoutError) as error:
            cause = str(error) or f"no answer in {REQUEST_SECONDS:g} s"
            cure = "Try again later. If it lasts, check `forge_url` and the network."
            text = f"{self.project.site} could not be reached ({cause}). {cure}"
            raise ForgeError(text, is_temporary=True) from None

    async def _signed_in(self, begin: Callable[[], Awaitable[httpx.Response]]) -> httpx.Response:
        response = await begin()
        if response.status_code == 401 and self.credentials.discard():
            await response.aclose()
            return await begin()
        return response

    async def _require_success(self, response: httpx.Response) -> None:
        status, name = response.status_code, self.project.forge_name
        if response.is_success or status == 304:
            self._site.limits_in_a_row = 0
            self._site.paused_until = max(self._site.paused_until, _quota_returns_at(response.headers))
            return
        complaint = _complaint(await self._read(response))
        if status == 429 or (
            status == 403 and ("rate limit" in complaint.lower() or "retry-after" in response.headers)
        ):
            self._pause(response.headers)
            raise self._rate_limited()
        if status == 401:
            text = self.credentials.if_refused
        elif status == 403:
            text = f"The token lacks a permission on {self.project.path}. It needs {self._needs}."
        elif status == 404:
            text = (
                f"{name} did not find that in {self.project.path}, or hides it from the token. "
                "If it should exist, `threadhand doctor` tests the project and the token."
            )
        elif response.is_redirect:
            text = f"{self.project.url} has moved. The operator must put its new URL in the settings."
        elif response.is_server_error:
            text = f"{name} is failing. Try again later."
        else:
            text = f"{name} refused the request."
        text += f" {name} said: {status} {complaint}"
        raise ForgeError(text, status=status, complaint=complaint, is_temporary=response.is_server_error)

    def _pause(self, headers: httpx.Headers) -> None:
        site, now = self._site, time.time()
        site.limits_in_a_row += 1
        if (seconds := retry_after(headers)) is not None:
            site.paused_until = now + min(seconds, MAX_PAUSE_SECONDS)
        elif (returns_at := _quota_returns_at(headers)) > now:
            site.paused_until = returns_at
        else:
            # GitHub asks for at least a minute where it names no time.
            site.paused_until = now + backoff.delay(site.limits_in_a_row, first=60, longest=MAX_PAUSE_SECONDS)

    def _rate_limited(self) -> ForgeError:
        until = time.strftime("%H:%M", time.gmtime(math.ceil(self._site.paused_until / 60) * 60))
        text = f"{self.project.forge_name}'s rate limit is used up. Try again after {until} UTC."
        return ForgeError(text, status=429, is_temporary=True)

    async def _read(self, response: httpx.Response) -> bytes:
        too_large = ForgeError(f"The reply is over {MAX_REPLY_BYTES // 1_000_000} MB. Read this on the forge instead.")
        return await read_body(response.aiter_bytes(), MAX_REPLY_BYTES, too_large)

    def _parse(self, body: bytes) -> Any:
        try:
            reply = json.loads(body)
        except ValueError:
            name = self.project.forge_name
            raise ForgeError(f"{self.root} does not answer as {name} does. Check `forge` and `forge_url`.") from None
        if reply in (None, {}):
            raise ForgeError(_UNEXPECTED)
        return reply


def _quota_returns_at(headers: httpx.Headers) -> float:
    """0 unless the quota is used up. GitHub's headers start with `x-`, and GitLab's do not."""
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return min(int(reset), time.time() + MAX_PAUSE_SECONDS)
    return 0


def _complaint(body: bytes) -> str:
    """The forge's own words. A page that is not JSON, such as a proxy's, is left out."""
    try:
        reply = json.loads(body)
    except ValueError:
        return ""
    if not isinstance(reply, dict):
        return ""
    parts = [reply.get(key) for key in ("message", "error", "error_description", "errors")]
    return " ".join(part if isinstance(part, str) else json.dumps(part) for part in parts if part)[:500]
