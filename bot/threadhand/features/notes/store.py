"""The notes that `remember` keeps."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Boolean, Column, Connection, Double, Row, Table, and_, or_, select

from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.store.database.columns import NAME, SERIAL, AnyText
from threadhand.store.database.database import Database
from threadhand.store.tables import metadata

notes = Table(
    "notes",
    metadata,
    Column("id", SERIAL, primary_key=True),
    Column("scope", NAME, nullable=False),
    Column("subject", AnyText, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("author", NAME, nullable=False),
    Column("author_name", AnyText, nullable=False),
    Column("platform", NAME, nullable=False),
    Column("channel", AnyText, nullable=False),
    Column("thread", AnyText, nullable=False),
    Column("in_private_thread", Boolean, nullable=False),
    Column("at", Double, nullable=False),
    sqlite_autoincrement=True,
)
BELONGINGS = ("note", notes.c.author)


Scope = Literal["channel", "project", "team", "me"]


@dataclass(frozen=True)
class Note:
    id: int
    """0 until it is stored."""
    scope: Scope
    subject: str
    """The channel's id, the project's source or the person's id. Empty for the team."""
    text: str
    author: Person
    thread: Thread
    in_private_thread: bool
    at: float

    @property
    def source(self) -> Thread:
        """Whoever can see this may read the note. It is the channel where it can be, since a thread may be deleted."""
        return self.thread if self.in_private_thread else Thread(self.thread.platform, self.thread.channel)


class Notes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def about(self, platform: str, subjects: dict[Scope, str]) -> list[Note]:
        """Oldest first."""
        wanted = or_(*(and_(notes.c.scope == scope, notes.c.subject == subject) for scope, subject in subjects.items()))
        query = select(notes).where(notes.c.platform == platform, wanted).order_by(notes.c.id)
        return await self._database.read(lambda connection: [_note(row) for row in connection.execute(query)])

    async def add(self, note: Note) -> int:
        def work(connection: Connection) -> int:
            key = connection.execute(notes.insert(), _row(note)).inserted_primary_key
            assert key
            return int(key[0])

        return await self._database.write(work)

    async def change(self, old: Note, new: Note | None) -> bool:
        """Replaces the note, or with None deletes it. False if somebody has changed it since it was read."""
        statement = notes.update().values(_row(new)) if new else notes.delete()
        statement = statement.where(notes.c.id == old.id, notes.c.text == old.text)
        is_done = await self._database.write(lambda connection: connection.execute(statement).rowcount == 1)
        await self._database.scrub()
        return is_done


def _row(note: Note) -> dict[str, Any]:
    return {
        "scope": note.scope,
        "subject": note.subject,
        "text": note.text,
        "author": note.author.id,
        "author_name": note.author.name,
        "platform": note.thread.platform,
        "channel": note.thread.channel,
        "thread": note.thread.id,
        "in_private_thread": note.in_private_thread,
        "at": note.at,
    }


def _note(row: Row[*tuple[Any, ...]]) -> Note:
    author, thread = Person(row.author, row.author_name), Thread(row.platform, row.channel, row.thread)
    return Note(row.id, row.scope, row.subject, row.text, author, thread, row.in_private_thread, row.at)
