"""The name of a thread's branch."""

import re
from collections.abc import Collection

from anyascii import anyascii

MAX_SLUG = 40
ID_CHARACTERS = 8


def titled_branch(branch: str, title: str) -> str:
    """`threadhand/69792efd33f897ef` and `Fix the tide` give `threadhand/fix-the-tide-69792efd`."""
    slug = "-".join(re.findall("[a-z0-9]+", anyascii(title[: 10 * MAX_SLUG]).lower().replace("'", "")))
    if len(slug) > MAX_SLUG:
        slug = slug[: MAX_SLUG + 1].rpartition("-")[0] or slug[:MAX_SLUG]
    thread_id = branch.rpartition("/")[2][-2 * ID_CHARACTERS :]
    return f"{branch.removesuffix(thread_id)}{slug or 'change'}-{thread_id[:ID_CHARACTERS]}"


def beside(existing: Collection[str], branch: str) -> str:
    """Git cannot have both `threadhand` and `threadhand/fix`, so the second becomes `threadhand-fix`."""
    name, *rest = branch.split("/")
    for part in rest:
        name += f"-{part}" if name in existing else f"/{part}"
    return name
