"""The undocumented names of discord.py that the adapter uses. Assigning to one that has moved would fail in silence."""

import inspect
import re
import threading
from pathlib import Path

import discord
import pytest
from discord.gateway import DiscordWebSocket, KeepAliveHandler
from discord.http import HTTPClient, Route
from discord.state import ConnectionState

from threadhand.adapters.discord import internals


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        (Route.__init__, "self.BASE"),
        (DiscordWebSocket.from_client, "cls.DEFAULT_GATEWAY"),
        (DiscordWebSocket.from_client, "client._connection.parsers"),
        (discord.Client.connect, "self.ws.gateway"),
        (discord.Client.__init__, "VoiceClient.warn_nacl"),
        (discord.Client.__init__, "VoiceClient.warn_dave"),
        (discord.Client._get_state, "dispatch=self.dispatch"),
        (HTTPClient.static_login, "self.connector is MISSING"),
    ],
)
def test_discord_py_still_reads_what_the_adapter_sets(reader, name):
    assert name in inspect.getsource(reader)


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        (HTTPClient.request, {"route", "kwargs"}),
        (HTTPClient.get_message, {"channel_id", "message_id"}),
        (HTTPClient.logs_from, {"channel_id", "limit", "before"}),
        (ConnectionState.create_message, {"channel", "data"}),
        (ConnectionState._add_guild_from_data, {"data"}),
        (ConnectionState._remove_guild, {"guild"}),
    ],
)
def test_discord_py_still_has_what_the_adapter_calls(method, parameters):
    assert parameters <= inspect.signature(method).parameters.keys()


async def test_a_clients_heartbeat_can_be_found(platform):
    beats = [each for each in threading.enumerate() if isinstance(each, KeepAliveHandler)]
    assert any(each.ws._connection is platform._client._connection for each in beats)


def test_no_other_module_touches_them():
    here = Path(internals.__file__)
    private = re.compile(r"\._connection\b|(?<!threadhand_tools)\.http\b|\.ws\b|discord\.(gateway|state)\b|warn_nacl")
    assert [path.name for path in here.parent.rglob("*.py") if private.search(path.read_text())] == [here.name]
