"""Copies everything from one database to another, while the first is in use."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from hashlib import sha256
from pathlib import Path

from sqlalchemy import Connection, RowMapping, Table, func, literal, select
from sqlalchemy.util import greenlet_spawn

from threadhand.errors import UsageProblem
from threadhand.store.database.database import Database
from threadhand.store.database.engines import file_url
from threadhand.store.database.failures import StoreError
from threadhand.store.store import Store
from threadhand.store.tables import metadata

_FETCH_ROWS = 50
_BATCH_ROWS = 500
_BATCH_BYTES = 1_000_000


async def copy_database(source: Store, target: Store) -> dict[str, int]:
    """Fills an empty server database, all or nothing. Returns each table's number of rows."""
    if not target.database.is_server:
        raise UsageProblem("A copy goes to a server. Give a postgresql:// or mysql:// URL.")
    return await _transfer(source.database, target.database)


async def backup(source: Store, file: Path) -> dict[str, int]:
    """Writes one SQLite file, which appears only once it is whole. Returns each table's number of rows."""
    try:
        if os.path.lexists(file):
            raise UsageProblem(f"{file} already exists. Choose another name, or move it away.")
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=file.parent, prefix=".threadhand-backup-"))
            draft = Path(folder, "draft.db")
            target = Database(file_url(draft))
            stack.push_async_callback(target.close)
            await target.open()
            counts = await _transfer(source.database, target)
            # Closing also moves the rows out of the write-ahead file, but would not report a full disk.
            await target.scrub()
            await target.close()
            draft.rename(file)
    except OSError as error:
        raise StoreError(f"Cannot write {file}: {error.strerror}. Choose a writable folder with room for it.") from None
    return counts


async def _transfer(source: Database, target: Database) -> dict[str, int]:
    def work(reader: Connection, writer: Connection) -> dict[str, int]:
        if any(_has_rows(writer, table) for table in metadata.sorted_tables):
            raise UsageProblem(f"The database {target.place} already holds sessions. Copy into an empty one.")
        counts = {}
        for table in metadata.sorted_tables:
            count = checksum = 0
            for batch in _batches(source, reader, table):
                writer.execute(table.insert(), [dict(row) for row in batch])
                count += len(batch)
                checksum += _checksum(batch)
            if sum(map(_checksum, _batches(target, writer, table))) != checksum:
                raise StoreError(
                    f"The table {table.name} read back differently from {target.place}, so nothing was copied. "
                    "Check that the database is new and that nothing else writes to it."
                )
            counts[table.name] = count
        if writer.dialect.name == "postgresql":
            # Inserting rows with their ids does not advance the sequence that gives the next id.
            for table in metadata.sorted_tables:
                if (serial := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, serial.name)
                    writer.execute(select(func.setval(sequence, func.max(serial))))
        return counts

    async def write_from(reader: Connection) -> dict[str, int]:
        return await target.long_write(lambda writer: greenlet_spawn(work, reader, writer))

    return await source.snapshot(write_from)


def _has_rows(connection: Connection, table: Table) -> bool:
    return bool(connection.scalar(select(literal(1)).select_from(table).limit(1)))


def _batches(database: Database, connection: Connection, table: Table) -> Iterator[list[RowMapping]]:
    batch: list[RowMapping] = []
    size = 0
    with database.explained(), connection.execute(select(table).execution_options(yield_per=_FETCH_ROWS)) as rows:
        for row in rows.mappings():
            batch.append(row)
            size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
            if size >= _BATCH_BYTES or len(batch) >= _BATCH_ROWS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _checksum(rows: Sequence[RowMapping]) -> int:
    """A sum, because databases return rows in different orders."""
    return sum(int.from_bytes(sha256(repr(tuple(row.values())).encode()).digest()) for row in rows)
