"""The program between the bot and a stdio server. It needs the standard library only.

It gives the server an exact environment, keeps the end of its stderr in a file,
and takes the server's process group down when the server or the bot is gone.
"""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

VARIABLE = "THREADHAND_LAUNCH"
KEPT_BYTES = 8_000


def keep_tail(descriptor: int, report: Path) -> None:
    tail = b""
    while chunk := os.read(descriptor, 65_536):
        tail = (tail + chunk)[-KEPT_BYTES:]
        with suppress(OSError):
            report.write_bytes(tail)


def main() -> None:
    launch = json.loads(os.environ[VARIABLE])
    report = Path(launch["report"])
    try:
        server = subprocess.Popen(launch["argv"], env=launch["env"], cwd=launch["cwd"], stderr=subprocess.PIPE)
    except (OSError, ValueError) as error:
        report.write_text(str(error))
        return
    assert server.stderr
    reader = threading.Thread(target=keep_tail, args=(server.stderr.fileno(), report), daemon=True)
    reader.start()
    waiter = threading.Thread(target=server.wait, daemon=True)
    waiter.start()
    while waiter.is_alive() and os.getppid() == launch["bot"]:
        waiter.join(0.5)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGTERM)
    waiter.join(2)
    reader.join(1)
    with suppress(OSError), report.open("a") as file:
        file.write(f"\n(exit status {server.returncode})")
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
