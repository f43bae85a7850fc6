"""Reads a log's rows, and makes a session's title."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, select

from threadhand.session.events import Entry
from threadhand.store import codec
from threadhand.store.tables import entries
from threadhand_tools.text.graphemes import boundary

TITLE_CHARACTERS = 60

READ_ENTRIES = (
    select(*entries.c["seq", "at", "tag", "body"])
    .where(entries.c.session == bindparam("session"), entries.c.seq > bindparam("after"))
    .order_by(entries.c.seq)
)


def decode_rows(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[Entry]:
    return [Entry(seq, at, codec.decode(tag, body)) for seq, at, tag, body in rows]


def opening_words(text: str) -> str:
    line = " ".join(text.split(maxsplit=TITLE_CHARACTERS)[:TITLE_CHARACTERS])
    if len(line) <= TITLE_CHARACTERS:
        return line
    words = line[:TITLE_CHARACTERS].rsplit(" ", 1)[0]
    return line[: boundary(line, min(len(words), TITLE_CHARACTERS - 1))] + "…"
