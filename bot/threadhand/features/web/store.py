"""One-time links and sign-ins, and the events that the usage page counts. A secret is stored only as its hash."""

import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

from sqlalchemy import Boolean, Column, Connection, Double, Row, Table, case, select, true

from threadhand.session.events import TAGS, Asked, Decided, Person, Said, ThreadNotice
from threadhand.store.database.columns import NAME, AnyText
from threadhand.store.database.database import Database
from threadhand.store.tables import entries, metadata, sessions

LINK_SECONDS = 600
SIGN_IN_SECONDS = 7 * 86_400
SESSIONS_AT_ONCE = 50

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", NAME, primary_key=True),
    Column("is_link", Boolean, nullable=False),
    Column("platform", NAME, nullable=False),
    Column("person", NAME, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("landing", NAME, nullable=False),
    Column("expires", Double, nullable=False),
    sqlite_with_rowid=False,
)

BELONGINGS = ("web sign-in", sign_ins.c.person)


@dataclass(frozen=True)
class SignIn:
    platform: str
    """The platform that vouched for the person, or `OPERATOR`."""
    person: Person
    landing: str
    """The path that the link leads to."""


def digest_of(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


class SignIns:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def new_link(self, sign_in: SignIn) -> str:
        return await self._database.write(partial(_add, sign_in, True))

    async def find(self, secret: str, *, is_link: bool) -> SignIn | None:
        return await self._database.read(partial(_find, secret, is_link))

    async def redeem(self, link: str) -> tuple[str, SignIn] | None:
        """Trades a link's secret for a cookie's. Of two who try at once, one gets None."""

        def work(connection: Connection) -> tuple[str, SignIn] | None:
            found = _find(link, True, connection)
            if found and connection.execute(sign_ins.delete().where(sign_ins.c.digest == digest_of(link))).rowcount:
                return _add(found, False, connection), found
            return None

        return await self._database.write(work)

    async def revoke(self, secret: str) -> None:
        query = sign_ins.delete().where(sign_ins.c.digest == digest_of(secret))
        await self._database.write(lambda connection: connection.execute(query))

    async def revoke_all(self, person_id: str | None) -> None:
        """Unused links too. None: everybody's."""
        query = sign_ins.delete().where(true() if person_id is None else sign_ins.c.person == person_id)
        await self._database.write(lambda connection: connection.execute(query))


def _add(sign_in: SignIn, is_link: bool, connection: Connection) -> str:
    secret, now = secrets.token_urlsafe(32), time.time()
    connection.execute(sign_ins.delete().where(sign_ins.c.expires < now))
    row = {
        "digest": digest_of(secret),
        "is_link": is_link,
        "platform": sign_in.platform,
        "person": sign_in.person.id,
        "name": sign_in.person.name,
        "landing": sign_in.landing,
        "expires": now + (LINK_SECONDS if is_link else SIGN_IN_SECONDS),
    }
    connection.execute(sign_ins.insert(), row)
    return secret


def _find(secret: str, is_link: bool, connection: Connection) -> SignIn | None:
    row = connection.execute(select(sign_ins).where(sign_ins.c.digest == digest_of(secret))).first()
    if not row or row.is_link != is_link or row.expires <= time.time():
        return None
    return SignIn(row.platform, Person(row.person, row.name), row.landing)


async def countable_entries(database: Database, since: float) -> AsyncIterator[list[Row[*tuple[Any, ...]]]]:
    """The messages, cards, decisions and notices of the sessions active since then, whole sessions at a time."""
    active = select(sessions.c.id).where(sessions.c.updated >= since)
    ids = await database.read(lambda connection: connection.scalars(active).all())
    # A card's body can be megabytes, and only its time is needed.
    body = case((entries.c.tag != TAGS[Asked], entries.c.body)).label("body")
    query = (
        select(*entries.c["session", "seq", "at", "tag"], body, *sessions.c["platform", "channel"])
        .join_from(entries, sessions, sessions.c.id == entries.c.session)
        .where(entries.c.tag.in_([TAGS[kind] for kind in (Said, Asked, Decided, ThreadNotice)]))
        .order_by(entries.c.session, entries.c.seq)
    )

    def of_sessions(some: list[str], connection: Connection) -> list[Row[*tuple[Any, ...]]]:
        return list(connection.execute(query.where(entries.c.session.in_(some))))

    for start in range(0, len(ids), SESSIONS_AT_ONCE):
        yield await database.read(partial(of_sessions, list(ids[start : start + SESSIONS_AT_ONCE])))
