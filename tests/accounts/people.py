"""What a person does to connect an account, and a look at the accounts from outside the bot."""

import json
import re
from contextlib import asynccontextmanager

from threadhand.accounts.accounts import Accounts
from threadhand.accounts.provider import mcp_provider
from threadhand.app import store_of
from threadhand.settings.loading import load_settings
from threadhand_tools.mcp.config import read_config


def add_server(home, notes, **more):
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": notes.entry(**more)}}))


def link_in(shown):
    return re.search(r'http://127\.0\.0\.1:\d+/auth\?[^"\s>]*', json.dumps(shown.raw))[0]


async def answer_to(team, person, act):
    """The private answer to a click or a form. Slack sends one that is slow after its acknowledgement."""
    before = len(team.chat.whispers(person))
    reaction = await act
    return reaction.message or (await team.until(lambda: team.chat.whispers(person)[before:]))[0]


async def offer(team, person, name="notes"):
    return await team.whispered(team.channel, f"!connect {name}", by=person, mention=True)


async def begin(team, person, offered=None):
    """Presses Sign in, and returns the message with the link."""
    offered = offered or await offer(team, person)
    return await answer_to(team, person, team.chat.click(person, offered, "Sign in"))


async def paste(team, person, begun, address):
    form = (await team.chat.click(person, begun, "Paste the address")).form
    return (await answer_to(team, person, team.chat.submit(person, form, {"Address": address}))).text


async def connect(team, oidc, person, login, offered=None):
    """`offered` is the message with Sign in, if the person has one already."""
    begun = await begin(team, person, offered)
    assert f"as {login}@" in await paste(team, person, begun, await oidc.consent(link_in(begun), login))


@asynccontextmanager
async def opened_accounts(hidden=None):
    """As another process on the same home has them. `hidden` collects what is masked."""
    settings, hidden = load_settings(), set() if hidden is None else hidden
    store = await store_of(settings)

    def providers():
        return map(mcp_provider, read_config(settings.home, {}).entries.values())

    try:
        yield Accounts(
            store.accounts, lambda: settings, providers, lambda owner, values: hidden.update(values), store.ledger.add
        )
    finally:
        await store.close()


async def token_of(person):
    async with opened_accounts() as accounts:
        return await accounts.token(person, accounts.providers()["notes"])


async def logins_of(person):
    async with opened_accounts() as accounts:
        return [account.identity.login for account in await accounts.of(person)]
