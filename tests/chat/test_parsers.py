"""Whatever people type, and whatever a tool's arguments hold."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.logs import typed_command
from threadhand.conversations.commands import parsing
from threadhand.conversations.commands.table import command_table
from threadhand.views.cards.forms import Mistake, fields_of, values_of
from threadhand.views.text import brief, visible

COMMANDS = command_table()
WORDS = st.sampled_from([*COMMANDS, "on", "off", "@sam", "<@U1>", "auto", " ", "\n", "\u00a0", "!", "/", "STOP"])
TYPED = st.lists(WORDS | st.text(max_size=6), max_size=5).map(" ".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=5,
)
ABOUT = st.sampled_from(
    [
        *({"type": kind} for kind in ("string", "integer", "number", "boolean", "array", "object", "null")),
        *({}, True, {"type": ["string", "null"]}, {"enum": ["a", "b", 3]}, {"anyOf": [{"type": "string"}]}),
    ]
)
NAMES = st.sampled_from("abcdefg")


def parse_typed(text, prefix, commands=COMMANDS):
    return parsing.parse_typed(text, prefix, commands)


def parse_slash(text, projects=(), commands=COMMANDS):
    return parsing.parse_slash(text, projects, commands)


def parse_mention(text, commands=COMMANDS):
    return parsing.parse_mention(text, commands)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("", typed_command("help")),
        ("  STOP ", typed_command("stop")),
        ("project docs\u00a0next", typed_command("project", "docs next")),
        ("allow @Sam Lee admin", typed_command("allow", "@Sam Lee admin")),
        ("stauts", typed_command("stauts")),
        ("delete the old flags", None),
        ("model the data as a graph", None),
        ("allow uploads", None),
        ("status of the deploy?", None),
        ("hello", None),
        ("project plan review", None),
        ("export users", None),
        ("allow s3 access", None),
        ("stop.", typed_command("stop")),
        ("!status please", typed_command("status")),
        ("usage this month", typed_command("usage", "this month")),
        ("stop the dev server.", None),
    ],
)
def test_slash_text_is_a_command_only_if_all_of_it_fits(text, command):
    assert parse_slash(text, ["Docs"]) == command


@pytest.mark.parametrize(
    ("text", "command"),
    [
        *(
            (text, typed_command("stop"))
            for text in ("!stop.", "!STOP!!", "！stop。", "*!stop*", "!stop, now", "!threadhand stop")
        ),
        *(
            (text, typed_command("status"))
            for text in ("`!status`", "```!status```", "`!status`?", "“!status”", "!status pls")
        ),
        ("!mode auto.", typed_command("mode", "auto")),
        ("`!project docs next`", typed_command("project", "docs next")),
        ("!rename Why now?", typed_command("rename", "Why now?")),
        *((text, None) for text in ("`!stop` did nothing", "!!!", "!important.", "stop")),
    ],
)
def test_a_command_is_understood_as_people_type_it(text, command):
    assert parse_typed(text, "!") == command


@pytest.mark.parametrize(
    ("text", "command"),
    [
        *((text, typed_command("help")) for text in ("help", "Help!", "help please", "`help`", "/help")),
        ("/threadhand undo", typed_command("undo")),
        ("usage today?", typed_command("usage", "today")),
        *((text, None) for text in ("", "undo", "continue", "help me with this", "stop the server", "/etc/hosts")),
    ],
)
def test_a_mention_is_a_command_only_where_no_task_could_be_meant(text, command):
    assert parse_mention(text) == command


@given(TYPED)
def test_any_text_is_a_message_a_command_or_a_slip_with_a_suggestion(text):
    for typed in (parse_slash(text), parse_typed(f"!{text}", "!")):
        assert typed is None or typed.meant in COMMANDS
        assert typed is None or all(word in (text.lower() or "help") for word in typed.argument.lower().split())


@given(st.text(st.characters(exclude_categories=())))
def test_nothing_invisible_survives(text):
    hidden = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"}
    assert {char for char in visible(text) if unicodedata.category(char) in hidden} <= set(" \t\n")
    assert len(brief(text, 20)) <= 20
    assert "\n" not in brief(text)


def submitted(fields):
    """As a platform returns a form that nobody has touched."""
    chosen = {field.name: option.value for field in fields for option in field.options if option.chosen}
    return {field.name: field.value.strip() for field in fields} | chosen


@given(st.dictionaries(NAMES, ABOUT), st.dictionaries(NAMES, VALUES, min_size=1))
def test_a_form_that_is_submitted_untouched_changes_nothing(properties, arguments):
    schema = {"type": "object", "properties": properties}
    after = values_of(schema, arguments, submitted(fields_of(schema, arguments, 10_000)))
    assert json.dumps(after, sort_keys=True) == json.dumps(arguments, sort_keys=True)


@pytest.mark.parametrize(
    ("kind", "text"), [("integer", "true"), ("number", "NaN"), ("array", "{}"), ("integer", "1.5")]
)
def test_a_value_of_the_wrong_type_is_a_mistake(kind, text):
    with pytest.raises(Mistake):
        values_of({"properties": {"a": {"type": kind}}}, {}, {"f0": text})
