from pathlib import Path

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.operator import load_operator_tools
from threadhand_tools.tool import Risk, ToolError


async def call(tool, **arguments):
    return (await (await tool.plan(arguments, call_context())).run()).text


async def test_the_example():
    (encode, decode), problems = load_operator_tools(Path(__file__).parents[2] / "config/tools")
    assert (problems, encode.risk, encode.source) == ([], Risk.READS, "operator")
    assert await call(encode, text="hé") == "aMOp"
    assert await call(decode, encoded="aM\nOp") == "hé"
    with pytest.raises(ToolError, match="not UTF-8 text in base64"):
        await call(decode, encoded="!")


async def test_async_functions_ask_and_their_failures_are_results(tmp_path):
    (tmp_path / "a.py").write_text(
        "from __future__ import annotations\nfrom os.path import join\n"
        'async def share(total: int, ways: int = 2):\n    "Share."\n    return {"each": total // ways}\n'
    )
    (tool,), problems = load_operator_tools(tmp_path)
    assert (problems, tool.risk, tool.description) == ([], Risk.ACTS, "Share.")
    assert (await tool.plan({"total": "8"}, call_context())).preview.body == '{\n  "total": 8\n}'
    assert await call(tool, total=8) == '{"each":4}'
    with pytest.raises(ToolError, match="ZeroDivisionError"):
        await call(tool, total=8, ways=0)


async def test_langchain_tools(tmp_path):
    body = 'def {}(n: int, by: int = 2) -> int:\n    "Multiply."\n    return n * by\n'
    (tmp_path / "a.py").write_text(
        "from langchain_core.tools import tool\nfrom threadhand import read_only\n"
        f"@tool('times')\n{body.format('a')}@read_only\n@tool\n{body.format('b')}@tool\n@read_only\n{body.format('c')}"
    )
    tools, problems = load_operator_tools(tmp_path)
    assert problems == []
    assert {tool.name: tool.risk for tool in tools} == {"times": Risk.ACTS, "b": Risk.READS, "c": Risk.READS}
    assert await call(tools[0], n=4) == "8"


def test_a_problem_costs_only_itself(tmp_path):
    (tmp_path / "a.py").write_text("import sys\nsys.exit('no key')")
    (tmp_path / "b.py").write_text('def grep(): "Mine."\ndef bare(): pass\ndef untyped(x): "X."\ndef fine(): "Fine."')
    (tmp_path / "c.py").write_text('def fine(): "Again."')
    tools, problems = load_operator_tools(tmp_path)
    assert [tool.description for tool in tools] == ["Fine."]
    assert problems == [
        "a.py, line 2: SystemExit: no key",
        "b.py: grep: a built-in tool is called grep. Rename it.",
        "b.py: bare: add a docstring for the model, or start the name with _ if this is no tool.",
        "b.py: untyped: make `x` a named parameter with a type.",
        "c.py: fine: another tool is called fine. Rename it.",
    ]


async def test_loading_again_sees_an_edit(tmp_path):
    assert load_operator_tools(tmp_path / "absent") == ([], [])
    for number in "12":
        (tmp_path / "a.py").write_text(f'def number():\n    "A number."\n    return {number}')
        assert await call(load_operator_tools(tmp_path)[0][0]) == number


def test_the_name_of_a_later_built_in_tool_is_free(tmp_path):
    (tmp_path / "a.py").write_text('def apply_patch(): "Mine."\ndef fetch_url(): "Mine."')
    tools, problems = load_operator_tools(tmp_path)
    assert ([tool.name for tool in tools], problems) == (["apply_patch", "fetch_url"], [])
