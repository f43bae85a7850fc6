import sys

import pytest

from tests.tools.mcp.rig import Rig
from tests.tools.mcp.servers import FOLDER
from threadhand.policy.tool_names import replaced_built_ins, unknown_tool_names
from threadhand.settings.loading import load_settings
from threadhand_tools.operator import load_operator_tools


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path)
    await rig.start()
    yield rig
    await rig.close()


def unknown(rig, *names, own=()):
    settings = load_settings({"rules": [{"action": "deny", "tool": name} for name in names]})
    return [problem.split('"')[1] for problem in unknown_tool_names(settings, own, rig.hub)]


async def test_a_misspelt_name_is_reported_with_its_place_and_the_nearest_name(rig):
    rules = [{"action": "deny", "path": "secrets"}, {"action": "deny", "tool": "run_shel"}]
    settings = load_settings({"rules": rules, "channels": {"C034GHIJKL": {"tools": ["grep", "zzz"]}}})
    assert unknown_tool_names(settings, (), rig.hub) == [
        'rules[2] names "run_shel", which matches no tool, so it has no effect. Did you mean run_shell?',
        'channels.C034GHIJKL.tools names "zzz", which matches no tool, so it has no effect. '
        "`threadhand tools` lists the tools.",
    ]


async def test_globs_sources_letter_case_and_optional_tools_all_match(rig):
    assert unknown(rig, "*", "*_file", "Run_Shell", "built-in", "operator", "screenshot", "*_fil") == ["*_fil"]


async def test_only_a_server_that_has_listed_its_tools_can_lack_one(rig):
    raw = {"command": sys.executable, "args": [str(FOLDER / "raw.py"), "2025-11-25"]}
    await rig.start(raw=raw, down={"command": "no-such-program"}, off={"command": "x", "disabled": True})
    names = ("raw", "raw__odd", "raw__even", "down", "down__any", "do*", "off__any", "other__any")
    assert unknown(rig, *names) == ["raw__even", "other__any"]


async def test_an_operators_tools_count_and_may_take_a_newer_built_in_name(rig, tmp_path):
    (tmp_path / "own.py").write_text('def deploy():\n    "Deploy."\ndef fetch_url():\n    "Fetch."\n')
    own, problems = load_operator_tools(tmp_path)
    assert (problems, unknown(rig, "deploy", own=own), unknown(rig, "deploy")) == ([], [], ["deploy"])
    assert replaced_built_ins(own) == ["fetch_url"]
