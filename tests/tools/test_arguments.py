import pytest
from pydantic import Field

from tests.tools.contexts import call_context
from threadhand_tools.aliases import usual_call
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import Plan, Preview, Risk, ToolError

PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch\n"


class Example(Arguments):
    path: str
    ignore_case: bool = False
    limit: int | None = Field(None, ge=1, description="Lines")


async def show(arguments, context):
    return Plan(Preview(str(arguments)), None)


def example():
    return define("example", "An example.", Example, Risk.READS, show)


def test_the_schema_is_compact_and_built_once():
    assert example().parameters is example().parameters
    assert example().parameters == {
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "ignore_case": {"type": "boolean"},
            "limit": {"type": "integer", "minimum": 1, "description": "Lines"},
        },
        "required": ["path"],
    }


async def test_habits_and_nulls_are_accepted():
    plan = await example().plan({"filePath": "a", "ignoreCase": None, "limit": "3"}, call_context())
    assert plan.preview.summary == "path='a' ignore_case=False limit=3"


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({}, "`path` is required"),
        ({"path": "a", "colour": 1}, "there is no argument `colour`"),
        ({"path": "a", "filePath": "b"}, "there is no argument `filePath`"),
        ({"path": "a", "limit": 0}, "`limit`: Input should be greater than or equal to 1"),
        ({"path": "\ud83d"}, "an argument holds half of a surrogate pair. Write the whole character"),
    ],
)
async def test_a_bad_argument_is_named(given, problem):
    with pytest.raises(ToolError) as raised:
        await example().plan(given, call_context())
    assert str(raised.value) == f"Bad arguments: {problem}. example takes: path, ignore_case, limit."


@pytest.mark.parametrize(
    ("call", "usual"),
    [
        (("execute_command", {"command": "ls", "workingDirectory": "a"}), ("run_shell", {"command": "ls", "cwd": "a"})),
        (
            ("edit_file", {"filePath": "a", "content": "", "replaceEntireFile": True}),
            ("write_file", {"path": "a", "content": "", "overwrite": True}),
        ),
        (("edit_file", {"path": "a", "content": "x"}), ("write_file", {"path": "a", "content": "x"})),
        (("edit_file", {"oldText": "a", "content": "x"}), ("edit_file", {"old_text": "a", "content": "x"})),
        (("edit_file", {"content": PATCH}), ("edit_file", {"patch": PATCH})),
        (("edit_file", {"input": PATCH}), ("edit_file", {"patch": PATCH})),
        (("run_shell", {"command": f"apply_patch <<'EOF'\n{PATCH}EOF\n"}), ("apply_patch", {"patch": PATCH})),
        (
            ("execute_command", {"command": f"cd 'a b' && apply_patch <<END\n{PATCH}END", "workdir": "web"}),
            ("apply_patch", {"patch": PATCH, "cwd": "web/a b"}),
        ),
        (("list_directory", {"directoryPath": "a"}), ("list_directory", {"path": "a"})),
        (("server__read", {"filePath": "a"}), ("server__read", {"filePath": "a"})),
    ],
)
def test_usual_call(call, usual):
    assert usual_call(*call) == usual
    assert usual_call(*usual) == usual


@pytest.mark.parametrize(
    "command",
    [
        f"apply_patch <<'EOF'\n{PATCH}EOF\nmake test",
        f"apply_patch <<'EOF'\n{PATCH}EOF\ncat <<'EOF'\nEOF",
        f"apply_patch <<'EOF' && make\n{PATCH}EOF",
        f"make && apply_patch <<'EOF'\n{PATCH}EOF",
        f"cd $(make) && apply_patch <<'EOF'\n{PATCH}EOF",
    ],
)
def test_no_part_of_a_command_is_dropped_to_make_it_a_patch(command):
    assert usual_call("run_shell", {"command": command}) == ("run_shell", {"command": command})
