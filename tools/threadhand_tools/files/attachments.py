"""Files that people attach to a message."""

import asyncio
import os
import re
import unicodedata
from itertools import count
from pathlib import Path

from threadhand_tools.files.safe_paths import SafePath, explained, open_folder
from threadhand_tools.folders import Folders


async def receive(folders: Folders, name: str, data: bytes) -> Path:
    """Saves under a new name in the scratch folder that needs no quoting in a command."""
    return await asyncio.to_thread(_save, folders.scratch, name, data)


def _plain(name: str) -> str:
    """Keeps letters and digits of any script, with the marks that Hindi and Thai write their vowels in."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    kept = (each if unicodedata.category(each)[0] in "LMN" or each in "_.-" else " " for each in name)
    return re.sub(" +", "_", "".join(kept)).lstrip(".-") or "attachment"


def _save(scratch: Path, name: str, data: bytes) -> Path:
    plain = _plain(name)
    stem, suffix = os.path.splitext(plain)
    stem, suffix = stem[:48], suffix[:12]
    with explained(plain):
        scratch.mkdir(parents=True, exist_ok=True)
        with open_folder(SafePath(os.path.realpath(scratch), (), in_workspace=False)) as folder:
            for number in count(1):
                unique = stem + (f"-{number}" if number > 1 else "") + suffix
                try:
                    # O_EXCL also refuses a link, even one that leads nowhere.
                    descriptor = os.open(unique, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
                except FileExistsError:
                    continue
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                break
    return scratch / unique
