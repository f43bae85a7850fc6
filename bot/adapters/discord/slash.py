"""The `/threadhand` command's definition."""

from collections.abc import Mapping, Sequence
from typing import Any

import discord

from bot.adapters.discord.outgoing import shortened
from bot.chat.platform import CommandSpec

COMMAND, ASK = "threadhand", "ask"
SUBCOMMAND, STRING = 1, 3
IN_SERVERS, IN_DIRECT_MESSAGES = 0, 1
COMPARED = ("type", "name", "description", "required", "autocomplete")


def definition(commands: Sequence[CommandSpec]) -> dict[str, Any]:
    task = {"type": STRING, "name": "task", "description": "What to do", "required": True}
    ask = {"type": SUBCOMMAND, "name": ASK, "description": "Give the agent a task", "options": [task]}
    return {
        "type": 1,
        "name": COMMAND,
        "description": "Work with the agent",
        "contexts": [IN_SERVERS, IN_DIRECT_MESSAGES],
        "options": [ask, *map(_subcommand, commands)],
    }


def _subcommand(spec: CommandSpec) -> dict[str, Any]:
    value = {"type": STRING, "name": "value", "description": shortened(spec.argument, 100), "autocomplete": True}
    return {
        "type": SUBCOMMAND,
        "name": spec.name,
        "description": shortened(spec.summary, 100),
        "options": [value] if spec.argument else [],
    }


async def sync(client: discord.Client, application_id: int, commands: Sequence[CommandSpec]) -> None:
    """Registers the command unless Discord has it already: registrations are rationed by the day."""
    wanted: Any = definition(commands)
    registered = await client.http.get_global_commands(application_id)
    if [_essence(command) for command in registered] != [_essence(wanted)]:
        await client.http.bulk_upsert_global_commands(application_id, [wanted])


def _essence(command: Mapping[str, Any]) -> list[object]:
    """Discord adds fields of its own, and leaves out those that are false or empty."""
    return [*(command.get(name) or None for name in COMPARED), *map(_essence, command.get("options") or ())]
