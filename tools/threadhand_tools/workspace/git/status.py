"""What `git status --porcelain -z` says of a folder."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field


@dataclass
class Status:
    """How the folder differs from the index, and the index from the last reading."""

    changed: list[bytes] = field(default_factory=list)
    new: list[bytes] = field(default_factory=list)
    ignored: list[bytes] = field(default_factory=list)
    staged: list[bytes] = field(default_factory=list)


def is_among(name: bytes, paths: Collection[bytes]) -> bool:
    """Whether `paths` has the name, or a folder above it with a final slash."""
    return name in paths or any(name[: end + 1] in paths for end, byte in enumerate(name) if byte == ord("/"))


def is_ignore_file(name: bytes) -> bool:
    return os.path.basename(name) == b".gitignore"


def parse_status(listing: bytes) -> Status:
    status = Status()
    for line in listing.split(b"\0")[:-1]:
        in_index, in_folder, name = line[:1], line[1:2], line[3:]
        if in_index in b"?!":
            (status.new if in_index == b"?" else status.ignored).append(name)
            continue
        if in_index != b" ":
            status.staged.append(name)
        if in_folder != b" ":
            status.changed.append(name)
    return status
