"""The run_shell and process tools of one thread."""

import asyncio
import os
import re
import secrets
import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from threadhand_tools.arguments import Arguments, define
from threadhand_tools.folders import Folders
from threadhand_tools.network.record import HostReport
from threadhand_tools.sandbox.guarded import guarded_files
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.sandbox.system import within
from threadhand_tools.shell.env_files import secrets_in_folders
from threadhand_tools.shell.job import Job
from threadhand_tools.shell.report import report, state_of
from threadhand_tools.shell.transcript import Transcript
from threadhand_tools.text.likely_secrets import names_secret_file
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 600
MAX_COMMAND_BYTES = 100_000
MAX_ENDED = 16
MAX_HOSTS = 20
MAX_LISTED_CHARACTERS = 200
PRIVATE_PORT = 3000
"""In a network of its own, every thread can have the same port."""
_LEADING_CD = re.compile(r"""\s*cd\s+(["']?)([^"'$`~;&|\n]+?)\1\s*(?:&&|;|\n|$)""")


class RunShell(Arguments):
    command: str
    cwd: str = ""
    timeout: float = Field(WAIT_SECONDS, ge=0, description="Seconds to wait")
    hosts: list[str] = Field(
        [], max_length=MAX_HOSTS, description="Refused hosts to ask for: name, *.name or name:port"
    )
    writes: bool = Field(False, description="Only when a result says so")
    notify: bool = Field(False, description="Be woken when the process ends")


class Process(Arguments):
    model_config = Arguments.model_config | {"coerce_numbers_to_str": True}

    id: str = ""
    action: Literal["list", "read", "wait", "input", "stop", "notify"]
    text: str = Field("", description="A line of input; empty sends EOF")
    timeout: float = Field(WAIT_SECONDS, ge=0, description="Seconds to wait")


