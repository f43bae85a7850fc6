"""What `doctor` says of the key that encrypts the accounts."""

from tests.accounts.people import opened_accounts
from threadhand.accounts.oauth import Tokens
from threadhand.accounts.provider import Identity, Provider
from threadhand.accounts.vault import KEY_FILE
from threadhand.features.accounts.checks import check
from threadhand.session.events import Person
from threadhand.settings.loading import load_settings


async def connect(login):
    wiki = Provider(name="wiki", url="https://wiki.example")
    async with opened_accounts() as accounts:
        await accounts.save(Person(login, login), "slack", wiki, Tokens(access=f"key-of-{login}"), Identity(login))


async def test_a_lost_key_is_still_reported_after_somebody_has_connected_again():
    settings = load_settings()
    await connect("dana")
    await connect("sam")
    key = settings.home / KEY_FILE
    earlier = key.rename(settings.home / "earlier")
    assert "is missing" in str(await check(settings))

    await connect("ada")
    assert "opens 1 of 3 accounts" in str(await check(settings))
    earlier.replace(key)
    assert "opens 2 of 3 accounts" in str(await check(settings))
    await connect("ada")
    assert "encrypted with" in str(await check(settings))
