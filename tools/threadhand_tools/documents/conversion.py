"""Converts a document to text in a process of its own, which has limits and no network."""

import asyncio
import hashlib
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from threadhand_tools.documents.kinds import Kind
from threadhand_tools.tool import ToolError

MAX_BYTES = 50_000_000
MAX_SECONDS = 60
AT_ONCE = 2
"""Each conversion may take a core and 1 GiB."""
_CONVERTER = Path(__file__).with_name("converter.py")


class Unreadable(ToolError):
    """A document is scanned, encrypted, damaged or too large."""


@dataclass(frozen=True)
class Converted:
    text: str = ""
    entries: tuple[tuple[str, int], ...] = ()
    """For an archive: each entry's name and unpacked size."""
    note: str = ""
    """What the reader should know about this conversion."""


# Reading a document page by page converts it once. The key is a hash of the bytes, so only their holder gets a hit.
_recent: TTLCache[tuple[Kind, bytes], bytes] = TTLCache(maxsize=30_000_000, ttl=600, getsizeof=len)
_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


async def convert(name: str, kind: Kind, data: bytes) -> Converted:
    """`name` is for messages. Raises `Unreadable`."""
    if len(data) > MAX_BYTES:
        raise Unreadable(f"{name} is over the limit of {MAX_BYTES:,} bytes for reading. Use a program in run_shell.")
    key = (kind, await asyncio.to_thread(lambda: hashlib.sha256(data).digest()))
    answer = _recent.get(key)
    if answer is None:
        async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE)):
            answer = await _run_converter(name, kind, data)
        if len(answer) <= _recent.maxsize:
            _recent[key] = answer
    result = await asyncio.to_thread(json.loads, answer)
    if problem := result.get("problem"):
        raise Unreadable(f"{name} {problem}")
    entries = tuple((entry, size) for entry, size in result.get("entries", ()))
    return Converted(result.get("text", ""), entries, result.get("note", ""))


@cache
def _library_folder() -> str:
    """Where the libraries are installed. The converter gets none of the bot's environment, which may have led there."""
    spec = find_spec("anydoc")
    return str(Path(spec.origin).parents[1]) if spec and spec.origin else ""


async def _run_converter(name: str, kind: Kind, data: bytes) -> bytes:
    environment = {"PYTHONPATH": _library_folder(), "PYTHONUTF8": "1"}
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = libraries
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", str(_CONVERTER), kind),
            cwd="/",
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"The converter for {name} could not start: {error.strerror}. Try again.") from None
    try:
        async with asyncio.timeout(MAX_SECONDS):
            answer, _ = await process.communicate(data)
    except TimeoutError:
        raise Unreadable(f"{name} took over {MAX_SECONDS} s to convert. Use a program for it in run_shell.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
    if process.returncode:
        raise Unreadable(
            f"{name} could not be converted: the converter crashed or ran out of memory (status {process.returncode}). "
            "Use a program for it in run_shell."
        )
    return answer
