"""The Slack app's definition. This module does not import the SDK."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from threadhand.chat.platform import CommandSpec

COMMAND = "/threadhand"
SCOPES = (
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "mpim:history",
    "mpim:read",
    "usergroups:read",
    "users:read",
)
OPTIONAL_SCOPES = ("im:write", "reactions:write")
"""The bot works without these, so that an app which was made from an older manifest still does."""
SHORTCUT = {
    "type": "message",
    "name": "Ask Threadhand",
    "description": "Hand this message to the agent",
    "callback_id": "hand_over",
}
EVENTS = (
    "app_home_opened",
    "app_mention",
    "channel_shared",
    "member_joined_channel",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "subteam_members_changed",
    "subteam_updated",
)


def manifest(commands: Sequence[CommandSpec]) -> dict[str, Any]:
    slash = {
        "command": COMMAND,
        "description": "Give the agent a task, or a command",
        "usage_hint": " | ".join(["a task", *(command.name for command in commands)]),
        # Otherwise people arrive as display names, which are not unique.
        "should_escape": True,
    }
    return {
        "display_information": {"name": "Threadhand", "description": "An agent that asks before it acts"},
        "features": {
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": "Threadhand", "always_online": True},
            "shortcuts": [SHORTCUT],
            "slash_commands": [slash],
        },
        "oauth_config": {"scopes": {"bot": sorted(SCOPES + OPTIONAL_SCOPES)}},
        "settings": {
            "event_subscriptions": {"bot_events": list(EVENTS)},
            "interactivity": {"is_enabled": True},
            "socket_mode_enabled": True,
            "token_rotation_enabled": False,
        },
    }


def create_app_link(commands: Sequence[CommandSpec]) -> str:
    encoded = quote(json.dumps(manifest(commands), separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}"
