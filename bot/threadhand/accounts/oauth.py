"""A provider's token and revocation endpoints."""

import re
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from threadhand.accounts.http import Answer, Http
from threadhand.accounts.provider import Endpoints
from threadhand.errors import Problem
from threadhand.settings.schema import Settings

EARLY_SECONDS = 60
"""A token is refreshed this long before it ends, so that it outlasts the call."""
TOKEN = re.compile(r"[!-~]{1,16000}")
"""What a header can carry."""
_PASSING = ("temporarily_unavailable", "server_error")


class Denied(Problem):
    """The provider understood, and said no. `error` is its word for why."""

    def __init__(self, error: str) -> None:
        self.error = re.sub(r"[^\w.-]", "", error, flags=re.ASCII)[:40]
        super().__init__(f"The provider refused ({self.error}).")


@dataclass(frozen=True, kw_only=True)
class Client:
    """The bot, as one provider knows it."""

    endpoints: Endpoints
    configured: tuple[str, ...] = field(repr=False)
    """See `Http`."""
    id: str
    secret: str = field(default="", repr=False)
    uses_basic: bool = False
    resource: str = field(default="", repr=False)
    registration: str = ""
    """The id under which the client is kept, if the bot registered it by itself."""

    async def post(self, settings: Settings, address: str, form: Mapping[str, str]) -> Answer:
        """Raises `Denied`, or a plain `Problem` if asking again may help."""
        form, headers = {**form, "client_id": self.id}, {}
        if self.secret and self.uses_basic:
            pair = f"{quote(self.id, safe='')}:{quote(self.secret, safe='')}"
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        else:
            form["client_secret"] = self.secret
        form = {name: value for name, value in form.items() if value}
        answer = await Http(settings, self.configured).ask("POST", address, headers=headers, data=form)
        # GitHub and Slack refuse with status 200.
        if (error := answer.text("error")) and error not in _PASSING and answer.status in (200, 400, 401, 403):
            raise Denied(error)
        if error or answer.status >= 300:
            raise Problem(f"The provider's sign-in service failed (HTTP {answer.status}). Try again later.")
        return answer

    async def grant(self, settings: Settings, form: Mapping[str, str], scope: str) -> "Tokens":
        """`scope` is what was asked for, which an answer need not repeat."""
        answer = await self.post(settings, self.endpoints.token, {**form, "resource": self.resource})
        if not TOKEN.fullmatch(access := answer.text("access_token")):
            raise Problem("The provider did not answer with a token in JSON. Tell its operator.")
        seconds = answer.number("expires_in")
        return Tokens(
            access=access,
            refresh=answer.text("refresh_token"),
            stale_at=seconds and time.time() + max(seconds - EARLY_SECONDS, seconds / 2),
            scope=answer.text("scope") or scope,
            id_token=answer.text("id_token"),
            client=self,
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Tokens:
    access: str
    """Or a personal key, which has nothing else."""
    refresh: str = ""
    stale_at: float = 0
    scope: str = ""
    id_token: str = ""
    client: Client | None = None

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.access, self.refresh, self.client.secret if self.client else ""

    @property
    def is_due(self) -> bool:
        return bool(self.refresh) and 0 < self.stale_at < time.time()

    async def refreshed(self, settings: Settings) -> "Tokens":
        assert self.client
        form = {"grant_type": "refresh_token", "refresh_token": self.refresh}
        fresh = await self.client.grant(settings, form, self.scope)
        return replace(fresh, refresh=fresh.refresh or self.refresh)

    async def revoke(self, settings: Settings) -> bool:
        """False if the provider has no way to."""
        if not (self.client and (address := self.client.endpoints.revoke)):
            return False
        await self.client.post(settings, address, {"token": self.refresh or self.access})
        if self.refresh:
            # RFC 7009 leaves it open whether the access token ends with the refresh token, and can be revoked at all.
            try:
                await self.client.post(settings, address, {"token": self.access, "token_type_hint": "access_token"})
            except Denied as refusal:
                if refusal.error != "unsupported_token_type":
                    raise
        return True
