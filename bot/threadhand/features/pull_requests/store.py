"""The pull request that each thread watches, and which comments on a forge are the bot's own."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256

from sqlalchemy import Boolean, Column, Connection, Index, Integer, Table, select, true

from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.store.database.columns import NAME, AnyText
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import ERASED_WITH_SESSION, metadata

pull_requests = Table(
    "pull_requests",
    metadata,
    Column("session", NAME, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("watch", AnyText, nullable=False),
    Index("pull_requests_open", "open"),
    info=ERASED_WITH_SESSION,
)

pull_request_comments = Table(
    "pull_request_comments",
    metadata,
    Column("digest", NAME, primary_key=True),
    sqlite_with_rowid=False,
)
"""Hashes of the bot's own comments, which must not wake the agent."""


_KEYS_AT_ONCE = 500


@dataclass(frozen=True)
class Watch:
    """Stored as JSON: add fields with defaults, and never rename one."""

    thread: Thread
    source: str
    branch: str
    requester: Person
    """Whose rights and budget a fix runs with: the person who asked for the newest publish."""
    published_at: float
    published_seq: int
    """Where the thread's log stood at the newest publish. Only a later Stop or mute ends the follow-up."""
    number: int = 0
    """0 while the pull request is being opened. After a crash there, it is looked up by its branch."""
    pushed_head: str = ""
    """The commit that the newest publish left the branch at."""
    has_others_commits: bool = False
    """A poll has seen somebody else's commit on the branch since then."""
    replaced_head: str = ""
    """The branch's commit before the newest push. A forge may report it for a moment longer."""
    written: str = ""
    """A digest of the title and description as the bot wrote them, to tell whether a person has edited them."""
    asked_by: list[str] = field(default_factory=list)
    approved_by: list[str] = field(default_factory=list)
    is_open: bool = True
    version: int = 0
    """Counts the saves, so that a poll cannot end a watch that a publish has just renewed."""


class PullRequests:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, session: str) -> Watch | None:
        query = select(pull_requests).where(pull_requests.c.session == session)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        return _decode(row.watch, row.open, row.version) if row else None

    async def open_watches(self) -> list[Watch]:
        query = select(pull_requests).where(pull_requests.c.open == true())
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [_decode(row.watch, row.open, row.version) for row in rows]

    async def save(self, watch: Watch) -> None:
        """Replaces whatever the thread watched before."""
        session, values = watch.thread.session, _encode(watch)
        update = pull_requests.update().where(pull_requests.c.session == session)

        def work(connection: Connection) -> None:
            if not insert_new(connection, pull_requests, {"session": session, "version": 1, **values}):
                connection.execute(update.values(version=pull_requests.c.version + 1, **values))

        await self._database.write(work)

    async def save_if_unchanged(self, watch: Watch) -> Watch | None:
        """None if the stored watch is no longer the version that `watch` was read from."""
        is_same = (pull_requests.c.session == watch.thread.session, pull_requests.c.version == watch.version)
        update = pull_requests.update().where(*is_same).values(version=watch.version + 1, **_encode(watch))
        saved = await self._database.write(lambda connection: connection.execute(update).rowcount == 1)
        return replace(watch, version=watch.version + 1) if saved else None

    async def mark_own(self, key: str, *, instead_of: str = "") -> None:
        def work(connection: Connection) -> None:
            insert_new(connection, pull_request_comments, {"digest": _digest(key)})
            if instead_of:
                outdated = pull_request_comments.c.digest == _digest(instead_of)
                connection.execute(pull_request_comments.delete().where(outdated))

        await self._database.write(work)

    async def own_among(self, keys: Collection[str]) -> set[str]:
        by_digest = {_digest(key): key for key in keys}
        digests, column = list(by_digest), pull_request_comments.c.digest

        def work(connection: Connection) -> set[str]:
            batches = (digests[start : start + _KEYS_AT_ONCE] for start in range(0, len(digests), _KEYS_AT_ONCE))
            queries = (select(column).where(column.in_(batch)) for batch in batches)
            return {by_digest[digest] for query in queries for digest in connection.scalars(query)}

        return await self._database.read(work) if digests else set()


def _digest(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()


def _encode(watch: Watch) -> dict[str, object]:
    fields = asdict(watch)
    del fields["version"], fields["is_open"]
    return {"open": watch.is_open, "watch": json.dumps(fields)}


def _decode(text: str, is_open: bool, version: int) -> Watch:
    fields = json.loads(text)
    fields |= {"thread": Thread(**fields["thread"]), "requester": Person(**fields["requester"])}
    return Watch(**fields, is_open=is_open, version=version)
