"""What the stories of personal servers share."""

import pytest

from tests.accounts.people import answer_to, connect, opened_accounts
from tests.standins.model import Reply, call
from tests.stories.unattended import read
from threadhand.accounts.oauth import Tokens
from threadhand.accounts.provider import Identity
from threadhand.session.events import Person

both = pytest.mark.parametrize("platform", ["slack", "discord"])
READ = Reply(calls=[call("wiki__my_page")])
WRITE = Reply(calls=[call("wiki__write_page", text="hello")])
LOAD = Reply(calls=[call("wiki__load_tools")])


async def give_keys(team, wiki, **people):
    """Connects people, by their logins, without a sign-in."""
    async with opened_accounts() as accounts:
        provider = accounts.providers()["wiki"]
        for login, person in people.items():
            wiki.keys[key := f"wk_{login}_5f1c09d2e7b84a36"] = login
            await accounts.save(
                Person(person, login), team.chat.name, provider, Tokens(access=key), Identity(login, login)
            )


async def connect_card(team, place, text=""):
    return await team.sees(place, text, button="Connect")


async def connect_at(team, oidc, card, person, login):
    await connect(team, oidc, person, login, await answer_to(team, person, team.chat.click(person, card, "Connect")))


async def audited_calls(team):
    async def query(store):
        return [placed.line async for placed in store.ledger.lines(kinds=["call"])]

    return await read(team, query)
