"""Connects an account. A sign-in is a stored row, which works once, and only for the person who began it."""

import asyncio
import re
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from urllib.parse import parse_qsl

from threadhand.accounts.accounts import UNKNOWN_CLIENT, Accounts, joined
from threadhand.accounts.discovery import Discovered, discover, knock, register
from threadhand.accounts.http import Http
from threadhand.accounts.oauth import TOKEN, Client, Denied, Tokens
from threadhand.accounts.provider import Identity, Provider
from threadhand.accounts.rows import Account, SignInRow
from threadhand.errors import Problem, Refusal
from threadhand.session.events import Person
from threadhand_tools.text.secrets import is_distinctive, mask
from threadhand_tools.tool import ToolError

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
LINK_SECONDS = 600
MAX_DEVICE_SECONDS = 900
POLL_SECONDS = 5
"""From RFC 8628: the pause between two polls, and what `slow_down` adds to it."""
RETRY_SECONDS = 60
MAX_LOGIN = 100
ENDED = "This sign-in has been used, replaced or has expired. Use connect to begin again."
_STATE = re.compile(r"[?&;]state=th-[0-9a-f]{40}")
_OUTCOME = re.compile(r"[?&;](code|error)=")


@dataclass(frozen=True, kw_only=True, repr=False)
class _Pending:
    platform: str
    found: Discovered
    form: dict[str, str]
    """What the token endpoint is to be sent, but for a redirect's code."""
    interval: int = 0


@dataclass(frozen=True)
class Begun:
    row: SignInRow
    link: str
    user_code: str = ""
    """To be typed at the link. Without one, the sign-in ends at the redirect address."""


def last_address_in(text: str) -> str:
    """The address at which a browser ended one of the bot's sign-ins, if the text holds one."""
    words = text.split() if _STATE.search(text) else ()
    return next((word for word in words if _STATE.search(word) and _OUTCOME.search(word)), "")


def answer_in(text: str) -> dict[str, str]:
    """Empty if there is none. Chat puts brackets round an address, and people quotes or a full stop."""
    query = last_address_in(text).partition("?")[2].replace("&amp;", "&")
    return dict(parse_qsl(re.split(r"[#|<>\"'`)“”]", query)[0].rstrip(".,")))


