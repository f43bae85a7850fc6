"""One page in Chromium, from opening it to its picture."""

import asyncio
import base64
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from threadhand.features.screenshot.devtools import BrowserGone, DevTools
from threadhand.features.screenshot.steps import Step, take_step
from threadhand_tools.images import MAX_IMAGE_BYTES
from threadhand_tools.tool import File, Json, ToolError

MAX_SIDE = 2_000
WINDOW_HEIGHT = 800
LOAD_SECONDS = 20
QUIET_SECONDS = 0.5
MAX_PROBLEMS = 10
MAX_REQUESTS = 5_000
MAX_PROBLEM = 300

_ALL_TEXT = """[
    ...[...document.querySelectorAll("input:not([type=password], [type=hidden]), textarea")].map((each) => each.value),
    document.documentElement.innerText,
].join("\\n").slice(0, 1e6)"""

Intercept = Callable[[str], File | None]
"""Given an address, the file to answer with, or None to let the request go on. A `ToolError` refuses it."""


@dataclass(frozen=True)
class Picture:
    image: File
    title: str
    text: str
    """All that the page says, to look for secrets in."""
    cut: bool
    """The page goes on below the picture."""


class Page:
    def __init__(self, devtools: DevTools, intercept: Intercept) -> None:
        self.problems: list[str] = []
        """Script errors and failed requests, which explain a blank picture."""
        self.stopped = ""
        """Why not all steps were taken."""
        self.urls: set[str] = set()
        self._devtools = devtools
        self._intercept = intercept
        self._paused: asyncio.Queue[Json] = asyncio.Queue()
        self._refusals: dict[str, str] = {}
        self._loaded = asyncio.Event()
        self._loading: set[str] = set()
        self._last_activity = time.monotonic()

    async def photograph(self, url: str, width: int, steps: Sequence[Step]) -> Picture:
        try:
            async with asyncio.TaskGroup() as group:
                helpers = [
                    group.create_task(self._devtools.listen(self._on_event)),
                    group.create_task(self._answer_requests()),
                ]
                await self._open(url, width)
                await self._take(steps)
                picture = await self._capture(width)
                for helper in helpers:
                    helper.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return picture

    async def _open(self, url: str, width: int) -> None:
        devtools = self._devtools
        tab = await devtools.call("Target.createTarget", url="about:blank")
        attached = await devtools.call("Target.attachToTarget", targetId=tab["targetId"], flatten=True)
        devtools.session = attached["sessionId"]
        for domain in ("Page", "Runtime", "Network", "Log", "Fetch"):
            await devtools.call(f"{domain}.enable")
        await devtools.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=WINDOW_HEIGHT, deviceScaleFactor=1, mobile=False
        )
        self._loaded.clear()
        if error := (await devtools.call("Page.navigate", url=url)).get("errorText"):
            refusal = next(iter(self._refusals.values()), "")
            raise ToolError(refusal or f"The page did not load ({error}). Check that its server is running.")
        await self._settle()

    async def _take(self, steps: Sequence[Step]) -> None:
        """After a step that fails, the picture shows where it stopped."""
        for number, step in enumerate(steps, 1):
            try:
                await take_step(self._devtools, step)
            except BrowserGone:
                raise
            except ToolError as error:
                self.stopped = f"Step {number} failed, and the rest were not taken: {error}"
                return
            self._last_activity = time.monotonic()
            await self._settle()

    async def _settle(self) -> None:
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                await self._loaded.wait()
                while self._loading or time.monotonic() - self._last_activity < QUIET_SECONDS:
                    await asyncio.sleep(0.05)
        except TimeoutError:
            self._note(f"The page was still loading after {LOAD_SECONDS} s.")

    async def _capture(self, width: int) -> Picture:
        size = (await self._devtools.call("Page.getLayoutMetrics"))["cssContentSize"]
        height = min(max(size["height"], WINDOW_HEIGHT), MAX_SIDE)
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        for kind in ("png", "jpeg"):
            shot = await self._devtools.call(
                "Page.captureScreenshot", format=kind, quality=60, clip=clip, captureBeyondViewport=True
            )
            image = File(f"screenshot.{kind}", f"image/{kind}", base64.b64decode(shot["data"]))
            if len(image.data) <= MAX_IMAGE_BYTES:
                break
        title = await self._evaluate("document.title.slice(0, 200)")
        text = await self._evaluate(_ALL_TEXT)
        return Picture(image, title, text, cut=size["height"] > height)

    async def _evaluate(self, expression: str) -> str:
        answer = await self._devtools.call("Runtime.evaluate", expression=expression)
        return str(answer["result"].get("value", ""))

    async def _answer_requests(self) -> None:
        while True:
            paused = await self._paused.get()
            request_id, url = paused["requestId"], paused["request"]["url"]
            try:
                file = await asyncio.to_thread(self._intercept, url)
            except ToolError as error:
                self._refusals[url] = str(error)
                self._devtools.send("Fetch.failRequest", requestId=request_id, errorReason="AccessDenied")
                continue
            if file is None:
                self._devtools.send("Fetch.continueRequest", requestId=request_id)
                continue
            self._devtools.send(
                "Fetch.fulfillRequest",
                requestId=request_id,
                responseCode=200,
                responseHeaders=[{"name": "Content-Type", "value": file.media_type}],
                body=base64.b64encode(file.data).decode(),
            )
            with suppress(OSError):
                await self._devtools.drain()

    def _on_event(self, method: str, event: Json) -> None:
        match method:
            case "Fetch.requestPaused":
                self._paused.put_nowait(event)
            case "Page.loadEventFired":
                self._loaded.set()
                self._last_activity = time.monotonic()
            case "Page.javascriptDialogOpening":
                self._devtools.send("Page.handleJavaScriptDialog", accept=False)
            case "Network.requestWillBeSent":
                self._on_request(event)
            case "Network.loadingFinished" | "Network.loadingFailed":
                self._loading.discard(event["requestId"])
                self._last_activity = time.monotonic()
            case "Runtime.exceptionThrown":
                details = event["exceptionDetails"]
                self._note(details.get("exception", {}).get("description") or details["text"])
            case "Runtime.consoleAPICalled" if event["type"] == "error":
                self._note(" ".join(str(each.get("value", each.get("description", ""))) for each in event["args"]))
            case "Log.entryAdded" if event["entry"]["level"] == "error":
                self._on_browser_error(event["entry"])

    def _on_request(self, event: Json) -> None:
        if len(self.urls) >= MAX_REQUESTS:
            raise ToolError(f"The page made over {MAX_REQUESTS:,} requests. Look for a loop in its scripts.")
        self.urls.add(event["request"]["url"][:MAX_PROBLEM])
        # An event stream, as dev servers use for reloading, never finishes.
        if event.get("type") in ("Document", "Stylesheet", "Script", "Image", "Font", "XHR", "Fetch"):
            self._loading.add(event["requestId"])

    def _on_browser_error(self, entry: Json) -> None:
        url = entry.get("url", "")
        if not url.endswith("/favicon.ico"):
            self._note(self._refusals.get(url) or f"{entry['text']} {url}")

    def _note(self, problem: str) -> None:
        line = " ".join(problem.split())
        if len(self.problems) < MAX_PROBLEMS and line not in self.problems:
            self.problems.append(line)
