"""Small files that the bot writes for commands to read."""

import os
from pathlib import Path

from threadhand_tools.atomic import write_atomically


def read_or_empty(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def write_if_changed(file: Path, text: str) -> None:
    """Replaces the file in one step, since another command may be reading it."""
    if read_or_empty(file) != text:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, text, durable=False)


def passwd_with_home(home: Path) -> str:
    """The system's /etc/passwd, with `home` as the bot's user's home. Java looks there, and ignores HOME."""
    users = [line.split(":") for line in read_or_empty(Path("/etc/passwd")).splitlines()]
    for fields in users:
        if len(fields) == 7 and fields[2] == str(os.getuid()):
            fields[5] = str(home)
    return "".join(":".join(fields) + "\n" for fields in users)
