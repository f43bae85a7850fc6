"""A seccomp filter that lets a command open no socket.

An empty network does not stop a connection to a Unix socket, and a read-only mount does not either. Such a socket may
lie in the workspace or in `sandbox_read`, and lead to a database or to Docker.
"""

import errno
import os
import platform
import struct
from collections.abc import Iterator
from contextlib import contextmanager

# For each machine: its AUDIT_ARCH from linux/audit.h, and its numbers for socket, connect and io_uring_setup.
_MACHINES = {"x86_64": (0xC000003E, (41, 42, 425)), "aarch64": (0xC00000B7, (198, 203, 425))}
_X32_CALLS = 0x40000000

# Classic BPF, from linux/filter.h and linux/seccomp.h.
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_CALL_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


@contextmanager
def no_sockets_filter() -> Iterator[int | None]:
    """A descriptor for bubblewrap's `--seccomp`, or None on a machine whose system calls are not listed here."""
    if platform.machine() not in _MACHINES:
        yield None
        return
    readable, writable = os.pipe()
    try:
        with open(writable, "wb") as pipe:
            pipe.write(_program(*_MACHINES[platform.machine()]))
        yield readable
    finally:
        os.close(readable)


def _program(architecture: int, refused: tuple[int, ...]) -> bytes:
    # Each instruction is: operation, instructions to skip if true, instructions to skip if false, value.
    refuse = (_RETURN, 0, 0, _FAIL_WITH | errno.ENETUNREACH)
    # Another architecture's calls have other numbers, so all of them are refused.
    program = [(_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_IF_EQUAL, 1, 0, architecture), refuse]
    program += [(_LOAD, 0, 0, _CALL_OFFSET), (_IF_AT_LEAST, 0, 1, _X32_CALLS), refuse]
    for call in refused:
        program += [(_IF_EQUAL, 0, 1, call), refuse]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
