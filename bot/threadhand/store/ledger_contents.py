"""Takes the contents out of the ledger lines of an erased conversation, and leaves each call's target and a hash."""

import json
import re
import shlex
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement, Connection, Row, select

from threadhand.store.database.columns import to_bytes
from threadhand.store.database.database import in_thread
from threadhand.store.tables import ledger

MAX_TARGET = 300
PAGE_LINES = 50
"""One line's arguments can be megabytes."""
_TARGET_ARGUMENTS = ("path", "file_path", "project", "channel", "where", "name")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |diff --git a/\S+ b/)(.+)", re.MULTILINE)
_ERASED = re.compile(rf'\{{"erased": true, "target": ".{{0,{MAX_TARGET}}}", "sha256": "[0-9a-f]{{64}}"\}}')
_COMMAND_GRANT = re.compile(r"allow (?!all sandboxed )(\S*[^\s,]) .+ in this thread", re.DOTALL)


def erase_contents(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    columns = ledger.c["id", "kind", "arguments", "final_arguments", "basis", "detail"]
    query = select(*columns).where(*conditions, ledger.c.kind != "spend").order_by(ledger.c.id).limit(PAGE_LINES)
    last = 0
    while rows := connection.execute(query.where(ledger.c.id > last)).all():
        emptied: list[dict[str, str]] = in_thread(list, map(_without_contents, rows))
        for row, values in zip(rows, emptied, strict=True):
            connection.execute(ledger.update().where(ledger.c.id == row.id), values)
        last = rows[-1].id


def _without_contents(row: Row[*tuple[Any, ...]]) -> dict[str, str]:
    """A grant for a command quotes the command, and so does the basis of the decision that gave it."""
    command = _COMMAND_GRANT.fullmatch(row.detail or "")
    return {
        "arguments": _digest(row.arguments),
        "final_arguments": _digest(row.final_arguments),
        "basis": "a grant" if row.kind == "decision" and row.basis else row.basis,
        "detail": f"allow {_program(command[1])} … in this thread" if command else row.detail or "",
    }


def _digest(arguments: str) -> str:
    if not arguments or _ERASED.fullmatch(arguments):
        return arguments
    target = ""
    with suppress(ValueError, RecursionError):
        target = _target(json.loads(arguments))
    # Without quotes and control characters, the target is as long in JSON as it is here.
    target = re.sub(r'["\\\x00-\x1f]', " ", target[:MAX_TARGET])
    digest = sha256(to_bytes(arguments)).hexdigest()
    return json.dumps({"erased": True, "target": target, "sha256": digest}, ensure_ascii=False)


def _target(arguments: object) -> str:
    """What a call acted on: a file, a program, a host, or a place."""
    match arguments:
        case {"command": str(command)}:
            return _program(command)
        case {"url": str(url)}:
            return urlsplit(url).hostname or ""
        case {"patch": str(patch)}:
            return " ".join(_PATCHED_FILE.findall(patch))
        case dict():
            return next((value for name in _TARGET_ARGUMENTS if isinstance(value := arguments.get(name), str)), "")
    return ""


def _program(command: str) -> str:
    """The first word that sets no variable."""
    words = shlex.shlex(command[:2_000], posix=True, punctuation_chars=True)
    words.whitespace_split = True
    with suppress(ValueError):
        return next((word for word in words if re.fullmatch(r"[\w./+-]+", word)), "")
    return ""
