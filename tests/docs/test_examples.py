"""What a reader would copy goes through the product's own parsers, and is run where it needs no outside service.

tests/stories/test_manual.py runs the examples that need a bot, and tests/packaging the installs and the compose file.
"""

import asyncio
import os
import re
import shlex
from pathlib import Path

import pytest
import typer

from tests.api.pager import Pager, message
from tests.cli.programs import PROGRAM, environment
from tests.docs.generate import all_commands
from tests.docs.pages import MANUAL, ROOT, blocks, name_of, spans
from tests.standins.model import ModelStandIn
from tests.tools.contexts import call_context
from threadhand.cli.main import app
from threadhand.declarations import declarations
from threadhand.features.skills.catalog import catalog_of
from threadhand.settings.editing import set_value
from threadhand.settings.loading import load_settings
from threadhand_tools.aliases import BUILT_IN_ARGUMENTS
from threadhand_tools.files.skill_files import SkillFile, header_of
from threadhand_tools.mcp.config import read_config
from threadhand_tools.operator import load_operator_tools
from threadhand_tools.tool import ToolError


def examples(language):
    found = [pytest.param(text, id=name_of(page)) for page in MANUAL for text in blocks(page, language)]
    assert found
    return found


@pytest.fixture
def home():
    return Path(os.environ["THREADHAND_HOME"])


@pytest.mark.parametrize(
    "text", [*examples("toml"), pytest.param((ROOT / "config/config.toml").read_text(), id="config")]
)
def test_settings_load(text, home):
    (home / "config.toml").write_text(text)
    assert load_settings().model_fields_set > {"home", "environ"}


@pytest.mark.parametrize("text", examples("json"))
def test_mcp_servers_load(text, home):
    (home / "mcp.json").write_text(text)
    config = read_config(home, dict.fromkeys(re.findall(r"\$\{([A-Z_]+)", text), "a-value-of-the-readers"))
    assert config.entries and config.problems == []


@pytest.mark.parametrize("text", examples("markdown"))
def test_skills_load(text):
    catalog = catalog_of([SkillFile(".agents/skills/release/SKILL.md", header_of(text.encode()))])
    assert list(catalog.skills) == ["release"]


async def test_the_operators_tool_runs(tmp_path):
    (tmp_path / "orders.py").write_text(blocks(ROOT / "docs/python-api.md", "python")[0])
    (tool,), problems = load_operator_tools(tmp_path)
    output = await (await tool.plan({"month": "2025-01"}, call_context())).run()
    assert (problems, [file.name for file in output.uploads]) == ([], ["orders.csv"])
    with pytest.raises(ToolError, match="YYYY-MM"):
        await (await tool.plan({"month": "May"}, call_context())).run()


async def test_the_program_with_its_own_platform_answers(monkeypatch):
    names, pager = {}, Pager(message("Are you there?"))
    exec(blocks(ROOT / "docs/python-api.md", "python")[1], names)
    async with ModelStandIn() as model, asyncio.TaskGroup() as tasks:
        model.script("Yes.")
        for key, value in {**model.settings_for("openai-compatible"), "users": "dana"}.items():
            monkeypatch.setenv(f"THREADHAND_{key.upper()}", value)
        serving = tasks.create_task(names["main"](pager))
        assert await pager.answer() == "Yes."
        serving.cancel()


async def test_the_contributors_tool_runs():
    async def restart(service):
        return f"Restarted {service}."

    names = {"restart": restart}
    exec(blocks(ROOT / "CONTRIBUTING.md", "python")[0], names)
    plan = await names["tool"].plan({"service": "web"}, call_context())
    assert (await plan.run()).text == "Restarted web."


def command_lines(page):
    """The words after `threadhand` in each line of a script, and whether the line is meant to be whole."""
    scripts = [line for text in blocks(page, "sh") for line in text.splitlines()]
    for line in scripts:
        if found := re.match(r"(?:docker compose .* |.*/bin/)?threadhand ([^>]+)", line):
            yield shlex.split(found[1], comments=True), True
    for span in spans(page):
        if re.match(r"threadhand [a-z-]", span):
            yield shlex.split(span)[1:], False


@pytest.mark.parametrize("page", [page for page in MANUAL if any(command_lines(page))], ids=name_of)
def test_command_lines_parse(page):
    for words, is_whole in command_lines(page):
        command = typer.main.get_command(app)
        while words and words[0][0] != "-" and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        if is_whole:
            command.make_context("threadhand", words)
        else:
            options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
            assert {word for word in words if word.startswith("--")} <= options, words


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "start", "shows"),
    [
        ("settings", "threadhand config", "contained"),
        ("database", "threadhand backup", "threadhand.tgz"),
        ("terminal", 'threadhand run "', "A project."),
    ],
)
async def test_scripts_run(page, start, shows, home, tmp_path):
    (script,) = [text[text.index(start) :] for text in blocks(ROOT / f"docs/{page}.md", "sh") if start in text]
    # The reader has a terminal in which to confirm a restore, and a session of their own to go on with.
    script = script.replace("/backups", str(tmp_path)).replace("restore", "restore --yes")
    script = re.sub(r"threadhand run --session .*", "cat about.md", script)
    async with ModelStandIn() as model:
        model.script("A project.")
        for key, value in model.settings_for("openai-compatible").items():
            set_value(home, key, value)
        env = environment({"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"})
        shell = await asyncio.create_subprocess_exec("sh", "-ec", script, cwd=tmp_path, env=env, stdout=-1)
        out, _ = await shell.communicate()
    assert shell.returncode == 0 and shows in out.decode()


async def test_the_chat_commands_exist():
    typed = {span[1:].split()[0] for page in MANUAL for span in spans(page) if re.match(r"![a-z]", span)}
    assert "stop" in typed and typed - {command.name for command in await all_commands()} <= {"aside"}


def test_the_make_targets_exist():
    lines = [line for page in MANUAL for text in [*blocks(page, "sh"), *spans(page)] for line in text.splitlines()]
    # `make deploy` is a project's, in an example of a rule.
    named = {found[1] for line in lines if (found := re.match(r"make ([a-z-]+)", line))} - {"deploy"}
    assert "run" in named and named <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def test_the_listed_tools_exist():
    table = "".join(re.findall(r"^\|.*", (ROOT / "docs/tools.md").read_text().partition("\n## ")[0], re.MULTILINE))
    declared = {*BUILT_IN_ARGUMENTS, *(name for each in declarations().values() for name in each.tools)}
    assert set(re.findall(r"`(\w+)`", table)) - declared == {"find_tools", "stay_silent"}
