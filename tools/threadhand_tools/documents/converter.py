"""The program that parses one untrusted document: bytes on its input, and a line of JSON for each batch of parts.

It loads the reader for the kind of document, and then gives up the right to open files and sockets before it parses
anything. So a reader imports at its top whatever its libraries would load on first use.
"""

import json
import os
import resource
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module

from threadhand_tools.documents.parts import Part, Refusal

MAX_MEMORY_BYTES = 1 << 30
MAX_CPU_SECONDS = 60
MAX_CHARACTERS = 20_000_000
BATCH_CHARACTERS = 64_000
"""About one result, so that the start of a long document can be read while the rest is converted."""
NOBODY = 65534
_USE_A_PROGRAM = "Use a program for it in run_shell."


def confine() -> None:
    """A socket needs a file descriptor, as a file does, so a limit of none closes both the network and the disk."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, MAX_CPU_SECONDS),
        (resource.RLIMIT_DATA, MAX_MEMORY_BYTES),
    ):
        # Refused where a lower limit is in force already, and for memory on macOS.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    if os.getuid() == 0:
        # root could raise the limits again. A container may have no other user.
        with suppress(OSError):
            os.setuid(NOBODY)


def _within_limit(parts: Iterable[Part]) -> Iterator[Part]:
    room = MAX_CHARACTERS
    for part in parts:
        if len(part.text) > room:
            # Whole lines only: half of a secret could not be masked.
            part.text = part.text[:room].rpartition("\n")[0]
            yield part
            raise Refusal(f"has more text than the limit of {MAX_CHARACTERS:,} characters. {_USE_A_PROGRAM}")
        room -= len(part.text)
        yield part


def _send(batch: list[Part], *, is_last: bool, problem: str = "") -> None:
    parts = [{name: value for name, value in vars(part).items() if value} for part in batch]
    line = json.dumps({"parts": parts, "is_last": is_last, "problem": problem}, ensure_ascii=False)
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def main(reader: str, trial_seconds: str, *arguments: str) -> None:
    """After `trial_seconds` of CPU time, unless that is 0, SIGPROF ends the process."""
    read = import_module(f"threadhand_tools.documents.formats.{reader}").read
    confine()
    signal.setitimer(signal.ITIMER_PROF, float(trial_seconds))
    batch: list[Part] = []
    size, problem = 0, ""
    try:
        for part in _within_limit(read(sys.stdin.buffer.read(), *arguments)):
            if size >= BATCH_CHARACTERS:
                _send(batch, is_last=False)
                batch, size = [], 0
            batch.append(part)
            size += len(part.text)
    except Refusal as refusal:
        problem = str(refusal)
    except MemoryError:
        problem = f"needs more than the limit of {MAX_MEMORY_BYTES >> 30} GiB of memory to convert. {_USE_A_PROGRAM}"
    except Exception as error:  # A reader names the errors that mean damage. Any other may be the reader's own fault.
        problem = f"could not be converted ({type(error).__name__}). {_USE_A_PROGRAM}"
    _send(batch, is_last=True, problem=problem)


if __name__ == "__main__":
    main(*sys.argv[1:])
