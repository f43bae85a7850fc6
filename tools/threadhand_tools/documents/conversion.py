"""Runs a converter in a process of its own, which has limits and no network, and shares out the processors."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from threadhand_tools.documents.parts import Part, Refusal

MAX_SECONDS = 60
MAX_AT_ONCE = 2
"""In each lane. A conversion may take a core and 1 GiB."""
TRIAL_SECONDS = 0.4
SMALL_BYTES = 250_000
_MAX_LINE_BYTES = 1 << 28


@dataclass(frozen=True)
class Batch:
    parts: list[Part]
    is_last: bool
    problem: str = ""
    """Why the conversion ended early, as the rest of a sentence that starts with the document's name."""


class _TrialOver(Exception):
    pass


class _Lanes:
    """While the long lane is full, a conversion gets a short trial in another. Most finish within it."""

    def __init__(self) -> None:
        self.long, self.small, self.large = (asyncio.Semaphore(MAX_AT_ONCE) for _ in range(3))


_lanes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Lanes] = WeakKeyDictionary()


async def convert(reader: str, data: bytes, arguments: Sequence[str] = ()) -> AsyncGenerator[Batch]:
    """Yields batches as the module `reader` of `formats` makes them. Closing the generator ends the process."""
    lanes = _lanes.setdefault(asyncio.get_running_loop(), _Lanes())
    attempts = [(lanes.long, 0.0)]
    if lanes.long.locked():
        attempts.insert(0, (lanes.small if len(data) <= SMALL_BYTES else lanes.large, TRIAL_SECONDS))
    given = 0
    try:
        for lane, seconds in attempts:
            with suppress(_TrialOver):
                async with lane, aclosing(_run([reader, str(seconds), *arguments], data)) as batches:
                    # A second attempt starts with the batches that the trial has given.
                    to_skip = given
                    async for batch in batches:
                        if (to_skip := to_skip - 1) < 0:
                            given += 1
                            yield batch
                    return
    except Refusal as refusal:
        yield Batch([], is_last=True, problem=str(refusal))


@cache
def _environment() -> dict[str, str]:
    """The converter gets none of the bot's environment, which may be what led to its packages."""
    specs = (find_spec(package) for package in ("threadhand_tools", "lxml"))
    folders = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    environment = {"PYTHONPATH": os.pathsep.join(folders), "PYTHONUTF8": "1"}
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = libraries
    return environment


async def _run(arguments: Sequence[str], data: bytes) -> AsyncGenerator[Batch]:
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "threadhand_tools.documents.converter", *arguments),
            cwd="/",
            env=_environment(),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
            limit=_MAX_LINE_BYTES,
        )
    except OSError as error:
        raise Refusal(f"could not be converted, as the converter did not start: {error.strerror}. Try again.") from None
    assert process.stdin and process.stdout
    deadline = asyncio.get_running_loop().time() + MAX_SECONDS
    try:
        process.stdin.write(data)
        process.stdin.close()
        while True:
            async with asyncio.timeout_at(deadline):
                line = await process.stdout.readline()
                if not line.endswith(b"\n"):
                    await process.wait()
                    break
            batch = await asyncio.to_thread(_parse, line)
            yield batch
            if batch.is_last:
                return
    except TimeoutError:
        raise Refusal(f"took over {MAX_SECONDS} s to convert. Use a program for it in run_shell.") from None
    finally:
        if process.returncode is None:
            # Not `process.kill`, which first polls: that takes an ended child from asyncio, and it logs a warning.
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
            await process.stdout.read()
            await process.wait()
    if process.returncode == -signal.SIGPROF:
        raise _TrialOver
    raise Refusal(
        f"could not be converted: the converter crashed or ran out of its 1 GiB of memory "
        f"(status {process.returncode}). Use a program for it in run_shell."
    )


def _parse(line: bytes) -> Batch:
    fields = json.loads(line)
    return Batch([Part(**part) for part in fields["parts"]], fields["is_last"], fields["problem"])
