"""The definitions of the commands: `/threadhand`, and `/th` for what does not fit in it, and the message menu."""

from collections.abc import Mapping, Sequence
from typing import Any

import discord

from threadhand.adapters.discord.internals import request
from threadhand.adapters.discord.outgoing.content import shortened
from threadhand.chat.platform import CommandSpec

COMMAND, ASK = "threadhand", "ask"
OVERFLOW_COMMAND = "th"
MENU_ENTRY = "Ask Threadhand"
MESSAGE_COMMAND = 3
MAX_SUBCOMMANDS = 25
SUBCOMMAND, STRING = 1, 3
IN_SERVERS, IN_DIRECT_MESSAGES = 0, 1
COMPARED = ("type", "name", "description", "required", "autocomplete")


def _definitions(commands: Sequence[CommandSpec]) -> list[dict[str, Any]]:
    """Discord allows a command 25 subcommands, and `ask` is one of them. The rest go under `/th`."""
    room = MAX_SUBCOMMANDS - 1
    wanted = [_main_command(commands[:room])]
    if overflow := commands[room:]:
        wanted.append(_command(OVERFLOW_COMMAND, "More of the agent's commands", list(map(_subcommand, overflow))))
    return [*wanted, {"type": MESSAGE_COMMAND, "name": MENU_ENTRY, "contexts": [IN_SERVERS, IN_DIRECT_MESSAGES]}]


def _main_command(commands: Sequence[CommandSpec]) -> dict[str, Any]:
    task = {"type": STRING, "name": "task", "description": "What to do", "required": True}
    ask = {"type": SUBCOMMAND, "name": ASK, "description": "Give the agent a task", "options": [task]}
    return _command(COMMAND, "Work with the agent", [ask, *map(_subcommand, commands)])


def _command(name: str, description: str, subcommands: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "type": 1,
        "name": name,
        "description": description,
        "contexts": [IN_SERVERS, IN_DIRECT_MESSAGES],
        "options": subcommands,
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
    """Registers the commands unless Discord has them already, since it limits registrations a day."""
    wanted, path = _definitions(commands), f"/applications/{application_id}/commands"
    if _by_name(await request(client, "GET", path)) != _by_name(wanted):
        await request(client, "PUT", path, wanted)


def _by_name(commands: Sequence[Mapping[str, Any]]) -> dict[str, list[object]]:
    return {command["name"]: _essence(command) for command in commands}


def _essence(command: Mapping[str, Any]) -> list[object]:
    """Discord adds fields of its own, and leaves out those that are false or empty."""
    return [*(command.get(name) or None for name in COMPARED), *map(_essence, command.get("options") or ())]
