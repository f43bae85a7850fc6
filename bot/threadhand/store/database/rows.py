"""An insert that tolerates an existing row, which each database spells in its own way."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Insert, Table


def insert_new(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    """False if a row with that key is already there."""
    statement = _statement(connection.dialect.name, table)
    return connection.execute(statement, row, execution_options={"preserve_rowcount": True}).rowcount == 1


def insert_missing(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    connection.execute(_statement(connection.dialect.name, table), rows)


@cache
def _statement(dialect: str, table: Table) -> Insert:
    if dialect == "postgresql":
        from sqlalchemy.dialects.postgresql import insert

        return insert(table).on_conflict_do_nothing()
    return table.insert().prefix_with("OR IGNORE" if dialect == "sqlite" else "IGNORE")
