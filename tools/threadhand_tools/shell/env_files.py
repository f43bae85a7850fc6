"""The secrets in a folder's `.env` and similar files, so that they are masked however a command prints them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from threadhand_tools.text.likely_secrets import assigned_secrets, names_secret_file

MAX_ENTRIES = 2_000
MAX_FILES = 20
MAX_FILE_BYTES = 100_000
MAX_SECRETS = 200
"""Each secret costs a search through all of a command's output."""


def secrets_in_folders(folders: Iterable[Path]) -> list[str]:
    """This blocks. It follows no link, since commands can plant one."""
    found: set[str] = set()
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            named = (entry.path for entry in islice(entries, MAX_ENTRIES) if names_secret_file(entry.name))
            for path in islice(named, MAX_FILES):
                found |= assigned_secrets(_read(path))
    return sorted(found)[:MAX_SECRETS]


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb", opener=_without_following) as file:
        return (file.read(MAX_FILE_BYTES) or b"").decode(errors="replace")
    return ""


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
