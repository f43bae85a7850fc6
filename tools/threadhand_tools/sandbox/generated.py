"""Small files that the bot writes for commands to read."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from threadhand_tools.atomic import replacing


def read_or_empty(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def write_changed(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Replaces each file in one step, since another command may be reading it."""
    for name, content in files.items():
        data = content.encode(errors="replace") if isinstance(content, str) else content
        if _bytes_of(f"{folder}/{name}") != data:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name, durable=False) as draft:
                draft.write_bytes(data)


def write_into_home(home: Path, files: Mapping[str, str], *, copies: Path) -> None:
    """Leaves alone a file that a command has made or changed. `copies` remembers what was written here."""
    for name, text in files.items():
        data, earlier = text.encode(errors="replace"), _bytes_of(f"{copies}/{name}")
        if data != earlier or (data and not os.path.lexists(f"{home}/{name}")):
            with suppress(OSError), _folder_of(home, name) as folder:
                _replace_unchanged(folder, os.path.basename(name), earlier, data)
            write_changed(copies, {name: data})


def passwd_with_home(home: Path) -> str:
    """The system's /etc/passwd, with `home` as the bot's user's home. Java looks there, and ignores HOME."""
    users = [line.split(":") for line in read_or_empty(Path("/etc/passwd")).splitlines()]
    for fields in users:
        if len(fields) == 7 and fields[2] == str(os.getuid()):
            fields[5] = str(home)
    return "".join(":".join(fields) + "\n" for fields in users)


def _bytes_of(path: str) -> bytes:
    """Each command's start reads some twenty files, for which a `Path` would take longer than the read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


@contextmanager
def _folder_of(home: Path, name: str) -> Iterator[int]:
    """Makes and opens the folder of a file. It follows no link, since a command could have left one to anywhere."""
    with ExitStack() as opened:
        opened.callback(os.close, folder := os.open(home, os.O_DIRECTORY))
        for part in name.split("/")[:-1]:
            with suppress(FileExistsError):
                os.mkdir(part, dir_fd=folder)
            opened.callback(os.close, folder := os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
        yield folder


def _replace_unchanged(folder: int, name: str, earlier: bytes, data: bytes) -> None:
    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)

    with suppress(FileNotFoundError), open(name, "rb", opener=opener) as file:
        if file.read(len(earlier) + 1) != earlier:
            return
    if not data:
        os.unlink(name, dir_fd=folder)
        return
    with open(draft := f"{name}.{secrets.token_hex(4)}", "xb", opener=opener) as new:
        new.write(data)
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
