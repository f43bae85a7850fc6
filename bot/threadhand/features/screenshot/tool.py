"""`screenshot`: checks what the model asked for, runs Chromium as one of the thread's commands, and reports."""

import asyncio
import re
import socket
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import Field

from threadhand.features.screenshot.devtools import MAX_MESSAGE_BYTES, BrowserGone, DevTools
from threadhand.features.screenshot.files import FILES_ORIGIN, file_at, guarded_path_in, url_of
from threadhand.features.screenshot.page import MAX_PROBLEM, MAX_SIDE, Intercept, Page, Picture
from threadhand.features.screenshot.steps import Step
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.files.guards import checked_path
from threadhand_tools.files.safe_paths import SafePath, explained, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.network.hosts import LOOPBACK_NAMES, host_label
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.child import bash
from threadhand_tools.shell.shell import Shell
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, File, Output, Plan, Preview, Risk, Tool, ToolError

MAX_SECONDS = 90
MAX_STEPS = 12

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Chromium's own sandbox refuses to start as root. Chromium has the rights of any other command of the thread's.
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-crash-reporter",
    "--disable-sync",
)
# Chromium reads descriptor 3 and writes descriptor 4. Its profile starts empty, and goes when it ends.
_SCRIPT = """
profile=$(mktemp -d) && trap 'rm -rf "$profile"' EXIT &&
HOME=$profile TMPDIR=/tmp "$@" --user-data-dir="$profile" {proxy} 3<&{pipe} 4>&{pipe}
"""
# Left to itself, Chromium keeps all of 127.0.0.0/8 from the proxy, and so from an allowed host that lies there.
_THREADS_PROXY = '--proxy-server="$http_proxy" --proxy-bypass-list="<-loopback>;localhost;127.0.0.1;[::1];0.0.0.0"'
_SERVER_WITHOUT_SCHEME = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):\d+([/?#].*)?", re.IGNORECASE)


class ScreenshotArguments(Arguments):
    url: str = Field(description="http://localhost:PORT/... or an HTML file's path")
    width: int = Field(1280, ge=200, le=MAX_SIDE)
    steps: list[Step] = Field([], max_length=MAX_STEPS)
    post: bool = False


class Screenshots:
    def __init__(self, chromium: str, folders: Folders, sandbox: Sandbox, shell: Shell) -> None:
        self._chromium = chromium
        self._folders = folders
        self._sandbox = sandbox
        self._shell = shell

    def tool(self) -> Tool:
        about = "See a page of your dev server or an HTML file, with its errors."
        return define(
            "screenshot",
            about,
            ScreenshotArguments,
            Risk.ACTS,
            self._plan,
            confined=self._sandbox.enabled,
            shows_files=True,
        )

    async def _plan(self, arguments: ScreenshotArguments, context: CallContext) -> Plan:
        given = arguments.url.strip()
        if _SERVER_WITHOUT_SCHEME.fullmatch(given):
            given = f"http://{given}"
        if re.match(r"(?!file:)[a-z][a-z0-9+.-]*://", given, re.IGNORECASE):
            url, file = self._dev_server(given), None
            guarded = guarded_path_in(url, self._folders, context)
            if guarded:
                context.check_path(guarded)
                raise ToolError(f"A rule guards {guarded}, so no picture shows it. Use read_file, which can ask.")
            preview = Preview(url, url)
        else:
            file = await asyncio.to_thread(self._file, given, context)
            url, preview = url_of(file), Preview(file.shown, file.shown, paths=(file.shown,))
        intercept = partial(self._intercept, file, context)
        preview = replace(preview, body="\n".join([preview.body, *map(str, arguments.steps)]))
        return Plan(preview, partial(self._take, url, arguments, intercept, context))

    def _dev_server(self, url: str) -> str:
        try:
            parts = urlsplit(url)
            # Chromium reads a backslash as a slash, and so would see another host before an @.
            is_own = parts.hostname in LOOPBACK_NAMES and parts.port != 0 and "@" not in parts.netloc
        except ValueError:
            is_own = False
        if not is_own or parts.scheme != "http":
            raise ToolError("Give your own dev server, as http://localhost:PORT/..., or the path of an HTML file.")
        if not (self._sandbox.private_network or self._sandbox.network):
            raise ToolError("With the network off, no server can be reached. Build the page and give its HTML file.")
        return parts.geturl()

    def _file(self, given: str, context: CallContext) -> SafePath:
        path = unquote(given[len("file://") :]) if given.lower().startswith("file://") else given
        place = checked_path(self._folders, path, context).place
        with explained(place.shown):
            open_file(place).close()
        return place

    def _intercept(self, page: SafePath | None, context: CallContext, url: str) -> File | None:
        if page and url.startswith(f"{FILES_ORIGIN}/"):
            return file_at(url, page, self._folders, context)
        if urlsplit(url).hostname in LOOPBACK_NAMES and (guarded := guarded_path_in(url, self._folders, context)):
            raise ToolError(f"A rule guards {guarded}.")
        return None

    async def _take(
        self, url: str, arguments: ScreenshotArguments, intercept: Intercept, context: CallContext
    ) -> Output:
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE_BYTES)
        devtools = DevTools(reader, writer)
        page = Page(devtools, intercept)
        browser = asyncio.create_task(self._run_chromium(theirs, context))
        outcome: Picture | ToolError
        try:
            try:
                outcome = await page.photograph(url, arguments.width, arguments.steps)
            except ToolError as error:
                outcome = error
            # Chromium ends when its pipe closes.
            writer.close()
            output = _report(outcome, page, await browser, context)
            if not output.images:
                return output
            if arguments.post and not output.failed:
                return replace(output, text=f"Posted. {output.text}", uploads=output.images)
            path = await asyncio.to_thread(self._keep, output.images[0])
            return replace(output, text=f"{output.text}\nOnly you see it. To show it, call send_file with {path}.")
        finally:
            writer.close()
            browser.cancel()
            await asyncio.wait([browser])

    def _keep(self, image: File) -> str:
        """Taking the picture again to post it would repeat its steps, and might show something else."""
        descriptor, path = tempfile.mkstemp(Path(image.name).suffix, "screenshot-", self._folders.scratch)
        with open(descriptor, "wb") as file:
            file.write(image.data)
        return path

    async def _run_chromium(self, pipe: socket.socket, context: CallContext) -> Output:
        with pipe:
            script = _SCRIPT.format(pipe=pipe.fileno(), proxy=_THREADS_PROXY if self._sandbox.private_network else "")
            argv = [bash(), "--norc", "-c", script, "screenshot", self._chromium, *_FLAGS]
            return await self._shell.run_program(argv, context, seconds=MAX_SECONDS, pass_fds=[pipe.fileno()])


def _report(outcome: Picture | ToolError, page: Page, browser: Output, context: CallContext) -> Output:
    # Chromium calls its maker's servers unasked. Naming those would have the model ask people for them.
    wanted = _hosts_of(page.urls)
    refused = tuple(host for host in browser.hosts_refused if host in wanted)
    notes = [f"- {mask(problem, context.secrets)[:MAX_PROBLEM]}" for problem in page.problems]
    if notes:
        notes.insert(0, "Errors in the page:")
    if page.stopped:
        notes.insert(0, page.stopped)
    if refused:
        notes.append(f"The page was refused {', '.join(refused)}. It may use only the hosts that are always allowed.")

    images: tuple[File, ...] = ()
    if isinstance(outcome, BrowserGone):
        summary = f"{outcome} Its last output:\n{browser.text[-1_000:]}"
    elif isinstance(outcome, ToolError):
        summary = str(outcome)
    elif mask(outcome.text, context.secrets) != outcome.text:
        summary = "The page shows a configured secret, which a picture cannot mask. Take it off the page first."
    else:
        images = (outcome.image,)
        summary = f"A picture of {outcome.title or 'the page'!r}."
        if outcome.cut:
            summary += f" It shows the top {MAX_SIDE:,} pixels."
    return Output(
        "\n".join([summary, *notes]),
        failed=not images or bool(page.stopped),
        images=images,
        hosts_reached=browser.hosts_reached,
        hosts_refused=refused,
    )


def _hosts_of(urls: Collection[str]) -> set[str]:
    hosts = set()
    for url in urls:
        with suppress(ValueError):
            parts = urlsplit(url)
            hosts.add(host_label(parts.hostname or "", parts.port or 80))
    return hosts
