"""The whole diff of a change, in bounded time."""

import os
import subprocess
import tempfile
from pathlib import Path

MAX_SECONDS = 5
_GIT_DIFF = ("git", "diff", "--no-index", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "--", "a", "b")


def hunks(before: bytes, after: bytes) -> bytes:
    """A unified diff without its header. Blocks: call it in a thread."""
    by_git = _by_git(before, after) if before and after else b""
    return by_git or _everything_replaced(before, after)


def _by_git(before: bytes, after: bytes) -> bytes:
    """Empty if git is missing or too slow. git is used because difflib takes minutes on repetitive files.

    git sees only copies, with no repository and no configuration, so nothing in the project can run or hide a change.
    """
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a").write_bytes(before)
            Path(folder, "b").write_bytes(after)
            environment = {
                "PATH": os.environ.get("PATH", os.defpath),
                "GIT_DIR": os.devnull,
                "GIT_CONFIG_NOSYSTEM": "1",
                "GIT_ATTR_NOSYSTEM": "1",
            }
            done = subprocess.run(
                _GIT_DIFF,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=MAX_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired):
        return b""
    start = done.stdout.find(b"\n@@ ")
    return done.stdout[start + 1 :] if done.returncode == 1 and start >= 0 else b""


def _everything_replaced(before: bytes, after: bytes) -> bytes:
    """One hunk that removes every old line and adds every new one."""
    ranges, body = [], []
    for sign, data in ((b"-", before), (b"+", after)):
        unfinished = bool(data) and not data.endswith(b"\n")
        first_line = 1 if data else 0
        line_count = data.count(b"\n") + (1 if unfinished else 0)
        ranges.append(b"%s%d,%d" % (sign, first_line, line_count))
        if data:
            body += [sign, data.removesuffix(b"\n").replace(b"\n", b"\n" + sign), b"\n"]
        if unfinished:
            body.append(b"\\ No newline at end of file\n")
    return b"".join([b"@@ %s %s @@\n" % tuple(ranges), *body]) if body else b""
