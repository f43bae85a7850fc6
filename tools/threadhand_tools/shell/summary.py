"""The system and its toolchains in one line, for the prompt."""

import asyncio
import os
import platform
import re
import shutil
from contextlib import suppress
from functools import lru_cache
from glob import glob
from pathlib import Path
from subprocess import STDOUT

from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.shell.child import child
from threadhand_tools.tool import ToolError

VERSION_SECONDS = 10
_PROGRAMS = (
    "python3 python pip uv poetry node npm pnpm yarn bun deno go cargo java mvn gradle ruby php dotnet "
    "gcc clang make cmake git rg jq curl "
    "psql mysqld mariadbd redis-server sqlite3 chromium chromium-browser google-chrome"
)
_INITDB_OFF_PATH = "/usr/lib/postgresql/*/bin/initdb"
"""Debian and Ubuntu keep PostgreSQL's server out of PATH."""
# The runtimes whose version decides what code can run, with the argument that prints it.
_VERSION_ARGUMENTS = {"python3": "--version", "node": "--version", "go": "version", "java": "-version", "ruby": "-v"}
_versions: dict[str, str] = {}
"""The versions learnt so far, by the program's path."""


def system_summary(search_path: str | None) -> str:
    """Starts no process. Versions are shown once `learn_versions` has finished."""
    programs = (f"{name} {_versions.get(path, '')}".strip() for name, path in _installed(_or_own(search_path)).items())
    return f"{_system()}. Installed: {', '.join(programs) or 'no known toolchain'}."


async def learn_versions() -> None:
    """Asks each runtime for its version. That is slow, so it runs in the background at start-up."""
    for name, path in _installed(_or_own(None)).items():
        if name in _VERSION_ARGUMENTS and path not in _versions:
            _versions[path] = await _version([path, _VERSION_ARGUMENTS[name]])


def _or_own(search_path: str | None) -> str:
    return search_path or os.environ.get("PATH", os.defpath)


async def _version(argv: list[str]) -> str:
    with suppress(ToolError, TimeoutError):
        command = ProcessSpec(argv, dict(os.environ), Path("/"))
        async with asyncio.timeout(VERSION_SECONDS), child(command, stderr=STDOUT) as process:
            printed, _ = await process.communicate()
            if process.returncode == 0 and (version := re.search(rb"\d+\.\d+", printed)):
                return version[0].decode()
    return ""


@lru_cache(maxsize=8)
def _installed(search_path: str) -> dict[str, str]:
    # Commands are not given the relative folders of PATH.
    absolute = os.pathsep.join(filter(os.path.isabs, search_path.split(os.pathsep)))
    found = {name: path for name in _PROGRAMS.split() if (path := shutil.which(name, path=absolute))}
    if initdb := shutil.which("initdb", path=absolute) or max(glob(_INITDB_OFF_PATH), default=""):
        found[f"PostgreSQL's server (in {os.path.dirname(initdb)})"] = initdb
    return found


@lru_cache(maxsize=1)
def _system() -> str:
    try:
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        name = platform.system().replace("Darwin", "macOS")
    return f"{name}, {platform.machine()}"
