"""A process that cannot outlive the bot, with all the processes in its session."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

import psutil

from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.sandbox.system import program
from threadhand_tools.tool import ToolError

# A background subshell waits on a pipe that only the bot holds open. However the bot ends, the pipe closes, and the
# subshell kills the session: killing the group would miss a command under `timeout`, which makes its own.
# It goes over the processes twice, to catch what a loop has started meanwhile.
# It ignores signals, since the bot's death also closes the command's terminal, whose HUP could end the subshell first.
# It uses only builtins, because the thread can write to a folder in PATH.
_KILL_WITH_BOT = """
(
    trap "" {{1..64}}
    (
        read -r -u {fd}
        for pass in 1 2; do
            for file in /proc/[0-9]*/stat; do
                stat=; read -r -d "" stat <"$file"
                set -- ${{stat##*) }}
                pid=${{stat%% *}} session=$4
                [[ $session == $$ && $pid != $BASHPID ]] && kill -KILL $pid
            done
        done
        kill -KILL 0
    ) &
) </dev/null &>/dev/null {closed}
exec "$@" {fd}<&-
"""


def bash() -> str:
    if found := program("bash"):
        return found
    raise ToolError("bash is not installed where the bot runs. Ask the operator to install it.")


def signal_group(process: asyncio.subprocess.Process, number: signal.Signals) -> None:
    """Signals every process group in the session that `process` leads."""
    # The leader's group first, so that it starts no more. A second look catches what another group started meanwhile.
    _signal_one_group(process.pid, number)
    signalled = {process.pid}
    for _ in range(2):
        if not (groups := _groups_in(process.pid) - signalled):
            return
        for group in groups:
            _signal_one_group(group, number)
        signalled |= groups


def _groups_in(session: int) -> set[int]:
    groups = set()
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getsid(pid) == session:
                groups.add(os.getpgid(pid))
    return groups


def _signal_one_group(group: int, number: signal.Signals) -> None:
    # macOS refuses to signal a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@asynccontextmanager
async def child(
    command: ProcessSpec, *, stdin: int = DEVNULL, stdout: int = PIPE, stderr: int = PIPE, pass_fds: Sequence[int] = ()
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Leaving the block kills whatever is left of the process's session."""
    watched, held = os.pipe()
    script = _KILL_WITH_BOT.format(fd=watched, closed=" ".join(f"{fd}>&-" for fd in pass_fds))
    try:
        try:
            # --norc and -p: this shell is outside the sandbox, and must read nothing from the thread's HOME.
            process = await asyncio.create_subprocess_exec(
                *(bash(), "--norc", "-pc", script, "threadhand", *command.argv),
                env=command.env,
                cwd=command.cwd,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=(watched, *pass_fds),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"The command could not start: {error}.") from None
        try:
            yield process
        finally:
            signal_group(process, signal.SIGKILL)
            # A daemon that left the session may hold the pipes open for ever.
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await _reap(process)
    finally:
        os.close(watched)
        os.close(held)


async def _reap(process: asyncio.subprocess.Process) -> None:
    for stream in (process.stdout, process.stderr):
        while stream and await stream.read(1 << 16):
            pass
    await process.wait()
