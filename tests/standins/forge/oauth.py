"""How people sign in to the stand-ins for GitHub and GitLab, by the rules that each forge documents."""

import base64
import secrets
import time
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import urlencode

from aiohttp import web
from yarl import URL

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


@dataclass
class Grant:
    scope: str
    user: str = ""
    """Empty while a device code waits for somebody to enter it."""
    redirect: str = ""
    challenge: str = ""
    user_code: str = ""
    polled_at: float = 0
    access_token: str = ""


class Denied(Exception):
    """With the error's name in RFC 6749 or RFC 8628."""


def _basic(header):
    return base64.b64decode(header.removeprefix("Basic ")).decode().split(":")


class OAuthApp:
    """One registered application. A refresh ends both old tokens, on either forge."""

    routes: dict
    token_seconds: int
    write_scope: str

    def __init__(self, forge, redirect, *, has_secret):
        self.forge, self.redirect = forge, redirect
        self.id, self.secret = f"client-{secrets.token_hex(8)}", secrets.token_hex(20) if has_secret else ""
        self.interval = 1
        self.refreshes = 0
        self._codes, self._devices, self._refresh_tokens = {}, {}, {}

    def consent(self, user, link):
        """The address at which the person's browser ends."""
        query = URL(link).query
        assert link.startswith(f"{self.forge.site}{self.authorize_path}?") and query["client_id"] == self.id
        assert query["redirect_uri"] == self.redirect and query["code_challenge_method"] == "S256"
        code = secrets.token_hex(10)
        self._codes[code] = Grant(query.get("scope", ""), user, query["redirect_uri"], query["code_challenge"])
        return str(URL(self.redirect).with_query(code=code, state=query["state"]))

    def enter_code(self, user, text):
        """The person types the code that the text shows."""
        (grant,) = (each for each in self._devices.values() if each.user_code in text)
        grant.user = user

    def expire_tokens(self):
        for grant in self._refresh_tokens.values():
            self.forge.tokens.pop(grant.access_token, None)

    def withdraw(self, user):
        for token, grant in list(self._refresh_tokens.items()):
            if grant.user == user:
                self._end(token)

    async def handle(self, request):
        """None if the request is for something else."""
        if not (name := self.routes.get(f"{request.method} {request.path.replace(self.id, 'ID')}")):
            return None
        form = dict(await request.post())
        try:
            return await getattr(self, name)(request, form)
        except Denied as error:
            return self.refusal(request, str(error), form)

    def _client(self, request, form, *, needs_secret):
        if header := request.headers.get("Authorization"):
            if "client_secret" in form:
                raise Denied("invalid_request")
            form = dict(zip(("client_id", "client_secret"), _basic(header), strict=True))
        secret = form.get("client_secret", "")
        if form.get("client_id") != self.id or ((needs_secret or secret) and not (secret and secret == self.secret)):
            raise Denied("invalid_client")

    async def _device(self, request, form):
        self._client(request, form, needs_secret=False)
        code, grant = secrets.token_hex(20), Grant(form.get("scope", ""), user_code=secrets.token_hex(4).upper())
        self._devices[code] = grant
        page = {"user_code": grant.user_code, "verification_uri": f"{self.forge.site}/login/device"}
        return self.reply(request, {"device_code": code, **page, "expires_in": 900, "interval": self.interval})

    async def _token(self, request, form):
        kind = form.get("grant_type", "authorization_code")
        if kind == DEVICE_GRANT:
            self._client(request, form, needs_secret=False)
            grant = self._polled(form["device_code"])
        elif kind == "refresh_token":
            grant = self._refresh_tokens.get(form["refresh_token"])
            self._client(request, form, needs_secret=bool(grant and not grant.user_code and self.checks_secret))
            if not grant:
                raise Denied("invalid_grant")
            self._end(form["refresh_token"])
            self.refreshes += 1
        else:
            self._client(request, form, needs_secret=self.checks_secret)
            grant = self._codes.pop(form["code"], None)
            digest = base64.urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            if not grant or (digest, form["redirect_uri"]) != (grant.challenge, grant.redirect):
                raise Denied("invalid_grant")
        grant.access_token = self.forge.new_token(grant.user, may_write=self.write_scope in grant.scope.split())
        refresh_token = secrets.token_hex(20)
        self._refresh_tokens[refresh_token] = grant
        tokens = {"access_token": grant.access_token, "refresh_token": refresh_token}
        return self.reply(request, tokens | {"token_type": "bearer", "expires_in": self.token_seconds})

    def _polled(self, code):
        if not (grant := self._devices.get(code)):
            raise Denied("expired_token")
        before, grant.polled_at = grant.polled_at, time.monotonic()
        if grant.polled_at - before < self.interval / 2:
            raise Denied("slow_down")
        if not grant.user:
            raise Denied("authorization_pending")
        return self._devices.pop(code)

    def _end(self, refresh_token):
        self.forge.tokens.pop(self._refresh_tokens.pop(refresh_token).access_token, None)

    def _revoke(self, token):
        found = [each for each, grant in self._refresh_tokens.items() if token in (each, grant.access_token)]
        for each in found:
            self._end(each)
        return bool(found)


class GitHubApp(OAuthApp):
    """A code needs the secret, and a device code does not. An error has the status 200."""

    authorize_path = "/login/oauth/authorize"
    routes = {  # noqa: RUF012
        "POST /login/device/code": "_device",
        "POST /login/oauth/access_token": "_token",
        "DELETE /api/v3/applications/ID/token": "_delete_token",
    }
    token_seconds, write_scope, checks_secret = 28_800, "repo", True
    has_device_flow = True

    def reply(self, request, fields):
        if "application/json" in request.headers.get("Accept", ""):
            return web.json_response(fields)
        return web.Response(text=urlencode(fields), content_type="application/x-www-form-urlencoded")

    def refusal(self, request, error, form):
        bad_grant = "bad_refresh_token" if "refresh_token" in form else "bad_verification_code"
        names = {"invalid_grant": bad_grant, "invalid_client": "incorrect_client_credentials"}
        return self.reply(request, {"error": names.get(error, error)})

    async def _device(self, request, form):
        if not self.has_device_flow:
            raise Denied("device_flow_disabled")
        return await super()._device(request, form)

    async def _delete_token(self, request, form):
        is_app = self.secret and _basic(request.headers.get("Authorization", "")) == [self.id, self.secret]
        is_revoked = is_app and self._revoke((await request.json())["access_token"])
        return web.Response(status=204 if is_revoked else 404)


class GitLabApp(OAuthApp):
    """Only a confidential application has to show its secret."""

    authorize_path = "/oauth/authorize"
    routes = {"POST /oauth/token": "_token", "POST /oauth/revoke": "_revocation"}  # noqa: RUF012
    token_seconds, write_scope = 7_200, "api"

    @property
    def checks_secret(self):
        return bool(self.secret)

    def reply(self, request, fields):
        return web.json_response(fields)

    def refusal(self, request, error, form):
        return web.json_response({"error": error}, status=401 if error == "invalid_client" else 400)

    async def _revocation(self, request, form):
        self._client(request, form, needs_secret=self.checks_secret)
        self._revoke(form["token"])
        return web.json_response({})
