"""What `Erased` and `Redacted` do to the tables, in the transaction that stores them."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam

from threadhand.session.events import Entry, Redacted, Said, SettingChanged
from threadhand.session.redaction import DELETED, redacted
from threadhand.store import codec
from threadhand.store.database.database import in_thread
from threadhand.store.entries import READ_ENTRIES, decode_rows, opening_words
from threadhand.store.ledger_contents import erase_contents
from threadhand.store.scrubbing import mark_for_scrubbing
from threadhand.store.sources import marking_due, remove_sources
from threadhand.store.tables import ERASED_WITH_SESSION, entries, ledger, metadata, sessions

_REWRITE = entries.update().where(entries.c.session == bindparam("id"), entries.c.seq == bindparam("place"))


def erase_session(connection: Connection, session: str, seq: int) -> None:
    connection.execute(entries.delete().where(entries.c.session == session, entries.c.seq < seq))
    for table in metadata.tables.values():
        if table.info == ERASED_WITH_SESSION:
            connection.execute(table.delete().where(table.c.session == session))
    connection.execute(sessions.update().where(sessions.c.id == session).values(title=None, pinned=False, erased=True))
    erase_contents(connection, ledger.c.session == session)
    connection.execute(marking_due(session))
    mark_for_scrubbing(connection)


def redact_session(connection: Connection, session: str, redaction: Redacted) -> None:
    rows = connection.execute(READ_ENTRIES, {"session": session, "after": 0}).all()
    log = in_thread(decode_rows, rows)
    changed = in_thread(redacted, log, redaction.sources)
    remove_sources(connection, session, redaction.sources)
    if not changed:
        return
    bodies = ({"id": session, "place": seq, "body": codec.encode(event)[1]} for seq, event in changed.items())
    connection.execute(_REWRITE, in_thread(list, bodies))
    if any(isinstance(event, Said | SettingChanged) for event in changed.values()):
        after = [Entry(entry.seq, entry.at, changed.get(entry.seq, entry.event)) for entry in log]
        connection.execute(sessions.update().where(sessions.c.id == session).values(title=_title(after) or None))
        connection.execute(marking_due(session))
    mark_for_scrubbing(connection)


def _title(log: Sequence[Entry]) -> str:
    events = [entry.event for entry in log]
    chosen = [event.value for event in events if isinstance(event, SettingChanged) and event.key == "title"]
    requests = [event.text for event in events if isinstance(event, Said) and event.kind == "request"]
    first = next((text for text in requests if text != DELETED), DELETED if requests else "")
    return next(filter(None, reversed(chosen)), "") or opening_words(first)
