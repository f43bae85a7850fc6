"""Entries of mcp.json that are meant to be personal, and would not work as meant."""

import json
from typing import get_args

import pytest

from threadhand.features.pull_requests import Forge
from threadhand_tools.mcp.config import read_config


def config_of(home, name, **entry):
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {name: {"url": "https://wiki.example"} | entry}}))
    return read_config(home, {})


@pytest.mark.parametrize("name", [*get_args(Forge), "GitHub"])
def test_a_personal_server_cannot_take_the_name_of_a_forge(tmp_path, name):
    config = config_of(tmp_path, name, identity="personal")
    assert not config.entries and "Rename the server" in config.problems[0]
    assert config_of(tmp_path, f"{name}-tools", identity="personal").entries
    assert config_of(tmp_path, name).entries


@pytest.mark.parametrize("entry", [{"identiy": "personal"}, {"auth": "Personal"}, {"personal": True}])
def test_a_misspelt_identity_does_not_make_a_shared_server(tmp_path, entry):
    config = config_of(tmp_path, "wiki", **entry)
    assert not config.entries and '"identity": "personal"' in config.problems[0]


def test_a_stated_identity_stands_whatever_other_keys_say(tmp_path):
    assert config_of(tmp_path, "wiki", identity="shared", group="personal").entries
