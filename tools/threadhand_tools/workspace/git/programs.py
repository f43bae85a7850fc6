"""Runs git, tar and the like to their end, in bounded time and memory."""

import asyncio
import os
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from subprocess import PIPE

from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.sandbox.system import program
from threadhand_tools.shell.child import child
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.project import without_credentials

MAX_SECONDS = 900
FIRST_ANSWER_SECONDS = 30
"""For a remote to list its branches."""
MAX_BYTES = 50_000_000
COMPLAINT_BYTES = 2_000


class Failed(ToolError):
    """The program ran, and its exit code says that it failed."""


class NoAnswer(Failed):
    """The program was killed at a time limit."""


class TooMuchOutput(ToolError):
    pass


def installed(name: str) -> str:
    if found := program(name):
        return found
    raise ToolError(f"{name} is not installed where the bot runs. Ask the operator to install it.")


def outside(name: str, *arguments: str | Path, env: Mapping[str, str] = {}) -> ProcessSpec:
    """A command for outside the sandbox, so it starts in a folder that no workspace controls."""
    return ProcessSpec(
        [installed(name), *map(str, arguments)], {"PATH": f"/usr/local/bin:{os.defpath}", **env}, Path("/")
    )


async def output_of(
    command: ProcessSpec,
    *,
    stdin: bytes = b"",
    most: int = MAX_BYTES,
    success: Container[int] = (0,),
    silence: float | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> bytes:
    """Cancelling kills the program, as do `silence` seconds without output. `progress` is given its stderr."""
    silence_limit = asyncio.timeout(silence)

    def on_output() -> None:
        if silence is not None and not silence_limit.expired():
            silence_limit.reschedule(asyncio.get_running_loop().time() + silence)

    def on_stderr(text: str) -> None:
        on_output()
        progress(text)

    try:
        async with asyncio.timeout(MAX_SECONDS), silence_limit, child(command, stdin=PIPE) as process:
            assert process.stdin and process.stdout and process.stderr
            if stdin:
                process.stdin.write(stdin)
            process.stdin.close()
            complaint = asyncio.create_task(_last_lines(process.stderr, on_stderr))
            try:
                output = bytearray()
                while chunk := await process.stdout.read(1 << 18):
                    on_output()
                    output += chunk
                    if len(output) > most:
                        raise TooMuchOutput(f"git printed over {most:,} bytes. Add generated files to .gitignore.")
                if await process.wait() not in success:
                    raise Failed(await complaint or f"exit code {process.returncode}")
                return bytes(output)
            finally:
                complaint.cancel()
                await asyncio.wait([complaint])
    except TimeoutError:
        if silence_limit.expired():
            raise NoAnswer(f"no answer in {silence:g} seconds") from None
        raise NoAnswer(f"no answer in {MAX_SECONDS // 60} minutes") from None


async def _last_lines(stream: asyncio.StreamReader, on_text: Callable[[str], None]) -> str:
    kept = b""
    while chunk := await stream.read(1 << 16):
        on_text(chunk.decode(errors="replace"))
        kept = (kept + chunk)[-2 * COMPLAINT_BYTES :]
    lines = without_credentials(kept.decode(errors="replace")).split("\n")
    # A progress meter redraws its line after each carriage return.
    as_last_drawn = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
    return "\n".join(as_last_drawn)[-COMPLAINT_BYTES:].strip()
