"""What the model is told of where it is."""

import json

import pytest

from tests.standins.model import Reply, call
from tests.tools.workspace.conftest import Upstream, write

pytestmark = pytest.mark.only_on("slack")


@pytest.mark.only_on("slack", "discord")
async def test_the_model_is_told_where_it_is(team, project):
    write(project, {"AGENTS.md": "Use tabs.\n"})
    projects = {
        "tides": {"source": str(project), "description": "Tide tables.", "allowed_hosts": ["charts.example"]},
        "web": {"source": "/srv/web", "description": "The site."},
        "payroll": {"source": "/srv/payroll", "channels": [team.chat.channel("hr").channel]},
    }
    await team.start(project="tides", projects=projects, sandbox_network="allowlist", instructions="Answer in French.")
    await team.turn("hi", "Salut.")
    await team.turn("hi", "Salut.", by=team.sam)

    first, second = (request.system for request in team.model.requests)
    assert first == second
    facts = [
        "git",
        "Hosts to download from: charts.example.",
        "$SCRATCH is for",
        "waits for a person",
        f"You are in {team.chat.name.capitalize()}.",
        "Answer in French.",
        "Other projects:\n- web: The site.\n\n",
        "Project: tides. Tide tables.\nBranch: main",
        "./ AGENTS.md notes.txt",
        "Use tabs.",
    ]
    places = [first.index(fact) for fact in facts]
    assert places == sorted(places)
    assert "payroll" not in first
    assert str(project) not in first


TEAMWORK_FEATURES = ["read_chat", "search_threads", "notes", "skills", "schedules"]


async def prompt_bytes(team, features_off=()):
    team.environ["GITHUB_TOKEN"] = "a-token-for-no-forge"
    projects = {name: {"source": f"https://github.invalid/acme/{name}.git"} for name in ("app", "web")}
    await team.start(
        project="app", projects=projects, forge="github", sandbox_network="allowlist", features_off=list(features_off)
    )
    await team.turn("hi", "Hello.")
    (request,) = team.model.requests
    assert {"use_project", "pull_request", "fetch_url", "preview"} <= set(request.tools)
    schemas = json.dumps([tool["function"] for tool in request.json["tools"]], separators=(",", ":"))
    return len(f"{request.system}{schemas}".encode())


@pytest.mark.parametrize(("features_off", "most"), [(TEAMWORK_FEATURES, 11_000), ([], 13_000)], ids=["coding", "all"])
async def test_the_prompt_and_schemas_stay_small(team, features_off, most):
    assert await prompt_bytes(team, features_off) < most


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("gpt-5.2", "apply_patch"),
        ("openai/o3", "apply_patch"),
        ("claude-opus-4", "edit_file"),
        ("kimi-k2", "edit_file"),
    ],
)
async def test_a_model_is_offered_its_own_editing_tool_and_may_call_either(team, project, name, offered):
    models = {"mine": team.model.settings_for() | {"model": name}}
    await team.start(project=str(project), approval_mode="auto", models=models, model="mine")
    patch = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch"
    calls = [call("apply_patch", patch=patch), call("edit_file", path="notes.txt", old_text="six", new_text="ten")]
    thread = await team.turn("go", Reply(calls=calls), "Done.")
    assert {"apply_patch", "edit_file"} & set(team.model.requests[0].tools) == {offered}
    assert (team.workspace(thread) / "new.txt").exists()
    assert "ten" in (team.workspace(thread) / "notes.txt").read_text()


async def test_a_folders_instructions_arrive_once_and_again_after_a_fresh_start(team, tmp_path):
    upstream = Upstream(tmp_path)
    files = {"api/AGENTS.md": "Mind the gap.", "api/a": "a", "api/b": "b", "web/CLAUDE.md": "No frames.", "top": "top"}
    upstream.commit({**files, "ops/AGENTS.md": "The combination.", "ops/a": "a"})
    await team.start(project=str(upstream.bare), rules=[{"action": "deny", "path": "ops/AGENTS.md"}])

    def read(*paths):
        return Reply(calls=[call("read_file", path=path) for path in paths])

    thread = await team.turn("look", read("top"), read("api/a", "api/b", "ops/a"), read("api/b"), "Seen.")
    assert [team.prompt.count(text) for text in ("Mind the gap.", "No frames.", "combination")] == [1, 0, 0]
    assert "Mind the gap." not in team.results[0]
    await team.restart()
    await team.turn("more", read("api/a"), Reply(calls=[call("list_directory", path="web")]), "Seen.", place=thread)
    assert [team.prompt.count(text) for text in ("Mind the gap.", "No frames.")] == [1, 1]

    await team.chat.say(team.dana, thread, "!new")
    await team.sees(thread, "A fresh start")
    await team.turn("again", read("api/a"), "Seen.", place=thread)
    assert "Mind the gap." in team.results[0]
