"""One shell line, from its start until its last process has gone."""

import asyncio
import math
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from threadhand_tools.network.access import NetworkAccess
from threadhand_tools.network.record import HostReport
from threadhand_tools.sandbox.sandbox import ProcessSpec, Sandbox
from threadhand_tools.sandbox.seccomp import no_sockets_filter
from threadhand_tools.shell.child import child, signal_group
from threadhand_tools.shell.script import script_argv
from threadhand_tools.shell.terminal_input import TerminalInput
from threadhand_tools.shell.transcript import READ_BYTES, Transcript
from threadhand_tools.tool import ToolError

GRACE_SECONDS = 0.3
BACKGROUND_SECONDS = 1
"""How long a line's processes may take to go, before they count as left in the background."""
PROGRESS_SECONDS = 0.2
DETACH_AFTER_SECONDS = 2
"""A younger command is still waited for. Most end by then, and the model would need a round to fetch the result."""
MAX_PRINTED_CHARACTERS = 100_000_000


class _Pipe:
    """Hands a child's bytes to `receive`. asyncio's own pipes would delay the exit until every daemon closed them."""

    def __init__(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        self._ours, self.theirs = os.pipe()
        os.set_blocking(self._ours, False)
        asyncio.get_running_loop().add_reader(self._ours, self.read)

    def read(self) -> None:
        with suppress(BlockingIOError):
            self._receive(os.read(self._ours, READ_BYTES))

    def close(self) -> None:
        with suppress(BlockingIOError):
            self._receive(os.read(self._ours, 1 << 16))  # All that a pipe holds.
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)
        os.close(self.theirs)


