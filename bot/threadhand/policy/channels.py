"""Tells what the operator wrote for a channel from what admins have added from chat, which opens nothing to guests."""

from collections.abc import Mapping

from threadhand.settings.schema import ChannelSettings, Settings


class _WithChatChoices(ChannelSettings):
    _operators: ChannelSettings | None = None


def with_changes(operators: ChannelSettings | None, changes: Mapping[str, object]) -> ChannelSettings:
    table = _WithChatChoices().model_copy(update={**dict(operators or ()), **changes})
    table._operators = operators
    return table


def operators_table(settings: Settings, channel: str) -> ChannelSettings | None:
    """The channel's table in `config.toml`, if it has one."""
    table = settings.channels.get(channel)
    return table._operators if isinstance(table, _WithChatChoices) else table
