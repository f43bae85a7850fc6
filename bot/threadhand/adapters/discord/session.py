"""Opening a gateway session, and why it ended."""

from collections.abc import Mapping

import aiohttp
import discord

from threadhand.adapters.discord import api, internals
from threadhand.adapters.discord.client import Client
from threadhand.chat.platform import PlatformError, TryLater

SPARE_SESSIONS = 10


async def stay_connected(client: Client, environ: Mapping[str, str]) -> None:
    """Resumes dropped sockets, and raises once the session is lost."""
    async with api.calling():
        gateway = await internals.request(client, "GET", "/gateway/bot")
    api.use_gateway(environ, gateway["url"])
    # Discord resets the token after 1,000 sessions in a day. Its own count also covers a crash loop.
    allowance = gateway["session_start_limit"]
    if allowance["remaining"] <= SPARE_SESSIONS:
        raise TryLater("The bot has nearly used up today's Discord sessions.", allowance["reset_after"] / 1000)
    try:
        await client.connect(reconnect=False)
    except discord.ConnectionClosed as closed:
        if closed.code == 4004:
            raise PlatformError(api.WRONG_TOKEN) from closed
        if closed.code in (4010, 4011, 4012, 4013):
            raise PlatformError(f"Discord's gateway refuses this bot (close code {closed.code}).") from closed
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
        raise PlatformError("DISCORD_GATEWAY_URL must start with ws:// or wss:// and name a host.") from error
    except AttributeError as error:
        # discord.py raises this when its first socket closes before the greeting. After that it means a bug.
        if internals.has_socket(client):
            raise
        raise TryLater("Discord's gateway closed the connection before its greeting.") from error
    except (OSError, aiohttp.ClientError, discord.DiscordException) as error:
        raise TryLater(f"Discord's gateway cannot be reached: {api.cause_of(error)}.") from error
    raise TryLater("Discord closed the connection.")
