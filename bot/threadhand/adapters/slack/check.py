"""What `setup` and `doctor` say about Slack's tokens. No socket is opened, so a running bot loses no event."""

import re
from collections.abc import Mapping

from threadhand.adapters.slack.api import APP_TOKEN, BOT_TOKEN, Api, lacking
from threadhand.adapters.slack.manifest import OPTIONAL_SCOPES, SCOPES
from threadhand.chat.platform import PlatformError


async def check_bot_token(token: str, environ: Mapping[str, str]) -> str:
    """Says who the bot is, or raises a `Problem` that names the cure."""
    return (await check_installation(token, environ))[0]


async def check_installation(token: str, environ: Mapping[str, str]) -> tuple[str, list[str]]:
    """Who the bot is, and the optional scopes that it lacks."""
    who, headers = await Api(BOT_TOKEN, token, environ).call_with_headers("auth.test")
    # A proxy may strip the header.
    granted = headers.get("x-oauth-scopes")
    held = SCOPES + OPTIONAL_SCOPES if granted is None else granted.replace(",", " ").split()
    if missing := [scope for scope in SCOPES if scope not in held]:
        raise PlatformError(lacking(", ".join(missing)))
    return f"@{who['user']} in the workspace {who['team']}", [scope for scope in OPTIONAL_SCOPES if scope not in held]


async def check_app_token(token: str, environ: Mapping[str, str]) -> str:
    """Says which app the token is for, or raises a `Problem` that names the cure."""
    await Api(APP_TOKEN, token, environ).call("apps.connections.open")
    app = re.search(r"-(A[A-Z0-9]+)-", token)
    return f"Socket Mode for the app {app[1]}" if app else "Socket Mode"