class Shell:
    def __init__(self, folders: Folders, sandbox: Sandbox, *, max_processes: int, idle_seconds: float) -> None:
        self._folders = folders
        self._sandbox = sandbox
        self._max_processes = max_processes
        self._idle_seconds = idle_seconds
        self._jobs: set[Job] = set()
        self._handed_back: dict[str, Job] = {}
        self._unreported: dict[str, Job] = {}
        """By call: the commands that have not given a result."""
        self._starting = asyncio.Lock()
        self._calls = 0
        self._idle: asyncio.Task[None] | None = None
        self._port = 0

    @property
    def busy(self) -> bool:
        return any(job.running for job in self._jobs)

    def running_jobs(self) -> list[Job]:
        return [job for job in self._jobs if job.running]

    def process(self, name: str) -> Job | None:
        """None for an id that this shell has not given out, such as one from before a restart."""
        return self._handed_back.get(name)

    def take_hosts(self, call_id: str) -> HostReport:
        """For a call that was cut short, and so has no result to name its hosts."""
        job = self._unreported.pop(call_id, None)
        return job.take_report() if job else HostReport()

    def tools(self) -> list[Tool]:
        sandbox = self._sandbox
        about = (
            "Run a bash command in the workspace, or in cwd. Still running after timeout, it goes on as a process. "
            "Its input is a terminal: pass flags that avoid prompts and watch modes. Commands of one reply run "
            "together, unless both use git or one package manager. Keep temporary files in $SCRATCH. "
        ) + (
            "Servers should listen on $PORT."
            if self._shares_a_network
            else "There is no network: only the command that starts a server can reach it."
        )
        run_shell = define("run_shell", about, RunShell, Risk.ACTS, self._plan_command, confined=sandbox.enabled)
        applies = {"hosts": sandbox.private_network is not None, "writes": sandbox.enabled}
        offered = {
            name: schema for name, schema in run_shell.parameters["properties"].items() if applies.get(name, True)
        }
        manage = "Manage processes from run_shell. read and wait return new output."
        return [
            replace(run_shell, parameters=run_shell.parameters | {"properties": offered}),
            define("process", manage, Process, Risk.ACTS, self._plan_process, confined=sandbox.enabled),
        ]

    async def run_program(
        self, argv: Sequence[str], context: CallContext, *, seconds: float, pass_fds: Sequence[int] = ()
    ) -> Output:
        """Runs another tool's program as a command, to its end or for `seconds`. Guarded paths are hidden from it."""
        with self._in_use():
            cover = await asyncio.to_thread(guarded_files, self._folders, context) if context.guarded_paths else []
            job = await self._start(
                shlex.join(argv),
                self._folders.root,
                context,
                interactive=False,
                read_only=False,
                cover=cover,
                pass_fds=pass_fds,
            )
            await job.wait(seconds, lambda newest: None)
            if job.running and job.code is not None:
                # Only what the program left in the background still runs, which is no failure of the program's.
                await job.stop("it ended and left processes behind")
                return replace(self._report(job, ""), failed=bool(job.code))
            await job.stop(f"it took over {seconds:g} seconds")
            return self._report(job, "")

    async def stop_all(self, reason: str = "the thread's processes were stopped") -> None:
        if self._idle and self._idle is not asyncio.current_task():
            self._idle.cancel()
        await asyncio.gather(*(job.stop(reason) for job in self._jobs))

    async def _plan_command(self, arguments: RunShell, context: CallContext) -> Plan:
        line = arguments.command
        if not line.strip() or "\0" in line + arguments.cwd:
            raise ToolError("Give a command, with no NUL character in it or in cwd.")
        if len(line.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put it in a file and run that.")
        cwd, folder = self._locate(arguments)
        hosts = self._hosts_to_ask_for(arguments.hosts)

        detached = asyncio.Event()

        async def run(*, read_only: bool = False) -> Output:
            with self._in_use():
                self._folders.create()
                if not os.path.isdir(cwd):
                    raise ToolError(f"There is no folder {folder}. Create it first, or leave cwd out.")
                job = await self._start(line, cwd, context, read_only=read_only, cover=(), hosts=hosts)
                await job.wait(min(arguments.timeout, MAX_WAIT_SECONDS), context.progress, detached=detached)
                # A message must never be what kills a command, so a detached one may pass the limit on processes.
                if job.running and not detached.is_set():
                    await self._stop_if_too_many(job)
                output = self._report(job, self._hand_back(job) if job.running else "")
                return replace(output, notify=arguments.notify and output.running)

        preview = Preview(line, line, "bash", folder=folder, command=line, hosts=hosts)
        if arguments.hosts or arguments.writes or not self._sandbox.enabled:
            return Plan(preview, run, detach=detached.set)
        return Plan(preview, run, run_read_only=partial(run, read_only=True), detach=detached.set)

    @property
    def _shares_a_network(self) -> bool:
        return self._sandbox.network or self._sandbox.private_network is not None

    def _hosts_to_ask_for(self, hosts: Sequence[str]) -> tuple[str, ...]:
        if hosts and not self._shares_a_network:
            raise ToolError("The operator has turned the network off, so no host can be asked for. Leave hosts out.")
        network = self._sandbox.private_network
        return network.hosts_to_ask_for(hosts) if network else ()

    async def _start(self, line: str, cwd: Path, context: CallContext, **options: Any) -> Job:
        async with self._starting:  # Commands keep their order, by which a limit picks the one to end.
            in_files = await asyncio.to_thread(secrets_in_folders, {cwd, self._folders.root, *self._folders.copies})
        known = (*context.secrets, *self._sandbox.secrets, *in_files)
        transcript = Transcript(self._folders.scratch, context.limits, known, has_assignments=names_secret_file(line))
        job = Job(line, self._sandbox, cwd, {"PORT": str(self._thread_port())}, transcript, **options)
        self._jobs = {job, *self.running_jobs()}
        self._unreported[context.call_id] = job
        return job

    def _locate(self, arguments: RunShell) -> tuple[Path, str]:
        folders = self._folders
        real = Path(os.path.realpath(folders.root / arguments.cwd))
        places = (*folders.writable, *folders.read_only)
        base = next((own for own in places if within(real, own.resolve())), None)
        if base is None:
            raise ToolError(f"cwd {arguments.cwd} is outside the workspace. Give a folder inside it.")
        relative = real.relative_to(base.resolve())
        cwd = base / relative
        if relative.parts and (cd := _LEADING_CD.match(arguments.command)):
            repeats = os.path.normpath(folders.root / cd[2]) == str(cwd)
            if repeats and not os.path.isdir(cwd / cd[2]):
                raise ToolError(f"The command already starts in {relative}, so `cd {cd[2]}` would fail. Leave it out.")
        return cwd, folders.shown(cwd)

    def _thread_port(self) -> int:
        if self._sandbox.private_network:
            self._port = PRIVATE_PORT
        elif not self._port:
            with socket.socket() as listener:
                listener.bind(("127.0.0.1", 0))
                self._port = listener.getsockname()[1]
        return self._port

    async def _stop_if_too_many(self, job: Job) -> None:
        running = [name for name, other in self._handed_back.items() if other.running]
        if len(running) >= self._max_processes:
            await job.stop(
                f"it was still running, and this thread is at its limit of {self._max_processes} background "
                f"processes. Stop one ({', '.join(running)}) or give a longer timeout"
            )

    def _hand_back(self, job: Job) -> str:
        for name in [name for name, other in self._handed_back.items() if not other.running][:-MAX_ENDED]:
            del self._handed_back[name]
        # The id is random, so that one from before a restart does not name a newer process.
        name = f"p{secrets.token_hex(3)}"
        self._handed_back[name] = job
        return name

    def _report(self, job: Job, name: str) -> Output:
        self._unreported = {id: other for id, other in self._unreported.items() if other is not job}
        reachable = self._shares_a_network and not job.read_only
        reach = f"PORT is {self._port}" if reachable else "With no network, no other command reaches it"
        return report(job, process=name, reach=reach)

    async def _plan_process(self, arguments: Process, context: CallContext) -> Plan:
        action, name = arguments.action, arguments.id.strip()
        if action == "list":
            return Plan(Preview("list"), partial(self._list, context), Risk.READS)
        job = self._handed_back.get(name)
        if job is None:
            raise ToolError(
                f"There is no process {name!r} (known: {', '.join(self._handed_back) or 'none'}). Processes end when "
                "the bot restarts or the thread moves to another worker. Start it again with run_shell."
            )
        text = arguments.text and arguments.text.removesuffix("\n") + "\n"
        detached = asyncio.Event()

        async def run() -> Output:
            with self._in_use():
                if action == "wait":
                    seconds = min(arguments.timeout, MAX_WAIT_SECONDS)
                    await job.wait(seconds, context.progress, for_background=True, detached=detached)
                elif action == "input":
                    await job.send(text)
                    await job.wait(1, context.progress, for_background=True)
                elif action == "stop":
                    await job.stop("you asked")
                    return replace(self._report(job, name), failed=False)
                return replace(self._report(job, name), notify=action == "notify" and job.running)

        summary = f"{action} {name} ({job.line})"
        if action == "input":
            return Plan(Preview(summary, text or "(end of input)"), run)
        return Plan(Preview(summary), run, Risk.READS, detach=detached.set)

    async def _list(self, context: CallContext) -> Output:
        lines = [
            f"{name}: {' '.join(mask(job.line, context.secrets).split())[:MAX_LISTED_CHARACTERS]} [{state_of(job)}]"
            for name, job in self._handed_back.items()
        ]
        return Output("\n".join(lines) or "No processes.")

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """The idle limit counts from the end of the last call."""
        self._calls += 1
        if self._idle:
            self._idle.cancel()
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls and self.busy:
                self._idle = asyncio.create_task(self._stop_when_idle())

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(self._idle_seconds)
        await self.stop_all(f"the thread ran no command for {self._idle_seconds / 60:g} minutes")
