"""Lays what admins have set from chat over the operator's settings. It never loosens a channel's own table."""

from collections.abc import Mapping

from threadhand.policy.channels import with_changes
from threadhand.policy.permissions import MODES, is_looser
from threadhand.session.events import EVERY_CHANNEL, ChannelKey
from threadhand.settings.schema import ChannelSettings, Settings

_NOT_CONFIGURED = ChannelSettings()


def with_chat_choices(settings: Settings, choices: Mapping[str, Mapping[ChannelKey, str]]) -> Settings:
    if not choices:
        return settings
    changed = {channel: _overlaid(settings, channel, chosen) for channel, chosen in choices.items()}
    return settings.model_copy(update={"channels": settings.channels | changed})


def obstacle(settings: Settings, channel: str, key: ChannelKey, value: str) -> str:
    """Why the operator's settings leave no room for a choice. Asked again after each reload, so they always win."""
    own = settings.channels.get(channel, _NOT_CONFIGURED)
    if key == "mode" and own.approval_mode and is_looser(MODES[value], own.approval_mode):
        return f"config.toml sets this channel's mode to {own.approval_mode}, and chat cannot loosen it."
    if key in ("project", "model") and getattr(own, key) is not None:
        return f"config.toml sets this channel's {key}, so only the operator can change it."
    if key == "project":
        named = settings.projects.get(value)
        if not named or (named.channels is not None and {channel, EVERY_CHANNEL}.isdisjoint(named.channels)):
            return f"The operator has listed no project {value} for this channel."
    if key == "model" and value not in (settings.model, *settings.models):
        return f"The operator has listed no model {value}."
    return ""


def _overlaid(settings: Settings, channel: str, chosen: Mapping[ChannelKey, str]) -> ChannelSettings:
    own = settings.channels.get(channel, _NOT_CONFIGURED)
    changes: dict[str, object] = {}
    for key, value in chosen.items():
        if not value or obstacle(settings, channel, key, value):
            continue
        if key == "instructions":
            changes[key] = f"{settings.for_channel(channel).instructions}\n\n{value}".strip()
        elif key == "tools_off":
            changes[key] = (*own.tools_off, *value.split())
        else:
            changes["approval_mode" if key == "mode" else key] = value
    return with_changes(settings.channels.get(channel), changes)
