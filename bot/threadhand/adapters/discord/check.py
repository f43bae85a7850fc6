"""What `setup` and `doctor` say about a Discord token. It opens no gateway session."""

from collections.abc import Mapping
from dataclasses import dataclass

import discord

from threadhand.adapters.discord import api, internals

PERMISSIONS = {
    "view_channel": "View Channels",
    "send_messages": "Send Messages",
    "create_public_threads": "Create Public Threads",
    "send_messages_in_threads": "Send Messages in Threads",
    "attach_files": "Attach Files",
    "read_message_history": "Read Message History",
}
OPTIONAL_PERMISSIONS = {"add_reactions": "Add Reactions"}


@dataclass(frozen=True)
class Guild:
    id: str
    name: str
    missing: tuple[str, ...]
    """Permissions that the bot lacks server-wide, as Discord's settings name them."""
    missing_optional: tuple[str, ...] = ()
    silent_roles: tuple[tuple[str, str], ...] = ()
    """The ids and names of the roles whose members the bot's mention would not notify."""


@dataclass(frozen=True)
class Checked:
    bot_name: str
    invite_url: str
    message_content: bool
    """Whether the message-content intent is switched on."""
    public: bool
    """Whether anybody may invite the bot to a server."""
    guilds: tuple[Guild, ...]


async def check_token(token: str, environ: Mapping[str, str]) -> Checked:
    """Raises a `Problem` that names the cure."""
    token = api.clean_token(token)
    api.point_at(environ)
    intents, proxy = discord.Intents(guilds=True), api.proxy_for(environ)
    async with internals.PatchedClient(intents=intents, proxy=proxy, http_trace=api.impatience()) as client:
        async with api.calling():
            await client.login(token)
            listed = await internals.request(client, "GET", "/users/@me/guilds")
            guilds = [await _guild(client, each) for each in listed]
        assert client.user and client.application
        needed = discord.Permissions(**dict.fromkeys(PERMISSIONS | OPTIONAL_PERMISSIONS, True))
        return Checked(
            bot_name=client.user.name,
            invite_url=discord.utils.oauth_url(client.application.id, permissions=needed),
            message_content=api.reads_messages(client.application),
            public=client.application.bot_public,
            guilds=tuple(guilds),
        )


async def _guild(client: discord.Client, listed: Mapping[str, str]) -> Guild:
    held = discord.Permissions(int(listed["permissions"]))
    held = discord.Permissions.all() if held.administrator else held

    def missing(permissions: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(label for name, label in permissions.items() if not getattr(held, name))

    path = "/guilds/{guild_id}/roles"
    roles = [] if held.mention_everyone else await internals.request(client, "GET", path, guild_id=listed["id"])
    silent = tuple((str(role["id"]), role["name"]) for role in roles if not role.get("mentionable"))
    return Guild(listed["id"], listed["name"], missing(PERMISSIONS), missing(OPTIONAL_PERMISSIONS), silent)
