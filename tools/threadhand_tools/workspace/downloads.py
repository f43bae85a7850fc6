"""Lets a new thread start from what an earlier setup command downloaded.

Each thread gets a copy, never a link, so no thread can write what another will run. Copying runs in the sandbox,
where a link that was planted in the thread's home leads nowhere else.
"""

import asyncio
import hashlib
import json
import logging
import os
import posixpath
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.disk import last_change, remove
from threadhand_tools.workspace.git.programs import installed, output_of
from threadhand_tools.workspace.git.repository import Repository, TreeEntry

log = logging.getLogger(__name__)

CACHES = (
    ".cache",
    ".cargo/registry",
    ".cargo/git",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches",
    ".yarn/berry/cache",
    ".bun/install/cache",
)
"""Under a thread's home. The sandbox points pip, uv, npm and pnpm at `.cache`."""
KEPT_PER_PROJECT = 3
_IN_USE_SECONDS = 3_600
_LOCK_FILE = re.compile(
    r".*[.-]lock(b|file|\.json|\.yaml)?|pylock.*\.toml|npm-shrinkwrap\.json|(.*requirements|constraints).*\.txt|go\.sum|pom\.xml"
)


async def downloads_key(repository: Repository, commit: str, *conditions: str) -> str:
    """Equal for two copies whose lock files and `conditions` are equal."""
    entries = await repository.entries(commit, options=("-r",))
    lock_files = await asyncio.to_thread(_lock_files, entries)
    return hashlib.sha256(json.dumps([conditions, lock_files]).encode()).hexdigest()[:24]


def _lock_files(entries: list[TreeEntry]) -> dict[str, str]:
    return {entry.path: entry.object_id for entry in entries if _is_lock_file(entry.path)}


def _is_lock_file(path: str) -> bool:
    folder, name = posixpath.split(path)
    return bool(_LOCK_FILE.fullmatch(name)) or (posixpath.basename(folder) == "requirements" and name.endswith(".txt"))


class SavedDownloads:
    """One folder of downloads. Its siblings are the same project's, for other lock files."""

    def __init__(self, folder: Path, folders: Folders, sandbox: Sandbox) -> None:
        self._folder = folder
        self._folders = folders
        self._sandbox = sandbox

    @property
    def exists(self) -> bool:
        return self._folder.exists()

    async def copy_to_thread(self) -> None:
        """A failure costs only time: the setup command downloads what is missing."""
        try:
            os.utime(self._folder)
            await self._copy(self._folder, self._folders.home, read=[self._folder])
        except (ToolError, OSError) as error:
            log.warning("Earlier downloads could not be reused: %s", error)

    async def save_from_thread(self) -> None:
        """The caller has checked that nothing but the configured branch's setup command wrote them."""
        partial = self._folder.with_name(f"partial-{secrets.token_hex(4)}")
        try:
            partial.mkdir(parents=True)
            await self._copy(self._folders.home, partial, write=[partial])
            if not self.exists:
                partial.rename(self._folder)
            await self._drop_old_ones()
        except (ToolError, OSError) as error:
            log.warning("The setup command's downloads could not be kept: %s", error)
        finally:
            await remove(partial)

    async def _copy(self, source: Path, target: Path, *, read: Sequence[Path] = (), write: Sequence[Path] = ()) -> None:
        if caches := [cache for cache in CACHES if os.path.isdir(source / cache)]:
            argv = [installed("cp"), "--archive", "--force", "--reflink=auto", "--parents", *caches, str(target)]
            command = await asyncio.to_thread(
                self._sandbox.command, argv, cwd=source, read=read, write=write, own_session=True
            )
            await output_of(command)

    async def _drop_old_ones(self) -> None:
        newest_first = sorted(self._folder.parent.iterdir(), key=last_change, reverse=True)
        for folder in newest_first[KEPT_PER_PROJECT:]:
            # Another thread may still be copying from a folder that was used lately.
            if time.time_ns() - last_change(folder) > _IN_USE_SECONDS * 10**9:
                await remove(folder)