class SignIns:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._rows = accounts, accounts.rows

    async def begin(self, person: Person, platform: str, provider: Provider, redirect: str) -> Begun:
        http, found = self._http(provider), await self._find(person, provider, redirect)
        client, state = found.client, f"th-{secrets.token_hex(20)}"
        asked = {"scope": found.scope, "resource": client.resource}
        if client.endpoints.authorize:
            verifier, seconds, user_code, interval = secrets.token_urlsafe(48), LINK_SECONDS, "", 0
            asked |= {
                "response_type": "code",
                "client_id": client.id,
                "redirect_uri": redirect,
                "state": state,
                "code_challenge": urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("="),
                "code_challenge_method": "S256",
                # OpenID Connect drops that scope otherwise.
                "prompt": "consent" if "offline_access" in found.scope.split() else "",
            }
            link = http.parse(client.endpoints.authorize).update_query({k: v for k, v in asked.items() if v})
            form = {"grant_type": "authorization_code", "redirect_uri": redirect, "code_verifier": verifier}
        elif not _listed_login(provider, person):
            raise Refusal(
                f"{provider.name} signs in by a code here, and I could not tell whether it was you who entered it. "
                "Use Enter a key, or have the operator list your login in forge_accounts."
            )
        else:
            try:
                answer = await client.post(http.settings, client.endpoints.device, asked)
            except Denied as refusal:
                raise await self._explained(refusal, client) from None
            # Not the link that holds the code: typing a code is a moment to notice that it is somebody else's.
            link, user_code = http.parse(answer.text("verification_uri")), answer.text("user_code")[:40]
            seconds = min(answer.number("expires_in") or LINK_SECONDS, MAX_DEVICE_SECONDS)
            interval = answer.number("interval") or POLL_SECONDS
            form = {"grant_type": DEVICE_GRANT, "device_code": answer.text("device_code")}
        row = SignInRow(_id_of(state), person, provider.key, time.time() + seconds, bool(interval), b"")
        pending = _Pending(platform=platform, found=found, form=form, interval=interval)
        row = replace(row, sealed=await self._accounts.vault.seal(pending, _owner(row)))
        await self._rows.put_sign_in(row)
        return Begun(row, str(link), user_code)

    async def awaiting(self, answer: Mapping[str, str]) -> SignInRow:
        """The sign-in that a redirect's query belongs to."""
        rows = await self._rows.find_sign_ins(id=_id_of(answer.get("state", "")))
        if not rows or rows[0].expires < time.time():
            raise Refusal(ENDED)
        return rows[0]

    async def finish(self, person: Person, answer: Mapping[str, str]) -> Account:
        """`person` has brought the redirect's query. Whoever that is, the sign-in is over."""
        return await self._accounts.to_the_end(self._finish(person, answer))

    async def _finish(self, person: Person, answer: Mapping[str, str]) -> Account:
        row = await self.awaiting(answer)
        if not await self._rows.end_sign_in(row.id):
            raise Refusal(ENDED)
        if row.person.id != person.id:
            raise Refusal(
                "Somebody else began this sign-in, and would have got the use of your account. It is cancelled, and "
                "nothing was connected. For a link of your own, use connect."
            )
        provider, pending = await self._open(row)
        found = pending.found
        if not answer.get("code"):
            raise await self._explained(Denied(answer.get("error", "no_code")), found.client)
        # RFC 9207: a code from another provider must not be sent to this one.
        issuer = answer.get("iss", "" if found.promises_issuer else found.issuer)
        if found.issuer and issuer.rstrip("/") != found.issuer.rstrip("/"):
            raise Refusal(f"That address is cut short, or does not come from {provider.name}. Use connect again.")
        form = pending.form | {"code": answer["code"]}
        try:
            tokens = await found.client.grant(self._accounts.settings(), form, found.scope)
        except Denied as refusal:
            raise await self._explained(refusal, found.client) from None
        self._accounts.hide(f"codes of {person.id}", [answer["code"]])
        return await self._save(row.person, pending.platform, provider, tokens)

    async def poll(self, row: SignInRow) -> Account | None:
        """Waits for the person to enter a device code. None if the sign-in was replaced or cancelled."""
        try:
            provider, pending = await self._open(row)
            tokens = await self._device_tokens(row, pending)
        except Problem:
            if await self._rows.end_sign_in(row.id):
                raise
            return None
        if not (tokens and await self._rows.end_sign_in(row.id)):
            return None
        return await self._accounts.to_the_end(self._save(row.person, pending.platform, provider, tokens))

    async def _device_tokens(self, row: SignInRow, pending: _Pending) -> Tokens | None:
        interval, client = pending.interval, pending.found.client
        while time.time() < row.expires:
            await asyncio.sleep(min(interval, MAX_DEVICE_SECONDS))
            try:
                if not await self._rows.find_sign_ins(id=row.id):
                    return None
                return await client.grant(self._accounts.settings(), pending.form, pending.found.scope)
            except Denied as refusal:
                if refusal.error not in ("authorization_pending", "slow_down"):
                    raise await self._explained(refusal, client) from None
                interval += POLL_SECONDS if refusal.error == "slow_down" else 0
            except Problem:
                interval += POLL_SECONDS
        raise Refusal(ENDED)

    async def use_key(self, person: Person, platform: str, provider: Provider, typed: str) -> Account:
        key = re.sub(r"(?i)^bearer\s+", "", typed.strip().strip("\"'`“”"))
        if not (TOKEN.fullmatch(key) and is_distinctive(key)):
            raise Refusal("That does not look like a key. Paste the whole key, and nothing else.")
        if not provider.identify:
            status = (await knock(self._http(provider), provider, key)).status
            if status in (401, 403):
                raise Refusal(f"{provider.name} does not accept that key. Check that it is whole and has not expired.")
            if status >= 300:
                raise Problem(f"{provider.name} answered HTTP {status}, so the key was not kept. Try again later.")
        return await self._save(person, platform, provider, Tokens(access=key))

    async def _save(self, person: Person, platform: str, provider: Provider, tokens: Tokens) -> Account:
        if tokens.client:
            self._accounts.hide(f"sign-in of {person.id}", tokens.secrets)
        try:
            identity = await provider.identify(tokens.access) if provider.identify else _claimed(tokens)
        except (Problem, ToolError) as problem:
            raise Refusal(mask(str(problem), tokens.secrets)) from None
        by_device, listed = tokens.client and not tokens.client.endpoints.authorize, _listed_login(provider, person)
        if by_device and not (listed and listed == identity.login.lower()):
            raise Refusal(
                f"The code was entered as {identity.login}, which the bot's settings do not list as your "
                f"{provider.name} account. Nothing was connected."
            )
        return await self._accounts.save(person, platform, provider, tokens, identity)

    async def _open(self, row: SignInRow) -> tuple[Provider, _Pending]:
        provider = self._accounts.provider_with(row.provider_key)
        if not (provider and (pending := await self._accounts.vault.open(_Pending, row.sealed, _owner(row)))):
            raise Refusal(ENDED)
        return provider, pending

    async def _find(self, person: Person, provider: Provider, redirect: str) -> Discovered:
        http = self._http(provider)
        if provider.endpoints:
            # Its scopes are never widened: Gitea refuses a second sign-in with other scopes.
            id, secret = provider.client_id, provider.client_secret
            client = Client(endpoints=provider.endpoints, configured=http.configured, id=id, secret=secret)
            return Discovered(client, joined(*provider.scopes))
        found, account = await discover(http, provider), await self._accounts.account(person.id, provider)
        found = replace(found, scope=joined(found.scope, *provider.scopes, account.wanted_scope if account else ""))
        if found.client.id:
            return found
        id, vault = (
            _id_of(repr((provider.key, found.issuer, found.client, redirect, found.scope))),
            self._accounts.vault,
        )
        sealed = None if await self._has_failed(person, provider) else await self._rows.client(id)
        if not (sealed and (known := await vault.open(Client, sealed, f"client {id}"))):
            known = replace(await register(http, found, redirect), registration=id)
            await self._rows.set_client(id, await vault.seal(known, f"client {id}"))
        return replace(found, client=known)

    async def _has_failed(self, person: Person, provider: Provider) -> bool:
        """A provider that has forgotten the bot's client says so only in the browser, and the person tries again."""
        begun_before = time.time() - RETRY_SECONDS + LINK_SECONDS
        rows = await self._rows.find_sign_ins(person_id=person.id)
        return any(row.provider_key == provider.key and row.expires < begun_before for row in rows)

    async def _explained(self, refusal: Denied, client: Client) -> Refusal:
        if refusal.error in UNKNOWN_CLIENT:
            await self._rows.set_client(client.registration, None)
        if refusal.error == "access_denied":
            return Refusal("Access was not granted, so nothing was connected. Use connect to begin again.")
        if refusal.error in ("expired_token", "invalid_grant", "bad_verification_code"):
            return Refusal(ENDED)
        return Refusal(f"{refusal} Use connect to begin again. If that fails too, tell the bot's operator.")

    def _http(self, provider: Provider) -> Http:
        given = provider.endpoints
        more = (given.token, given.authorize, given.device, given.revoke) if given else ()
        return Http(self._accounts.settings(), (provider.url, *filter(None, more)))


def _listed_login(provider: Provider, person: Person) -> str:
    return provider.logins.get(person.id, "").lstrip("@").lower()


def _claimed(tokens: Tokens) -> Identity:
    """The tokens came straight from the token endpoint, so no signature is checked (OpenID Connect, 3.1.3.7)."""
    import jwt

    for token in (tokens.id_token, tokens.access):
        with suppress(jwt.InvalidTokenError, KeyError):
            claims = jwt.decode(token, options={"verify_signature": False})
            login = claims.get("email") or claims.get("preferred_username") or claims["sub"]
            return Identity(f"{claims.get('iss')} {claims['sub']}", " ".join(str(login).split())[:MAX_LOGIN])
    return Identity()


def _id_of(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def _owner(row: SignInRow) -> str:
    return f"sign-in {row.id} {row.provider_key} {row.person.id}"
