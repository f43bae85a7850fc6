"""Reaching Discord's REST API, and what its refusals mean."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import discord
import yarl

from threadhand.adapters.discord import internals
from threadhand.chat.platform import Gone, PlatformError, TryLater
from threadhand_tools.http import retry_after
from threadhand_tools.network.routes import HostUnreachable, company_proxy

API_URL = "https://discord.com/api/v10"
GATEWAY_URL = "wss://gateway.discord.gg/"
PORTAL = "https://discord.com/developers/applications"
WRONG_TOKEN = (
    f"Discord refused DISCORD_TOKEN. Press Reset Token on the Bot page at {PORTAL}, then run `threadhand setup`."
)
SHORT_WAIT_SECONDS = 2
REQUESTS_A_SECOND = 48
"""Discord allows a bot 50, not counting the answers to interactions."""

UNKNOWN_CHANNEL, UNKNOWN_MESSAGE, TOO_MANY_OLD_EDITS = 10003, 10008, 30046
ARCHIVED, THREAD_EXISTS = 50083, 160004
CURES = {
    40005: "The file is larger than this server allows.",
    40067: "The forum requires a tag. Give it one that is not for moderators only.",
    50001: "Add the bot or its role to this channel, under Edit Channel > Permissions.",
    50007: "Allow direct messages from this server's members.",
    50013: "Give the bot's role its permissions in this channel; `threadhand doctor` lists them.",
    160002: "Give the bot's role Read Message History in this channel.",
    160005: "Unlock the thread, or start a new one.",
    160006: "Close some of the server's active threads.",
    200000: "Exempt the bot's role from the server's AutoMod rule.",
}


def clean_token(pasted: str) -> str:
    token = pasted.strip().removeprefix("Bot ").strip()
    if token.startswith(("xox", "xapp-")):
        raise PlatformError(f"That is a Slack token. DISCORD_TOKEN takes the one from the Bot page at {PORTAL}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise PlatformError(f"DISCORD_TOKEN is empty or holds stray characters. Copy it from the Bot page at {PORTAL}.")
    return token


def is_redirected(environ: Mapping[str, str]) -> bool:
    return _api_url(environ) != API_URL


def point_at(environ: Mapping[str, str]) -> None:
    internals.set_api_url(_api_url(environ))


def proxy_for(environ: Mapping[str, str], url: str = "") -> str | None:
    """The proxy that the usual variables name for the address, or else for the API. discord.py reads none of them."""
    try:
        address = yarl.URL(url or _api_url(environ))
        return company_proxy(address.host or "", address.port or 443, address.scheme, environ) or None
    except HostUnreachable as problem:
        raise PlatformError(str(problem)) from None
    except ValueError:
        return None


def _api_url(environ: Mapping[str, str]) -> str:
    return environ.get("DISCORD_API_URL", "").strip().rstrip("/") or API_URL


def use_gateway(environ: Mapping[str, str], advertised: str) -> None:
    """Points discord.py at DISCORD_GATEWAY_URL if that is set, and otherwise at the address that the API gave."""
    url = yarl.URL(environ.get("DISCORD_GATEWAY_URL", "").strip())
    if not url:
        url = yarl.URL(advertised)
        if is_redirected(environ) and url.host == yarl.URL(GATEWAY_URL).host:
            raise PlatformError(f"DISCORD_API_URL is set, so set DISCORD_GATEWAY_URL too ({GATEWAY_URL} is Discord's).")
    internals.set_gateway_url(url)


def impatience() -> aiohttp.TraceConfig:
    """Raises `TryLater` at once for an outage or a long rate limit.

    Otherwise discord.py would wait up to half a minute, five times over. Also, a call that is cancelled while
    discord.py waits out a global limit blocks all later calls.
    """

    async def inspect(_session: object, _context: object, ended: aiohttp.TraceRequestEndParams) -> None:
        response = ended.response
        if response.status >= 500:
            response.close()
            raise TryLater(f"Discord is having trouble (HTTP {response.status}).")
        if response.status == 429:
            asked = retry_after(response.headers)
            seconds = 60 if asked is None else asked
            if seconds > SHORT_WAIT_SECONDS or "X-RateLimit-Global" in response.headers:
                response.close()
                raise TryLater(f"Discord asks for a pause of {seconds:.0f} s.", seconds)

    trace = aiohttp.TraceConfig()
    trace.on_request_end.append(inspect)
    return trace


def pacing() -> aiohttp.TraceConfig:
    """Keeps all threads together under the global limit, which discord.py only learns of by breaking it.
    A request holds its slot until a second after its answer, so delays on the way cannot bunch requests up."""
    slots = asyncio.Semaphore(REQUESTS_A_SECOND)

    async def take(_session: object, context: SimpleNamespace, started: aiohttp.TraceRequestStartParams) -> None:
        if {"interactions", "webhooks"}.isdisjoint(started.url.parts):
            context.holds_slot = await slots.acquire()

    async def give_back(_session: object, context: SimpleNamespace, _ended: object) -> None:
        if vars(context).pop("holds_slot", False):
            asyncio.get_running_loop().call_later(1, slots.release)

    trace = impatience()
    trace.on_request_start.append(take)
    trace.on_request_end.insert(0, give_back)
    trace.on_request_exception.append(give_back)
    return trace


@asynccontextmanager
async def calling(seconds: float = 20) -> AsyncIterator[None]:
    """Limits the time of the calls inside it, and turns their failures into `PlatformError` or `TryLater`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except discord.RateLimited as error:
        raise TryLater(f"Discord asks for a pause of {error.retry_after:.0f} s.", error.retry_after) from error
    except discord.LoginFailure as error:
        raise PlatformError(WRONG_TOKEN) from error
    except discord.HTTPException as error:
        raise _meaning(error) from error
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
        raise PlatformError("DISCORD_API_URL must start with http:// or https:// and name a host.") from error
    except (aiohttp.ClientError, OSError) as error:
        raise TryLater(f"Discord cannot be reached: {cause_of(error)}.") from error
    except RuntimeError as error:
        # A client's HTTP session closes with its gateway session, and aiohttp tells that only by this text.
        if str(error) == "Session is closed":
            raise TryLater("Discord is not connected.") from error
        raise


def cause_of(error: Exception) -> str:
    # A proxy's refusal names the proxy's address, password included.
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered with HTTP {error.status}"
    return str(error) or "no answer in time"


def _meaning(error: discord.HTTPException) -> PlatformError | TryLater:
    if error.status == 429 or error.status >= 500 or error.code == TOO_MANY_OLD_EDITS:
        return TryLater(f"Discord is busy (HTTP {error.status}).")
    if error.status == 401:
        return PlatformError(WRONG_TOKEN)
    if error.status == 404 and not error.code:
        return PlatformError("Discord's API is not at that address. DISCORD_API_URL must end in /api/v10.")
    if error.code in (UNKNOWN_CHANNEL, UNKNOWN_MESSAGE):
        return Gone("The Discord message or its channel was deleted.")
    reason = " ".join(error.text.split())[:300] or f"HTTP {error.status}"
    return PlatformError(f"Discord refused: {reason} ({error.code}). {CURES.get(error.code, '')}".strip())


def reads_messages(application: discord.AppInfo) -> bool:
    """Whether the message-content intent is switched on."""
    return application.flags.gateway_message_content or application.flags.gateway_message_content_limited
