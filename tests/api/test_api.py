import asyncio
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import threadhand
from tests.api.pager import Pager, message
from tests.standins.model import ModelStandIn, Reply, call

ROOT = Path(__file__).parents[2]


def python(*words, cwd=None, **env):
    return subprocess.run([sys.executable, *words], cwd=cwd, env=os.environ | env, capture_output=True, text=True)


@pytest.fixture
def project(tmp_path):
    """Somebody's project, whose own modules have common names, and that of a library that Threadhand needs."""
    for file in ("bot/__init__.py", "tools.py", "typer/__init__.py"):
        path = tmp_path / "project" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"print('The project\\'s {file} was imported')")
    return tmp_path / "project"


def test_every_name_can_be_imported_and_is_documented():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/python-api.md").read_text()))
    assert [name for name in threadhand.__all__ if not hasattr(threadhand, name) or name not in documented] == []
    with pytest.raises(AttributeError, match="no attribute 'Sessions'"):
        threadhand.Sessions  # noqa: B018


def test_the_import_loads_nothing_and_a_tool_loads_no_server():
    script = """
import sys, threadhand
print([name for name in sys.modules if name.startswith(("threadhand.", "threadhand_tools", "pydantic", "asyncio"))])
from threadhand import Output, ToolError, read_only
print([name for name in sys.modules if name.startswith(("threadhand.", "sqlalchemy", "aiohttp"))])
"""
    assert python("-c", script).stdout == "[]\n[]\n"


def test_the_module_starts_in_a_project_that_has_the_same_names(project):
    ran = python("-m", "threadhand", "config", "show", cwd=project, PYTHONPATH=".")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.startswith("Setting") and "was imported" not in ran.stdout


def test_the_api_works_in_a_program_that_has_its_own_bot_and_tools(project):
    (project / "typer/__init__.py").unlink()
    ran = python("-c", "import bot, tools, threadhand; print(threadhand.serve.__name__)", cwd=project)
    assert (ran.stdout.splitlines()[-1], ran.stderr) == ("serve", "")


async def test_a_platform_that_does_not_inherit_is_told_to():
    class Matrix:
        name = "matrix"

    with pytest.raises(threadhand.UsageProblem, match=r"class Matrix\(threadhand.Platform\)"):
        await threadhand.serve(threadhand.load_settings(), platforms=[Matrix()])


async def test_an_operators_own_platform_and_tool_are_served():
    home = Path(os.environ["THREADHAND_HOME"])
    (home / "tools").mkdir()
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python-api.md").read_text(), re.DOTALL)[1]
    (home / "tools/orders.py").write_text(example)
    pager = Pager(message("How were January's orders?"))
    async with ModelStandIn() as model:
        model.script(Reply(calls=[call("order_report", month="2025-01")]), "There was one.")
        settings = threadhand.load_settings({**model.settings_for("openai-compatible"), "users": ["dana"]})
        serving = asyncio.create_task(threadhand.serve(settings, platforms=[pager]))
        answer = asyncio.create_task(pager.answer())
        await asyncio.wait([serving, answer], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving
    assert answer.result() == "There was one." and b"One order, for 42.00." in model.requests[-1].body