class Job:
    def __init__(
        self,
        line: str,
        sandbox: Sandbox,
        cwd: Path,
        env: Mapping[str, str],
        transcript: Transcript,
        *,
        read_only: bool,
        cover: Sequence[Path],
        interactive: bool = True,
        hosts: Sequence[str] = (),
        pass_fds: Sequence[int] = (),
    ) -> None:
        """Starts `line`, in the thread's network and under its limits.

        An `interactive` job's input is a terminal, and any other's is empty. `hosts` are allowed for as long as the
        job lives. `read_only` and `cover` are those of `Sandbox.command`.
        """
        self.line = line
        self.transcript = transcript
        self.read_only = read_only
        self.pid: int | None = None
        """The outermost process, once the job has started."""
        self.code: int | None = None
        """The line's exit code, in which a failure before a pipe counts. Its background processes may still run."""
        self.stopped = ""
        """Why the job was stopped, or could not start."""
        self._sandbox = sandbox
        self._pass_fds = pass_fds
        self._started = time.monotonic()
        self._line_ended = math.inf
        self._ended: float | None = None
        self._launched = asyncio.Event()
        self._stopping = asyncio.Event()
        self._input: TerminalInput | None = None
        self._access: NetworkAccess | None = None
        self._disk_note = ""
        self._task = asyncio.create_task(self._run(cwd, env, interactive, hosts, cover))

    @property
    def running(self) -> bool:
        return not self._task.done()

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self._started

    @property
    def left_background(self) -> bool:
        """What the line started in the background has outlived it."""
        return (self._ended or time.monotonic()) - self._line_ended >= BACKGROUND_SECONDS

    async def wait(
        self,
        seconds: float,
        progress: Callable[[str], None],
        *,
        for_background: bool = False,
        detached: asyncio.Event | None = None,
    ) -> None:
        """Cancelling the wait stops the job. Setting `detached` ends the wait, and the job goes on."""
        deadline, shown = time.monotonic() + seconds, 0
        try:
            while self.running and (left := deadline - time.monotonic()) > 0:
                if self.code is not None and not for_background:
                    await asyncio.wait([self._task], timeout=BACKGROUND_SECONDS)
                    break
                if detached and detached.is_set() and self.seconds >= DETACH_AFTER_SECONDS:
                    break
                await asyncio.wait([self._task], timeout=min(left, PROGRESS_SECONDS))
                if shown != self.transcript.length:
                    shown = self.transcript.length
                    progress(self.transcript.newest)
            if self._ended is not None:  # Only the measurement of the folders is left.
                await self.ended()
        except asyncio.CancelledError:
            await self.stop("the request was stopped")
            raise

    async def ended(self) -> None:
        """Waits for the job's last process to go. Cancelling this wait leaves the job running."""
        await asyncio.wait([self._task])

    async def send(self, text: str) -> None:
        """Empty text is the end of the input."""
        await self._launched.wait()
        if self._input is None:
            raise ToolError("That process takes no more input. Start it again with run_shell.")
        if self._input.backed_up:
            raise ToolError("That process has not read its earlier input. Wait for it, or stop it.")
        self._input.type(text)

    async def stop(self, reason: str) -> None:
        self._ask_to_stop(reason)
        await self.ended()

    def take_report(self) -> HostReport:
        """The hosts since the last call, with what the model must be told about the network and the disk."""
        report = self._access.take() if self._access else HostReport()
        note = f"{report.note}\n{self._disk_note}".strip()
        self._disk_note = ""
        return replace(report, note=note)

    async def audit(self, setting: str) -> HostReport:
        """`take_report` for an operator's command that has ended, whose hosts no call's result takes to the audit."""
        report, network = self.take_report(), self._sandbox.private_network
        if network and network.audit and (report.reached or report.refused):
            await network.audit(setting, self.line, self.code == 0, report)
        return report

    def _ask_to_stop(self, reason: str) -> None:
        if self._ended is None and not self.stopped:
            self.stopped = reason
            self._stopping.set()

    def _kill(self, process: asyncio.subprocess.Process, reason: str) -> None:
        """A command that is past a limit gets no time to finish, which it would use to take more."""
        self._ask_to_stop(reason)
        signal_group(process, signal.SIGKILL)

    def _on_output(self, data: bytes) -> None:
        self.transcript.feed(data)
        if self.transcript.length > MAX_PRINTED_CHARACTERS:
            self._ask_to_stop(f"it printed over {MAX_PRINTED_CHARACTERS:,} characters. Redirect or filter its output")

    def _on_code(self, data: bytes) -> None:
        with suppress(ValueError):
            self.code, self._line_ended = int(data), time.monotonic()

    async def _run(
        self, cwd: Path, env: Mapping[str, str], interactive: bool, hosts: Sequence[str], cover: Sequence[Path]
    ) -> None:
        try:
            with closing(self.transcript), ExitStack() as stack:
                self._sandbox.folders.create()
                await self._sandbox.disk.check_room()
                if not self.read_only and (access := await self._sandbox.join_network(hosts)):
                    self._access = stack.enter_context(access)
                seccomp = stack.enter_context(no_sockets_filter()) if self.read_only else None
                output = stack.enter_context(closing(_Pipe(self._on_output)))
                code = stack.enter_context(closing(_Pipe(self._on_code)))
                terminal = stack.enter_context(closing(TerminalInput(self._on_output))) if interactive else None
                command = await asyncio.to_thread(self._command, cwd, env, cover, code.theirs, seccomp)
                async with child(
                    command,
                    stdin=terminal.theirs if terminal else DEVNULL,
                    stdout=DEVNULL,
                    stderr=output.theirs,
                    pass_fds=[code.theirs, *self._pass_fds, *([] if seccomp is None else [seccomp])],
                ) as process:
                    self.pid, self._input = process.pid, terminal
                    self._launched.set()
                    await self._supervise(process)
            if self.code is None:
                self.code = process.returncode or 1
        except (ToolError, OSError) as error:
            self.stopped = str(error).rstrip(".")
        finally:
            self._input = None
            self._ended = time.monotonic()
            self._launched.set()
        if not (self.stopped or self.read_only):
            await self._check_disk()

    def _command(
        self, cwd: Path, env: Mapping[str, str], cover: Sequence[Path], code_pipe: int, seccomp: int | None
    ) -> ProcessSpec:
        return self._sandbox.command(
            script_argv(self.line, self._sandbox, code_pipe, pass_fds=self._pass_fds),
            cwd=cwd,
            env=env,
            own_session=True,
            read_only=self.read_only,
            cover=cover,
            downloads=not self.read_only,
            access=self._access,
            seccomp=seccomp,
        )

    async def _supervise(self, process: asyncio.subprocess.Process) -> None:
        """Returns when the process has ended, or has been asked to end and given a moment for it."""
        waits = [asyncio.create_task(process.wait()), asyncio.create_task(self._stopping.wait())]
        try:
            with self._sandbox.watchdog.watching(
                process.pid,
                partial(self._kill, process),
                may_write=not self.read_only,
                sandboxed=self._sandbox.enabled,
                started=self._started,
            ):
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if self.stopped:
                signal_group(process, signal.SIGTERM)
                await asyncio.sleep(GRACE_SECONDS)
        finally:
            for wait in waits:
                wait.cancel()

    async def _check_disk(self) -> None:
        """A quick command can pass the limit and end before the watchdog has looked."""
        disk = self._sandbox.disk
        await disk.refresh()
        if disk.over_limit:
            self._disk_note = f"[Disk: {disk.describe_excess()}.]"
