"""Refuses to use something that another process is using."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadhand.errors import Problem
from threadhand_tools.locks import try_lock


@contextmanager
def sole_use(file: Path, if_taken: str) -> Iterator[None]:
    with try_lock(file) as is_taken:
        if not is_taken:
            raise Problem(if_taken)
        yield
