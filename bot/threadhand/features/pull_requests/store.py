"""The pull requests that each thread watches, and which comments on a forge are the bot's own."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any

from sqlalchemy import Boolean, Column, Connection, Index, Integer, Row, Table, select, true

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
    folder: str = "work"
    """Names the thread's copy of the project."""
    url: str = ""
    evidence: list[str] = field(default_factory=list)
    """What the card of the newest publish showed, for the description."""
    is_adopted: bool = False
    """The thread checked this pull request out, so its title and description are somebody else's."""
    known_comments: list[str] = field(default_factory=list)
    """The comments that an adopted pull request had already, which wake nothing."""
    is_open: bool = True
    version: int = 0
    """Counts the saves, so that a poll cannot end a watch that a publish has just renewed."""


class PullRequests:
    """A thread's row holds a watch for each of its copies."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_thread(self, session: str) -> dict[str, Watch]:
        """By the copy's folder."""
        row = await self._row(session)
        return {watch.folder: watch for watch in _decode(row)} if row else {}

    async def open_watches(self) -> list[Watch]:
        query = select(pull_requests).where(pull_requests.c.open == true())
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [watch for row in rows for watch in _decode(row) if watch.is_open]

    async def save(self, watch: Watch) -> None:
        """Replaces whatever the thread watched before in that copy."""
        await self._replace(watch, only_if_unchanged=False)

    async def save_if_unchanged(self, watch: Watch) -> Watch | None:
        """None if the stored watch is no longer the version that `watch` was read from."""
        return await self._replace(watch, only_if_unchanged=True)

    async def _replace(self, watch: Watch, *, only_if_unchanged: bool) -> Watch | None:
        session = watch.thread.session
        while True:
            row = await self._row(session)
            watches = {each.folder: each for each in _decode(row)} if row else {}
            version = watches[watch.folder].version if watch.folder in watches else 0
            if only_if_unchanged and (not version or version != watch.version):
                return None
            saved = watches[watch.folder] = replace(watch, version=version + 1)
            values = _encode(watches.values())
            if await self._database.write(partial(_write, session, row.version if row else 0, values)):
                return saved

    async def _row(self, session: str) -> Row[*tuple[Any, ...]] | None:
        query = select(pull_requests).where(pull_requests.c.session == session)
        return await self._database.read(lambda connection: connection.execute(query).first())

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


def _write(session: str, version: int, values: dict[str, object], connection: Connection) -> bool:
    """False if somebody else has written the row since it was read."""
    if not version:
        return insert_new(connection, pull_requests, {"session": session, "version": 1, **values})
    update = pull_requests.update().where(pull_requests.c.session == session, pull_requests.c.version == version)
    return connection.execute(update.values(version=version + 1, **values)).rowcount == 1


def _encode(watches: Collection[Watch]) -> dict[str, object]:
    return {"open": any(each.is_open for each in watches), "watch": json.dumps([asdict(each) for each in watches])}


def _decode(row: Row[*tuple[Any, ...]]) -> list[Watch]:
    stored = json.loads(row.watch)
    if isinstance(stored, dict):  # A row from when a thread had one copy.
        stored = [stored | {"is_open": row.open, "version": row.version}]
    return [
        Watch(**each | {"thread": Thread(**each["thread"]), "requester": Person(**each["requester"])})
        for each in stored
    ]
