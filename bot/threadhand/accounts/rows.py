"""What is stored of accounts and sign-ins. `store/accounts.py` does the storing."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from threadhand.accounts.provider import Identity, typed_name
from threadhand.session.events import Person

AccountState = Literal["connected", "expired", "narrow"]
_TROUBLES = {
    "connected": "",
    "expired": ", but it has expired. Connect again",
    "narrow": ", but it needs more access. Connect again",
}


@dataclass(frozen=True)
class Account:
    person: Person
    platform: str
    """The platform that knows the person."""
    provider: str
    provider_key: str
    identity: Identity
    state: AccountState
    wanted_scope: str
    """What the provider has demanded beyond the first sign-in. Each later sign-in asks for it."""
    sealed: bytes = field(repr=False)

    @property
    def label(self) -> str:
        return f"{self.provider} as {self.identity.login}" if self.identity.login else self.provider

    @property
    def announcement(self) -> str:
        if self.identity.login:
            return f"Connected {self.label}. If that is not your account, use: disconnect {typed_name(self.provider)}"
        return f"Connected {self.provider}, which does not say whose account it is."

    def standing(self, *, is_offered: bool) -> str:
        login = f" as {self.identity.login}" if self.identity.login else ""
        if not is_offered:
            return f"connected{login}, but the bot no longer uses it"
        return f"connected{login}{_TROUBLES[self.state]}"


@dataclass(frozen=True)
class SignInRow:
    """A sign-in under way. A person has at most one for each provider."""

    id: str
    """The hash of its `state`."""
    person: Person
    provider_key: str
    expires: float
    by_device: bool
    sealed: bytes = field(repr=False)


class AccountRows(Protocol):
    async def of(self, person_id: str) -> list[Account]: ...

    async def every(self) -> list[Account]: ...

    async def owner_of(self, provider_key: str, identity_id: str) -> Account | None: ...

    async def put(self, account: Account) -> bool:
        """False, and nothing changes, if its identity is another person's."""
        ...

    async def update(self, account: Account) -> None:
        """Its state, scope and tokens. An account that has been deleted stays so."""
        ...

    async def delete(self, person_id: str, provider_key: str) -> None:
        """Also the sign-in under way."""
        ...

    async def put_sign_in(self, row: SignInRow) -> None: ...

    async def find_sign_ins(self, *, id: str = "", person_id: str = "", by_device: bool = False) -> list[SignInRow]:
        """Those that match all that is given."""
        ...

    async def end_sign_in(self, id: str) -> bool:
        """Of two who try at once, one gets True."""
        ...

    async def client(self, id: str) -> bytes | None: ...

    async def set_client(self, id: str, sealed: bytes | None) -> None: ...
