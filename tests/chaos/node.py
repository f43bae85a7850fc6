"""One process of the bot, which is started and killed over and over."""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.conftest import OUTSIDE_SETTINGS

LAUNCHER = Path(__file__).with_name("launcher.py")


class Node:
    def __init__(self, name, command, home, source, variables=None):
        self.name, self._command, self._home = name, command, home
        self._path = f"{source / 'bot'}:{source / 'tools'}"
        self._variables = variables or {}
        self.log = home.with_name(f"{name}.log")
        self.orphans, self.exits = [], []
        """What outlived it, and the code of each exit that no kill caused."""
        self.pid = self.started_at = 0
        self._ending = None

    async def __aenter__(self):
        environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(OUTSIDE_SETTINGS) and not name.upper().endswith("_PROXY")
        }
        with self.log.open("ab") as log:
            self._launcher = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", LAUNCHER, self._command),
                env=environ | self._variables | {"THREADHAND_HOME": str(self._home), "PYTHONPATH": self._path},
                cwd=self._home.parent,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        return self

    async def __aexit__(self, *_):
        await self.kill()
        self._launcher.stdin.close()
        await self._launcher.wait()

    @property
    def is_running(self):
        return bool(self._ending) and not self._ending.done()

    async def start(self):
        self._launcher.stdin.write(b"\n")
        self.pid = await self._answer()
        self.started_at = time.time()
        self._ending = asyncio.create_task(self._await_end())

    async def kill(self):
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        if self._ending:
            await asyncio.shield(self._ending)

    async def _await_end(self):
        code, orphans = await self._answer()
        self.orphans += orphans
        if code != -signal.SIGKILL:
            self.exits.append(code)

    async def _answer(self):
        line = await self._launcher.stdout.readline()
        assert line, self.log.read_text()[-3000:]
        return json.loads(line)
