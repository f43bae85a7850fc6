"""People's accounts, their sign-ins under way, and the clients that the bot has registered. Secrets come encrypted."""

import json
import time
from dataclasses import asdict
from hashlib import sha256
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Row, select

from threadhand.accounts.provider import Identity
from threadhand.accounts.rows import Account, SignInRow
from threadhand.session.events import Person
from threadhand.store.database.database import Database
from threadhand.store.database.rows import insert_new
from threadhand.store.tables import account_clients, account_sign_ins, accounts

OWNERS = {"connected account": accounts.c.person, "unfinished sign-in": account_sign_ins.c.person}
KEPT_SECONDS = 86_400
"""How long a sign-in stays known after it has expired, so that a late answer can be told why it fails."""


class StoredAccounts:
    """See `AccountRows`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, person_id: str) -> list[Account]:
        return await self._accounts(accounts.c.person == person_id)

    async def every(self) -> list[Account]:
        return await self._accounts()

    async def owner_of(self, provider_key: str, identity_id: str) -> Account | None:
        found = await self._accounts(accounts.c.provider_key == provider_key, accounts.c.owned == _digest(identity_id))
        return found[0] if found else None

    async def put(self, account: Account) -> bool:
        row = {
            "person": account.person.id,
            "provider_key": account.provider_key,
            "name": account.person.name,
            "platform": account.platform,
            "provider": account.provider,
            "owned": _digest(account.identity.id) if account.identity.id else None,
            "identity": json.dumps(asdict(account.identity)),
            "connected": time.time(),
            **_changing(account),
        }

        def work(connection: Connection) -> bool:
            connection.execute(accounts.delete().where(*_is(account.person.id, account.provider_key)))
            if not (is_new := insert_new(connection, accounts, row)):
                connection.rollback()
            return is_new

        return await self._database.write(work)

    async def update(self, account: Account) -> None:
        await self._run(
            accounts.update().where(*_is(account.person.id, account.provider_key)).values(_changing(account))
        )

    async def delete(self, person_id: str, provider_key: str) -> None:
        await self._run(accounts.delete().where(*_is(person_id, provider_key)), _end_sign_ins(person_id, provider_key))

    async def put_sign_in(self, row: SignInRow) -> None:
        await self._run(
            account_sign_ins.delete().where(account_sign_ins.c.expires < time.time() - KEPT_SECONDS),
            _end_sign_ins(row.person.id, row.provider_key),
            account_sign_ins.insert().values(asdict(row) | {"person": row.person.id, "name": row.person.name}),
        )

    async def find_sign_ins(self, *, id: str = "", person_id: str = "", by_device: bool = False) -> list[SignInRow]:
        given = {"id": id, "person": person_id, "by_device": by_device}
        query = select(account_sign_ins).filter_by(**{name: value for name, value in given.items() if value})
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [
            SignInRow(row.id, Person(row.person, row.name), row.provider_key, row.expires, row.by_device, row.sealed)
            for row in rows
        ]

    async def end_sign_in(self, id: str) -> bool:
        return await self._run(account_sign_ins.delete().where(account_sign_ins.c.id == id)) == 1

    async def client(self, id: str) -> bytes | None:
        query = select(account_clients.c.sealed).where(account_clients.c.id == id)
        sealed: bytes | None = await self._database.read(lambda connection: connection.scalar(query))
        return sealed

    async def set_client(self, id: str, sealed: bytes | None) -> None:
        def work(connection: Connection) -> None:
            connection.execute(account_clients.delete().where(account_clients.c.id == id))
            if sealed:
                insert_new(connection, account_clients, {"id": id, "sealed": sealed})

        await self._database.write(work)

    async def _accounts(self, *conditions: ColumnElement[bool]) -> list[Account]:
        query = select(accounts).where(*conditions).order_by(accounts.c.connected)
        return await self._database.read(lambda connection: [_account(row) for row in connection.execute(query)])

    async def _run(self, *statements: Executable) -> int:
        """In one transaction. Returns the number of rows that the last statement changed."""
        return await self._database.write(lambda connection: [connection.execute(s).rowcount for s in statements][-1])


def _account(row: Row[*tuple[Any, ...]]) -> Account:
    person, identity = Person(row.person, row.name), Identity(**json.loads(row.identity))
    return Account(
        person, row.platform, row.provider, row.provider_key, identity, row.state, row.wanted_scope, row.sealed
    )


def _changing(account: Account) -> dict[str, object]:
    return {"state": account.state, "wanted_scope": account.wanted_scope, "sealed": account.sealed}


def _is(person_id: str, provider_key: str) -> tuple[ColumnElement[bool], ...]:
    return accounts.c.person == person_id, accounts.c.provider_key == provider_key


def _end_sign_ins(person_id: str, provider_key: str) -> Executable:
    return account_sign_ins.delete().filter_by(person=person_id, provider_key=provider_key)


def _digest(identity_id: str) -> str:
    return sha256(identity_id.encode(errors="replace")).hexdigest()
