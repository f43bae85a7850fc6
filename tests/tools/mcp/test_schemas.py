import json
import re
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadhand_tools.mcp.names import legal_names
from threadhand_tools.mcp.results import to_output
from threadhand_tools.mcp.schemas import check_arguments, offered
from threadhand_tools.tool import ToolError


@given(st.from_regex(r"[a-z0-9][a-z ._é]{0,80}", fullmatch=True), st.sets(st.text("a._é", max_size=80), max_size=9))
def test_names_are_legal_and_distinct(server, tools):
    names = legal_names(server, tools).values()
    assert len(set(names)) == len(tools)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) and "__" in name for name in names)


def test_an_exact_name_is_never_taken_by_a_lookalike():
    assert legal_names("s", ["a.b", "a_b"])["a_b"] == "s__a_b"


def test_small_gaps_in_a_schema_are_filled():
    assert offered("d", {"$schema": "x"}) == ("d", {"type": "object", "properties": {}})
    schema = {"properties": {"a": {"$ref": "#/$defs/list"}}, "$defs": {"list": {"type": ["array", "null"]}}}
    assert offered("d", schema)[1]["$defs"] == {"list": {"type": ["array", "null"], "items": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string"},
        {"anyOf": [{"required": ["a"]}]},
        {"properties": {"a[]": {}}},
        {"properties": {"a": {"type": "text"}}},
        {"properties": {"a": {"$ref": "#/missing"}}},
        {"properties": {"a": {"required": True}}},
        {"properties": None},
    ],
)
def test_a_schema_that_a_provider_would_refuse_moves_into_the_description(schema):
    description, parameters = offered("d", schema)
    assert description.endswith(json.dumps(schema))
    assert parameters == {"type": "object", "properties": {}, "additionalProperties": True}


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        schema = {"required": ["b"], "properties": {"a": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/"}}}
        assert offered("d", schema)[1]["properties"] == {}
        with pytest.raises(ToolError, match="'b' is a required property"):
            check_arguments(schema, {"a": 1})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_pattern_cannot_stall_the_process():
    with pytest.raises(ToolError, match="does not match"):
        check_arguments({"properties": {"a": {"pattern": "^(a+)+$"}}}, {"a": "a" * 100 + "!"})


@pytest.mark.parametrize(
    ("text", "structured", "expected"),
    [('{"a": 1}', {"a": 1}, '{"a": 1}'), ("7", {"result": "7"}, "7"), ("Done", {"a": 1}, 'Done\n\n{"a": 1}')],
)
def test_structured_content_is_said_once(text, structured, expected):
    result = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
    assert to_output(result, "t", 9).text == expected


def test_a_file_past_the_limit_is_left_out_with_a_note():
    output = to_output({"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/mpeg"}]}, "t", 2)
    assert (output.text, output.uploads) == ("[A file of 3 bytes was left out: the limit is 2.]", ())
