"""Where a forge's token comes from: a variable, or a GitHub App."""

import asyncio
import re
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from threadhand.features.pull_requests.forge import ForgeError
from threadhand.features.pull_requests.forges.api import ForgeApi, checking_replies

RENEW_SECONDS = 900
"""An App's token is replaced this long before it expires, so that it outlasts a slow clone."""


class FixedToken:
    def __init__(self, variable: str, value: str) -> None:
        self._variable = variable
        self._value = value.strip()
        self.if_refused = f"{variable} is wrong or has expired. The operator must replace it in .env, then `reload`."

    async def token(self) -> str:
        if not self._value:
            raise ForgeError(f"{self._variable} is not set. The operator must put it in .env, then `reload`.")
        if not re.fullmatch("[!-~]+", self._value):
            raise ForgeError(f"{self._variable} holds a space or another character that no token has. Copy it again.")
        return self._value

    def discard(self) -> bool:
        return False


class AppSignature:
    """Signs in as a GitHub App itself, which is only good for getting an installation's token."""

    if_refused = "GitHub refused the App's sign-in. Check `github_app_id`, the key file and this machine's clock."

    def __init__(self, app_id: str, key_file: Path | None) -> None:
        self._app_id = app_id
        self._key_file = key_file

    async def token(self) -> str:
        return await asyncio.to_thread(self._sign)

    def discard(self) -> bool:
        return False

    def _sign(self) -> str:
        import jwt

        if not self._app_id or not self._key_file:
            raise ForgeError("A GitHub App needs both `github_app_id` and `github_app_key_file`. Set the other too.")
        # GitHub allows 10 minutes. The margins are for a clock that differs from GitHub's.
        now = int(time.time())
        claims = {"iss": self._app_id, "iat": now - 60, "exp": now + 480}
        try:
            return jwt.encode(claims, self._key_file.read_bytes(), algorithm="RS256")
        except OSError as error:
            raise ForgeError(f"Cannot read {self._key_file}: {error.strerror}. Check `github_app_key_file`.") from None
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            cure = "Use the .pem file that the App's settings page generates."
            raise ForgeError(f"{self._key_file} holds no RSA private key. {cure}") from None


@checking_replies
class InstallationToken:
    """A GitHub App's token for one repository. Each lasts an hour."""

    if_refused = "GitHub refused the App's token. Check that the App is still installed on the repository."

    def __init__(self, as_app: ForgeApi, add_secret: Callable[[str], None]) -> None:
        self._as_app = as_app
        self._add_secret = add_secret
        self._lock = asyncio.Lock()
        self._token = ""
        self._expires_at = 0.0
        self.app_name = ""
        """Known once there is a token."""

    async def token(self) -> str:
        async with self._lock:
            if time.time() > self._expires_at - RENEW_SECONDS:
                await self._renew()
            return self._token

    def discard(self) -> bool:
        self._expires_at = 0
        return True

    async def _renew(self) -> None:
        path = self._as_app.project.path
        installation = await self._as_app.get_if_exists(f"/repos/{path}/installation")
        if installation is None:
            raise ForgeError(f"The GitHub App is not installed on {path}. Install it there.")
        only_this = {"repositories": [path.rpartition("/")[2]]}
        made = await self._as_app.send("POST", f"/app/installations/{installation['id']}/access_tokens", only_this)
        self.app_name = installation["app_slug"]
        self._add_secret(made["token"])
        self._token = made["token"]
        self._expires_at = datetime.fromisoformat(made["expires_at"]).timestamp()
