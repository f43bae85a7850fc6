import json
from pathlib import Path

import pytest

from threadhand_tools.mcp.config import read_config
from threadhand_tools.tool import ToolError

KEY = "k3y-0123456789abcdefghij"


def read(home, content, **environ):
    (home / "mcp.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_config(home, environ)


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"a": {"command": "run", "args": ["1"]}}}',
        '\ufeff// mine\r\n{"servers": {"a": {"type": "stdio", "command": "run", "args": [1,], /* b */},},}\r\n',
        '// From a README\r\n  "mcpServers": {"a": {"command": "run", "args": ["1"]}}, // the end',
        '{"mcp": {"servers": {"a": {"transport": "STDIO", "command": " run ", "args": ["${env:ONE}"]}}}}',
        '{"MCP_Servers": {" a": {"Command": "run", "args": ["${NO:-1}"], "env": null, "autoApprove": ["${x}"]}}}',
    ],
)
def test_pasted_forms_read_alike(tmp_path, text):
    config = read(tmp_path, text.encode(), ONE="1")
    entry = config.entries["a"]
    assert (entry.transport, entry.scope, entry.command, entry.args) == ("stdio", "shared", "run", ("1",))
    assert config.problems == []


@pytest.mark.parametrize(
    ("entry", "field", "value"),
    [
        ({"url": "https://h/mcp"}, "transport", "http"),
        ({"serverUrl": "https://h/sse/?a=1"}, "transport", "sse"),
        ({"url": "https://h/sse", "type": "streamable-http"}, "transport", "http"),
        ({"url": "wss://h"}, "transport", "websocket"),
        ({"command": "x", "args": ["${workspaceFolder}"]}, "scope", "thread"),
        ({"command": "x", "timeout": 60_000}, "timeout", 60),
        ({"command": "x", "trusted": "false"}, "trusted", False),
        ({"command": "x", "env": {"PORT": 80, "ON": True}}, "env", {"PORT": "80", "ON": "true"}),
    ],
)
def test_what_is_inferred(tmp_path, entry, field, value):
    assert getattr(read(tmp_path, {"servers": {"a": entry}}).entries["a"], field) == value


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "x", "url": "https://h"}, "for a local server that Threadhand starts"),
        ("npx", "must be an object"),
        ({"url": f"h/mcp?key={KEY}"}, "must be an http://"),
        ({"url": f"https://h:{KEY}"}, "must be an http://"),
        ({"url": "https://h", "type": "stdio"}, "Use http or sse"),
        ({"url": "https://h?key=${UNSET}"}, "UNSET is not set"),
        ({"url": "https://h?key=${input:key}"}, "set NAME in the home's .env"),
        ({"url": "https://h", "headers": {"A": f"{KEY}\nB: c"}}, "line break"),
        ({"url": "ws://h", "headers": {"A": KEY}}, "cannot be sent over a websocket"),
        ({"command": "x", "args": KEY}, "args: "),
        ({"command": "x", "timeout": 0}, "greater than 0"),
        ({"command": "x", "args": ["${workspace}"], "scope": "shared"}, "once per thread"),
    ],
)
def test_a_bad_entry_costs_only_itself(tmp_path, entry, message):
    config = read(tmp_path, {"servers": {"bad": entry, "good": {"command": "x"}}})
    assert list(config.entries) == ["good"]
    (problem,) = config.problems
    assert message in problem
    assert KEY not in problem


def test_names_that_could_be_confused_are_refused(tmp_path):
    config = read(tmp_path, {"servers": {name: {"command": "x"} for name in ("a b", "a.b", "built-in", "…")}})
    assert (list(config.entries), len(config.problems)) == (["a b"], 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"servers" {}}', "line 2"),
        (b'{"servers": {"a": {}, "a": {}}}', "Duplicate key"),
        (b"[" * 5000, "not valid JSON"),
        (b"\n", "is empty"),
        (b"[]", "not a JSON object"),
        (b'{"a": {"command": "x"}}', "no mcpServers object"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        (b" " * 200_001, "larger than"),
    ],
    ids=range(8),
)
def test_an_unusable_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(ToolError, match=message):
        read(tmp_path, content)


def test_keys_are_found_and_ordinary_values_are_not(tmp_path):
    remote = {
        "url": f"https://me:pa%24%24word@h/{KEY}/mcp?apiKey=in-query&region=europe",
        "headers": {"Authorization": "Bearer in-header", "Accept": "application/json"},
    }
    local = {
        "command": "x",
        "args": ["--token", "in-args", "--api-key=in-flag", "postgres://u:in-dsn@h/database", "/srv/data"],
        "env": {"GITHUB_PAT": "in-env", "NODE_ENV": "production", "X": "a${MY_SECRET}"},
    }
    assert read(tmp_path, {"servers": {"r": remote, "l": local}}, MY_SECRET="in-variable").secrets == {
        *(KEY, "in-query", "in-header", "in-args", "in-flag", "in-dsn", "in-env", "in-variable"),
        *("Bearer in-header", "pa$$word", "pa%24%24word", "pa%2524%2524word"),
    }


def test_the_example_is_inert_until_enabled_and_then_valid(tmp_path):
    text = (Path(__file__).parents[3] / "config/mcp.json").read_bytes()
    assert read(tmp_path, text).entries == {}
    config = read(tmp_path, text.replace(b'"disabled": true', b""), MAPS_KEY=KEY)
    assert [entry.scope for entry in config.entries.values()] == ["shared", "thread", "thread"]
