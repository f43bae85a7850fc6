"""`serve`, in this process for speed or as a real one that can be killed."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from threadhand.serving.gateway import serve_until
from threadhand.settings.loading import load_settings
from threadhand.store.database.engines import FILE_NAME
from threadhand.store.store import open_store

PROGRAM = Path(sys.executable).with_name("threadhand")


class InProcess:
    _empty_database = b""

    def __init__(self):
        self._stopping = asyncio.Event()
        self._task = None

    async def start(self):
        settings = load_settings()
        if not settings.database_url and not (file := settings.home / FILE_NAME).exists():
            file.touch(0o600)
            file.write_bytes(await self._migrated_database())
        self._stopping.clear()
        self._task = asyncio.create_task(serve_until(self._stopping, settings))

    @classmethod
    async def _migrated_database(cls):
        """An empty database. Migrating one for each story would be a quarter of a short story's time."""
        if not cls._empty_database:
            with TemporaryDirectory() as folder:
                await (await open_store(Path(folder), None)).close()
                cls._empty_database = Path(folder, FILE_NAME).read_bytes()
        return cls._empty_database

    def check(self):
        if self._task.done():
            self._task.result()
            raise AssertionError("serve has ended")

    async def kill(self):
        """Cancels `serve` without letting it drain, which is the nearest thing to a crash inside one process."""
        if self._task and not self._task.done():
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task
            self._task = None
            gc.unfreeze()


class Process:
    def __init__(self, home, program=PROGRAM, command="serve"):
        self._argv, self._home = (program, command), home
        self._log = home.with_name(f"{home.name}-{command}-{id(self)}.log")
        self.process = None

    @property
    def log(self):
        return self._log.read_text()

    async def start(self):
        environ = os.environ | {"THREADHAND_HOME": str(self._home)}
        with self._log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *self._argv,
                env=environ,
                cwd=self._home.parent,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def check(self):
        assert self.process.returncode is None, self.log

    async def kill(self, how=signal.SIGKILL):
        if self.process and self.process.returncode is None:
            self.process.send_signal(how)
            return await self.process.wait()
        return None
