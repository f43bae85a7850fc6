import asyncio
import time
from dataclasses import replace

from threadhand.accounts.provider import Identity
from threadhand.accounts.rows import Account, SignInRow
from threadhand.session.events import Person

DANA, SAM = Person("U1", "Dana 🌊"), Person("U2", "Sam")
DANAS = Account(DANA, "slack", "notes", "k", Identity("7", "dana", {"name": "Dána"}), "connected", "", b"\0\xff")


async def test_an_identity_has_one_owner_and_a_deleted_account_stays_deleted(store):
    rows, sams = store.accounts, replace(DANAS, person=SAM, identity=Identity("8"))
    assert [await rows.put(each) for each in (DANAS, DANAS, sams, replace(DANAS, person=SAM))] == [True] * 3 + [False]
    assert (await rows.of(SAM.id), await rows.owner_of("k", "7")) == ([sams], DANAS)
    for person in (DANA, SAM):
        assert await rows.put(replace(DANAS, person=person, provider_key="nameless", identity=Identity()))
    assert await rows.owner_of("nameless", "") is None

    await rows.update(narrow := replace(sams, state="narrow", wanted_scope="write", sealed=b"new"))
    assert await rows.owner_of("k", "8") == narrow
    await rows.delete(SAM.id, "k")
    await rows.update(sams)
    assert await rows.owner_of("k", "8") is None
    await store.belongings.erase(DANA.id)
    assert await rows.of(DANA.id) == []


async def test_a_sign_in_replaces_the_last_and_ends_once(store):
    rows, first = store.accounts, SignInRow("a", DANA, "k", time.time(), False, b"\0")
    for row in (first, second := replace(first, id="b"), sams := replace(first, id="c", person=SAM, by_device=True)):
        await rows.put_sign_in(row)
    assert (await rows.find_sign_ins(person_id=DANA.id), await rows.find_sign_ins(by_device=True)) == ([second], [sams])
    assert sorted(await asyncio.gather(rows.end_sign_in("b"), rows.end_sign_in("b"))) == [False, True]
    for sealed in (b"one", b"two", None):
        await rows.set_client("id", sealed)
        assert await rows.client("id") == sealed
