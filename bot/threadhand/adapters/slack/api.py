"""Slack's Web API, with every failure turned into one of the contract's errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from threadhand.chat.platform import Gone, PlatformError, TryLater
from threadhand_tools.http import retry_after

Json = dict[str, Any]

CALL_SECONDS = 20

_TEMPORARY = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"}
_BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
_INVITE = "I am not in that conversation. In a channel, invite me with /invite @Threadhand and ask again."
_CURES = {
    "not_in_channel": _INVITE,
    "channel_not_found": _INVITE,
    "is_archived": "That channel is archived. Unarchive it, or ask in another.",
    "restricted_action": "This workspace does not let me post there. A Slack admin can allow it.",
    "messages_tab_disabled": "Direct messages are off. Switch on the Messages Tab under the Slack app's App Home.",
    "file_uploads_disabled": "This workspace does not allow uploads. A Slack admin can allow them.",
    "file_type_not_allowed": "This workspace does not allow files of that type. A Slack admin can allow them.",
    "file_upload_size_restricted": "The file is larger than this workspace allows. Send a smaller one.",
    "snippet_too_large": "Slack takes text snippets of up to 1 MB. Send the file compressed.",
    "expired_trigger_id": "I was too slow for Slack to open the form. Please try again.",
}


class Refused(PlatformError):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class TokenKind:
    variable: str
    prefix: str
    title: str
    cure: str

    def checked(self, token: str) -> str:
        """Catches a token of the wrong kind before it is sent anywhere."""
        token = token.strip().strip("\"'")
        if not token:
            raise PlatformError(f"{self.variable} is not set. {self.cure}")
        for other in (BOT_TOKEN, APP_TOKEN):
            if other is not self and token.startswith(other.prefix):
                raise PlatformError(
                    f"{self.variable} holds the {other.title} ({other.prefix}…), which belongs in {other.variable}: "
                    f"the two may be swapped. {self.cure}"
                )
        if not (token.startswith(self.prefix) and token.isascii() and token.isprintable() and " " not in token):
            raise PlatformError(f"{self.variable} is not a Slack {self.title} ({self.prefix}…). {self.cure}")
        return token


BOT_TOKEN = TokenKind(
    "SLACK_BOT_TOKEN",
    "xoxb-",
    "bot token",
    "Copy the Bot User OAuth Token from OAuth & Permissions at https://api.slack.com/apps.",
)
APP_TOKEN = TokenKind(
    "SLACK_APP_TOKEN",
    "xapp-",
    "app-level token",
    "Make one with the scope connections:write under Basic Information, App-Level Tokens, "
    "at https://api.slack.com/apps.",
)


@asynccontextmanager
async def reaching(seconds: float = CALL_SECONDS) -> AsyncIterator[None]:
    """Limits the time of the calls inside it, and turns a timeout or a network failure into `TryLater`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (OSError, aiohttp.ClientError) as error:
        # A response error's text holds the URL, which may be signed, so only the status is shown.
        cause = f"HTTP {error.status}" if isinstance(error, aiohttp.ClientResponseError) else str(error)
        raise TryLater(f"Slack cannot be reached: {cause or 'no answer in time'}.") from error


def raise_if_passing(status: int, headers: Mapping[str, str]) -> None:
    """Raises `TryLater` for an HTTP status that means a temporary failure."""
    if status == 429:
        seconds = retry_after(headers)
        raise TryLater("Slack asks for a pause.", 30 if seconds is None else seconds)
    if status >= 500:
        raise TryLater(f"Slack is having trouble (HTTP {status}).")


class Api:
    def __init__(self, kind: TokenKind, token: str, environ: Mapping[str, str]) -> None:
        self._kind, self._token = kind, token
        # At debug level the SDK logs whole conversations.
        quiet = logging.Logger(__name__, logging.ERROR)
        # A post has no idempotency key, so the SDK's retry after a dropped connection could repeat it.
        self.client = AsyncWebClient(
            base_url=environ.get("SLACK_API_URL") or AsyncWebClient.BASE_URL, retry_handlers=[], logger=quiet
        )

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._kind.checked(self._token)}"}

    def is_slack(self, url: URL) -> bool:
        """Whether the URL is Slack's own, so that the token may be sent to it."""
        host, base = url.host or "", URL(self.client.base_url)
        if (url.scheme, host, url.port) == (base.scheme, base.host, base.port):
            return True
        return url.scheme == "https" and url.port == 443 and f".{host}".endswith((".slack.com", ".slack-gov.com"))

    async def call(self, method: str, **arguments: Any) -> Json:
        return (await self.call_with_headers(method, **arguments))[0]

    async def call_with_headers(self, method: str, **arguments: Any) -> tuple[Json, Mapping[str, str]]:
        """Arguments that are None are left out."""
        if not self.client.base_url.startswith(("http://", "https://")):
            raise PlatformError("SLACK_API_URL must start with http:// or https://. Unset it to reach Slack itself.")
        given = {name: value for name, value in arguments.items() if value is not None}
        # Slack's reading methods take no JSON.
        takes_json = method.startswith(("chat.", "views."))
        body: Json = {"json": given} if takes_json else {"data": given}
        try:
            async with reaching():
                response = await self.client.api_call(method, headers=self.authorization, **body)
        except SlackApiError as error:
            raise self._explained(method, error.response) from None
        if not isinstance(response.data, dict):
            raise self._explained(method, response)
        return response.data, response.headers

    async def pages(self, method: str, field: str, **arguments: Any) -> AsyncIterator[Any]:
        async for page in self.whole_pages(method, **arguments):
            for item in page[field]:
                yield item

    async def whole_pages(self, method: str, **arguments: Any) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.call(method, cursor=cursor, **arguments)
            yield page
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    def _explained(self, method: str, response: Any) -> Exception:
        # For a body that is not JSON, the SDK hands over aiohttp's own response.
        status = response.status if isinstance(response, aiohttp.ClientResponse) else response.status_code
        raise_if_passing(status, response.headers)
        data = getattr(response, "data", None)
        if not isinstance(data, dict) or "error" not in data:
            return TryLater(f"The answer to {method} is not Slack's (HTTP {status}). Check SLACK_API_URL and proxies.")
        code, kind = data["error"], self._kind
        if code in _TEMPORARY:
            return TryLater(f"Slack is having trouble ({code}).")
        if code in ("ratelimited", "rate_limited"):
            return TryLater("Slack asks for a pause.", 30)
        if code == "message_not_found":
            return Gone("The message was deleted.")
        if code in _BAD_TOKEN or code == "not_allowed_token_type" or (code == "missing_scope" and kind is APP_TOKEN):
            return Refused(f"Slack refuses {kind.variable} for {method} ({code}). {kind.cure}", code)
        if code == "missing_scope":
            return Refused(lacking(data.get("needed", f"for {method}")), code)
        return Refused(_CURES.get(code, f"Slack refused {method} ({code})."), code)


def lacking(scopes: str) -> str:
    return (
        f"The Slack app lacks the scope {scopes}. Add it under OAuth & Permissions at https://api.slack.com/apps, "
        "then reinstall the app."
    )
