"""A small program that runs between the bot and a stdio server, using only the standard library.

The supervisor gives the server an exact environment, keeps the end of the server's stderr in a file, and limits the
size of its messages. When the server or the bot has ended, it kills the server's whole process group.
"""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO

VARIABLE = "THREADHAND_LAUNCH"
KEPT_BYTES = 8_000
MAX_MESSAGE_BYTES = 40_000_000
"""Room for a file of 25 MB in base64."""
FLOOD = f"It sent a message of over {MAX_MESSAGE_BYTES:,} bytes. Ask it for less at a time."


def keep_tail(descriptor: int, report: int) -> None:
    tail = b""
    while chunk := os.read(descriptor, 65_536):
        tail = (tail + chunk)[-KEPT_BYTES:]
        with suppress(OSError):
            os.pwrite(report, tail, 0)  # The tail never gets shorter.


def relay(messages: IO[bytes], flooded: threading.Event) -> None:
    with suppress(OSError), open(1, "wb", closefd=False) as bot:
        while line := messages.readline(MAX_MESSAGE_BYTES + 1):
            if len(line) > MAX_MESSAGE_BYTES:
                flooded.set()
                return
            bot.write(line)
            bot.flush()


def main() -> None:
    launch = json.loads(os.environ[VARIABLE])
    report = os.open(launch["report"], os.O_WRONLY)
    os.unlink(launch["report"])
    try:
        server = subprocess.Popen(
            launch["argv"], env=launch["env"], cwd=launch["cwd"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    except (OSError, ValueError) as error:
        os.write(report, str(error).encode(errors="replace"))
        return
    assert server.stderr
    flooded = threading.Event()
    relayer = threading.Thread(target=relay, args=(server.stdout, flooded), daemon=True)
    relayer.start()
    reader = threading.Thread(target=keep_tail, args=(server.stderr.fileno(), report), daemon=True)
    reader.start()
    waiter = threading.Thread(target=server.wait, daemon=True)
    waiter.start()
    while waiter.is_alive() and os.getppid() == launch["bot"] and not flooded.is_set():
        waiter.join(0.5)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    waiter.join(2)
    reader.join(1)
    relayer.join(1)
    with suppress(OSError), open(report, "a") as file:
        file.write(f"\n{FLOOD}" if flooded.is_set() else f"\n(exit status {server.returncode})")
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
