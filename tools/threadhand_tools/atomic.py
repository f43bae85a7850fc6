"""Replaces a file in one step, so that a reader or a crash sees the old file or the new one, never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, *, durable: bool) -> Iterator[Path]:
    """Gives an empty draft that only its owner can read. It replaces `path` unless the block raises.

    With `durable` the draft is flushed to disk first, so that the file is whole after a power cut too.
    """
    # Git skips files with this prefix in its object folders.
    descriptor, name = tempfile.mkstemp(prefix="tmp_", dir=path.parent)
    draft = Path(name)
    try:
        yield draft
        if durable:
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, *, durable: bool) -> None:
    with replacing(path, durable=durable) as draft:
        draft.write_text(text, encoding="utf-8")
