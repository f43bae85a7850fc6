"""Somebody who starts the real command, with pipes or in a real pseudo-terminal."""

import asyncio
import json
import os
import re
import sys
import termios
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("threadhand"))
PATIENCE = 120
SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Makes the pseudo-terminal the controlling one, so that Ctrl-C signals the whole group as it does for a person.
IN_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(row) for row in self.out.splitlines()]


class User:
    def __init__(self, folder, env):
        self.folder, self.home = folder, Path(os.environ["THREADHAND_HOME"])
        self.env = {**os.environ, **env, "TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
        for name in ("NO_COLOR", "COLUMNS", "LINES"):
            self.env.pop(name, None)
        self._processes, self._terminals = [], []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        for process in self._processes:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
        for terminal in self._terminals:
            terminal.close()

    async def start(self, *words, program=(COMMAND,), **streams):
        streams = streams or dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(*program, *words, cwd=self.folder, env=self.env, **streams)
        self._processes.append(process)
        return process

    async def finish(self, process, stdin=b""):
        out, err = await asyncio.wait_for(process.communicate(stdin), PATIENCE)
        assert b"Traceback" not in err, err.decode()
        return Ran(process.returncode, out.decode(), err.decode())

    async def run(self, *words, stdin=b""):
        return await self.finish(await self.start(*words), stdin)

    async def terminal(self, *words):
        ours, theirs = os.openpty()
        termios.tcsetwinsize(ours, (40, 160))
        program = (sys.executable, "-c", IN_TERMINAL, COMMAND)
        process = await self.start(*words, program=program, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._terminals.append(Terminal(ours, process))
        return self._terminals[-1]


class Terminal:
    def __init__(self, descriptor, process):
        self.raw = b""
        self._descriptor, self._process, self._seen = descriptor, process, 0
        self._changed, self._ended = asyncio.Event(), False
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def _read(self):
        try:
            data = os.read(self._descriptor, 65536)
        except OSError:
            data = b""
        if not data:
            self._ended = True
            asyncio.get_running_loop().remove_reader(self._descriptor)
        self.raw += data
        self._changed.set()

    @property
    def text(self):
        return SEQUENCE.sub("", self.raw.decode(errors="ignore")).replace("\r", "")

    async def sees(self, words):
        """Waits for them to appear after what was last seen."""
        while (at := self.text.find(words, self._seen)) < 0:
            assert not self._ended, f"It ended without {words!r}:\n{self.text}"
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), PATIENCE)
            except TimeoutError:
                raise AssertionError(f"No {words!r} in:\n{self.text}") from None
        self._seen = at + len(words)

    def types(self, keys):
        os.write(self._descriptor, keys.encode())

    async def answers(self, prompt, keys):
        await self.sees(prompt)
        self.types(f"{keys}\r")

    async def exit_code(self):
        code = await asyncio.wait_for(self._process.wait(), PATIENCE)
        while not self._ended:
            self._changed.clear()
            await asyncio.wait_for(self._changed.wait(), PATIENCE)
        assert "Traceback" not in self.text, self.text
        return code

    def close(self):
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)
