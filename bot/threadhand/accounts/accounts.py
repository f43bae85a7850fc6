"""Each person's connected accounts, and their fresh tokens. No token and no connection is kept in memory for use."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from hashlib import sha256
from typing import Literal, TypeVar

from threadhand.accounts.oauth import Denied, Tokens
from threadhand.accounts.provider import Identity, Provider, typed_name
from threadhand.accounts.rows import Account, AccountRows
from threadhand.accounts.vault import LOCKS, Vault
from threadhand.errors import Problem, Refusal
from threadhand.session.events import Person
from threadhand.session.journal import TEAM
from threadhand.session.ledger import administration_line
from threadhand.session.log import LedgerLine
from threadhand.settings.schema import Settings
from threadhand_tools.locks import locked_within
from threadhand_tools.mcp.tokens import MAX_LOCK_SECONDS, STUCK
from threadhand_tools.tool import ToolError

log = logging.getLogger(__name__)

T = TypeVar("T")
Reason = Literal["none", "expired", "narrow"]

MAX_SCOPE = 500
_REASONS = {"none": "is not connected", "expired": "has expired or was revoked", "narrow": "needs more access"}
UNKNOWN_CLIENT = ("invalid_client", "incorrect_client_credentials")


class MustConnect(Problem):
    def __init__(self, provider: Provider, reason: Reason) -> None:
        name = typed_name(provider.name)
        super().__init__(f"Your {provider.name} account {_REASONS[reason]}. Use the command: connect {name}")
        self.provider, self.reason = provider, reason


class Accounts:
    def __init__(
        self,
        rows: AccountRows,
        settings: Callable[[], Settings],
        providers: Callable[[], Iterable[Provider]],
        hide: Callable[[str, Iterable[str]], None],
        add_to_ledger: Callable[[str, LedgerLine], Awaitable[None]],
    ) -> None:
        """`hide` masks the newest secrets of what it names."""
        self.rows, self.settings, self._providers, self.hide = rows, settings, providers, hide
        self._add_to_ledger = add_to_ledger
        self.watchers: list[Callable[[Account], Awaitable[None]]] = []
        """Told of each account that is connected or disconnected, in the process where that happens. Perhaps twice."""
        self._under_way: set[asyncio.Task[object]] = set()

    @property
    def vault(self) -> Vault:
        return Vault(self.settings().home, lambda key: self.hide("key", [key]))

    def providers(self) -> dict[str, Provider]:
        return {provider.name: provider for provider in self._providers()}

    def provider_with(self, key: str) -> Provider | None:
        return next((provider for provider in self._providers() if provider.key == key), None)

    async def of(self, person_id: str) -> list[Account]:
        """Also those at providers that the settings no longer have."""
        return [await self._as_it_stands(account) for account in await self.rows.of(person_id)]

    async def account(self, person_id: str, provider: Provider) -> Account | None:
        account = await self._stored(person_id, provider.key)
        return account and await self._as_it_stands(account)

    async def owner_of(self, provider: Provider, identity_id: str) -> Account | None:
        account = await self.rows.owner_of(provider.key, identity_id)
        return account and await self._as_it_stands(account)

    async def token(self, person_id: str, provider: Provider, *, refused: str = "") -> str:
        """Raises `MustConnect`, or a plain `Problem` if the provider is down. `refused` is a token that got a 401."""
        _, tokens = await self._usable(person_id, provider)
        if tokens.is_due or tokens.access == refused:
            return await self.to_the_end(self._refresh(person_id, provider, tokens.access))
        return tokens.access

    async def expire(self, person_id: str, provider: Provider, token: str) -> None:
        """For a token that was refused although it is fresh. If it has been replaced since, nothing changes."""
        async with self._lock(person_id, provider.key):
            account = await self._stored(person_id, provider.key)
            if account and (tokens := await self.tokens_of(account)) and tokens.access == token:
                await self.rows.update(replace(account, state="expired"))

    async def widen(self, person_id: str, provider: Provider, scope: str) -> None:
        """For a 403 with `insufficient_scope`. The next sign-in asks for the old scopes and these."""
        async with self._lock(person_id, provider.key):
            if account := await self._stored(person_id, provider.key):
                tokens = await self.tokens_of(account)
                wanted = joined(account.wanted_scope, tokens.scope if tokens else "", scope)
                state = "narrow" if account.state == "connected" else account.state
                await self.rows.update(replace(account, state=state, wanted_scope=wanted))

    async def save(
        self, person: Person, platform: str, provider: Provider, tokens: Tokens, identity: Identity
    ) -> Account:
        """Replaces the person's account at this provider, and tells the watchers."""
        async with self._lock(person.id, provider.key):
            before = await self._stored(person.id, provider.key)
            sealed, wanted = await self._seal(person.id, provider.key, tokens), before.wanted_scope if before else ""
            account = Account(person, platform, provider.name, provider.key, identity, "connected", wanted, sealed)
            if not await self.rows.put(account):
                raise Refusal(
                    f"Somebody else has connected {account.label}, and an account belongs to one person. "
                    "Nothing was changed. They can disconnect it. "
                    "If that is you on another platform, you can disconnect it there."
                )
        await self._audit("connect", account)
        # Two sign-ins to one account may share a grant, so revoking the old one could end the new one. A key has none.
        is_another = before and before.identity.id and identity.id and before.identity.id != identity.id
        if before and (is_another or not tokens.client):
            await self._revoke(before)
        await self.announce(account)
        return account

    async def announce(self, account: Account) -> None:
        for watcher in self.watchers:
            await watcher(account)

    async def disconnect(self, person_id: str, provider_key: str) -> bool:
        """Deletes the account whatever the provider says. True if the provider has revoked its tokens too."""
        if not (account := await self._delete(person_id, provider_key)):
            return False
        await self._audit("disconnect", account)
        is_revoked = await self._revoke(account)
        await self.announce(account)
        return is_revoked

    async def forget(self, person_id: str) -> None:
        """Disconnects all of a person's accounts. Nobody is told, since the calls that wait must not go on."""
        deleted = [await self._delete(person_id, each.provider_key) for each in await self.rows.of(person_id)]
        await asyncio.gather(*map(self._revoke, filter(None, deleted)))

    async def _audit(self, kind: Literal["connect", "disconnect"], account: Account) -> None:
        """The ledger outlasts `forget`, so it gets the service's name and not the person's login there."""
        await self._add_to_ledger(TEAM, administration_line(kind, account.person, account.provider, time.time()))

    async def _delete(self, person_id: str, provider_key: str) -> Account | None:
        async with self._lock(person_id, provider_key):
            account = await self._stored(person_id, provider_key)
            await self.rows.delete(person_id, provider_key)
        return account

    async def tokens_of(self, account: Account) -> Tokens | None:
        """None if they cannot be decrypted."""
        owner = _owner(account.person.id, account.provider_key)
        if not (tokens := await self.vault.open(Tokens, account.sealed, owner)):
            return None
        self.hide(owner, tokens.secrets)
        provider, client = self.provider_with(account.provider_key), tokens.client
        if provider and client and client.id == provider.client_id:  # The operator may have replaced the secret.
            return replace(tokens, client=replace(client, secret=provider.client_secret))
        return tokens

    async def hide_keys(self) -> None:
        """Masks the vault's key and people's own keys, which can turn up in a message or a file before any call.

        A sign-in's tokens have never left the bot, so it is enough to mask them as they are opened for use.
        """
        if not await self.vault.key(create=False):
            return
        for account in await self.rows.every():
            owner = _owner(account.person.id, account.provider_key)
            if (tokens := await self.vault.open(Tokens, account.sealed, owner)) and not tokens.client:
                self.hide(owner, tokens.secrets)

    async def to_the_end(self, work: Coroutine[None, None, T]) -> T:
        """A code or a refresh token works once, so Stop must not come between its use and storing what it gave."""
        task = asyncio.create_task(work)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(task)

    async def aclose(self) -> None:
        await asyncio.gather(*self._under_way, return_exceptions=True)

    async def _stored(self, person_id: str, provider_key: str) -> Account | None:
        return next((each for each in await self.rows.of(person_id) if each.provider_key == provider_key), None)

    async def _as_it_stands(self, account: Account) -> Account:
        """The row is left alone, so the account works again if the key comes back."""
        return account if await self.tokens_of(account) else replace(account, state="expired")

    async def _usable(self, person_id: str, provider: Provider) -> tuple[Account, Tokens]:
        if not (account := await self._stored(person_id, provider.key)):
            raise MustConnect(provider, "none")
        # A token that is too narrow for one call still serves the others.
        if account.state == "expired" or not (tokens := await self.tokens_of(account)):
            raise MustConnect(provider, "expired")
        return account, tokens

    async def _refresh(self, person_id: str, provider: Provider, stale: str) -> str:
        async with self._lock(person_id, provider.key):
            account, tokens = await self._usable(person_id, provider)
            if tokens.access != stale:
                return tokens.access
            if not (fresh := await self._exchange(provider, tokens)):
                await self.rows.update(replace(account, state="expired"))
                raise MustConnect(provider, "expired")
            await self.rows.update(replace(account, sealed=await self._seal(person_id, provider.key, fresh)))
            return fresh.access

    async def _exchange(self, provider: Provider, tokens: Tokens) -> Tokens | None:
        """None if only a new sign-in can help."""
        if not (tokens.refresh and tokens.client):
            return None
        try:
            return await tokens.refreshed(self.settings())
        except Denied as refusal:
            if refusal.error in UNKNOWN_CLIENT and tokens.client.id == provider.client_id:
                raise Problem(
                    f"{provider.name} refuses the bot's client id or secret. Its operator must correct them."
                ) from None
            if refusal.error in UNKNOWN_CLIENT:
                await self.rows.set_client(tokens.client.registration, None)
            return None

    async def _seal(self, person_id: str, provider_key: str, tokens: Tokens) -> bytes:
        owner = _owner(person_id, provider_key)
        self.hide(owner, tokens.secrets)
        return await self.vault.seal(replace(tokens, id_token=""), owner)

    async def _revoke(self, account: Account) -> bool:
        provider = self.provider_with(account.provider_key)
        try:
            # Only its owner can revoke a personal key, which they may use elsewhere too.
            if not (tokens := await self.tokens_of(account)) or not tokens.client:
                return False
            if not (provider and provider.revoke):
                return await tokens.revoke(self.settings())
            # Such a provider is given the access token, and knows an expired one no longer.
            live = await self._exchange(provider, tokens) if tokens.is_due else None
            await provider.revoke((live or tokens).access)
        except (Problem, ToolError) as problem:
            log.warning("%s did not revoke the tokens of %s: %s", account.provider, account.person.id, problem)
            return False
        return True

    def _lock(self, person_id: str, provider_key: str) -> AbstractAsyncContextManager[None]:
        """Holds across a cluster, which shares the home. Using a refresh token twice can end the whole sign-in."""
        file = self.settings().home / LOCKS / sha256(_owner(person_id, provider_key).encode()).hexdigest()[:32]
        return locked_within(file, MAX_LOCK_SECONDS, Problem(STUCK))


def joined(*scopes: str) -> str:
    """Each scope once. A provider chooses them, and they must fit into a link."""
    text = " ".join(dict.fromkeys(" ".join(scopes).split()))
    return text if len(text) <= MAX_SCOPE else text[: MAX_SCOPE + 1].rpartition(" ")[0]


def _owner(person_id: str, provider_key: str) -> str:
    return f"account {provider_key} {person_id}"
