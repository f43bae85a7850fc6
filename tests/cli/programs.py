"""The installed command as a real process, on pipes or on a pseudo-terminal."""

import asyncio
import fcntl
import os
import pty
import sys
import termios
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

PROGRAM = Path(sys.executable).with_name("threadhand")


def environment(more):
    """Hides this machine's package mirrors, which `doctor` would connect to."""
    managers = ("PIP_", "UV_", "NPM_", "PNPM_", "YARN_", "COREPACK_", "RUSTUP_DIST_")
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(managers)}
    no_mirrors = {"PIP_CONFIG_FILE": os.devnull, "UV_CONFIG_FILE": os.devnull, "npm_config_registry": ""}
    return kept | no_mirrors | (more or {})


@dataclass
class Ran:
    code: int
    out: str
    err: str


async def start(*words, env=None, stdin=DEVNULL, stdout=PIPE, under=()):
    return await asyncio.create_subprocess_exec(
        *under, PROGRAM, *map(str, words), env=environment(env), stdin=stdin, stdout=stdout, stderr=PIPE
    )


async def threadhand(*words, env=None, code=0, under=()):
    process = await start(*words, env=env, under=under)
    out, err = await process.communicate()
    ran = Ran(process.returncode, out.decode(), err.decode())
    assert ran.code == code and "Traceback" not in ran.err, ran
    return ran


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process = descriptor, process
        self._received, self._seen, self._closed = b"", 0, False
        self._news = asyncio.Event()
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    @property
    def screen(self):
        return self._received.decode(errors="replace").replace("\r\n", "\n")

    def _read(self):
        try:
            self._received += os.read(self._descriptor, 65536)
        except OSError:
            self._closed = True
            asyncio.get_running_loop().remove_reader(self._descriptor)
        self._news.set()

    async def _until(self, holds):
        with suppress(TimeoutError):
            async with asyncio.timeout(100):
                while not (holds() or self._closed):
                    await self._news.wait()
                    self._news.clear()
        assert holds(), self.screen

    async def shows(self, text):
        """Later than what was last waited for."""
        await self._until(lambda: text in self.screen[self._seen :])
        self._seen = self.screen.index(text, self._seen) + len(text)

    async def answer(self, question, text=""):
        await self.shows(question)
        self.press(f"{text}\n")

    async def waits_at(self, question):
        """Python's `input` overlooks a Ctrl-C in the instant between its prompt and its read. No person is so quick."""
        await self.shows(question)
        async with asyncio.timeout(100):
            while not (await self._state()).startswith(b"S"):
                await asyncio.sleep(0.01)

    async def _state(self):
        ps = await asyncio.create_subprocess_exec("ps", "-o", "stat=", "-p", str(self.process.pid), stdout=PIPE)
        return (await ps.communicate())[0].strip()

    def press(self, keys):
        os.write(self._descriptor, keys.encode())

    async def ends(self):
        await self._until(lambda: self._closed)
        assert "Traceback" not in self.screen
        return await self.process.wait()


@asynccontextmanager
async def in_terminal(*words, env=None):
    ours, theirs = pty.openpty()
    process = await asyncio.create_subprocess_exec(
        PROGRAM,
        *words,
        env=environment(env),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
