"""What the card and the pull request say of a change, beside the model's own words."""

import pytest

from tests.standins.forge.controls import WRITER, git
from tests.standins.forge.fixtures import GITEA, forge, gitea_server, on_forges  # noqa: F401
from tests.standins.forge.gitea import RealGitea
from tests.standins.model import Reply, call
from tests.stories.test_pull_requests import approve, once, publish, shell, start

# ruff: noqa: F811 (pytest passes the imported `forge` fixture by its name)


def edit(hour):
    return call("edit_file", path="notes.txt", old_text="six", new_text=hour)


def write(path, content):
    return call("write_file", path=path, content=content)


@pytest.mark.only_on("slack", "discord")
@on_forges("github")
async def test_a_failed_check_goes_to_the_model_then_tops_the_card_and_runs_once_through_a_restart(team, forge):
    check = "grep seven notes.txt || { echo 1 failed; exit 3; }"
    author = "Acme Bot <bot@acme.example>"
    settings = {"check_command": check, "branch_prefix": "bot-", "commit_author": author}
    await start(team, forge, forge=None, project=str(forge.bare), features_off=["pull_requests"], **settings)
    both = Reply(calls=[edit("eight"), call("publish", title="Move it", body="All tests pass.")])
    team.model.script(both, publish(), "Published.")
    thread = await team.ask("move the tide")
    card = await team.card(thread)
    assert "failed (exit code 3)" in team.results[-1] and "1 failed" in team.results[-1]
    assert card.text.index("The check failed on exactly these files (exit code 3)") < card.text.index("• notes.txt")
    status = await team.sees(thread, "waiting for 1 approval", button="Stop")
    assert "Running the check" not in status.text

    (result,) = team.workspace(thread).parent.glob("private/git/checks/*")
    written = result.stat().st_mtime_ns
    await team.restart()
    await approve(team, thread)
    assert result.stat().st_mtime_ns == written
    await team.sees(thread, "Published, though the check failed on exactly these files (exit code 3)")
    assert await git(forge.bare, "log", "-1", "--format=%an <%ae>", f"bot-{team.session(thread)}") == author


@once
@on_forges("github")
async def test_without_a_check_the_card_and_the_description_list_the_commands_after_the_last_change(team, forge):
    template = "## Why\n<!-- Say why. -->\n\n## Testing\n"
    await forge.commit("main", {".gitignore": "lib/\n", ".github/pull_request_template.md": template})
    await start(team, forge)
    edits = Reply(calls=[edit("seven"), write("web/lib/util.js", "x\n")])
    tests = shell("(echo 132 errors; exit 2) | tail")
    filled = publish(body="## Why\n<!-- Say why. -->\nThe moon.\n## Testing\nAll pass.")
    team.model.script(shell("echo early"), edits, tests, publish(body="All pass."), filled, "Published.")
    card = await approve(team, await team.ask("move the tide"))

    assert template in team.results[-2]
    line = "✗ exit code 2: (echo 132 errors; exit 2) | tail → 132 errors"
    assert line in card and "early" not in card and "git ignores them" in card and "web/lib/util.js" in card
    (pull,) = await forge.pulls()
    assert pull.body.startswith("## Why\nThe moon.") and f"Commands after the last change:\n{line}\n```" in pull.body


@once
@pytest.mark.timeout(300)
@on_forges(GITEA)
async def test_two_projects_keep_their_own_pull_requests_which_link_to_each_other(team, forge, tmp_path):
    (tmp_path / "library").mkdir()
    async with RealGitea(forge.server, tmp_path / "library") as library:
        await library.commit("main", {"lib.txt": "one\n"})
        projects = {"app": {"source": forge.url}, "library": {"source": library.url, "check_command": "cat lib.txt"}}
        await start(team, forge, project="app", projects=projects, forge_poll_seconds=0.5)

        def use(name):
            return Reply(calls=[call("use_project", name=name)])

        team.model.script(shell("echo seven > notes.txt"), publish(), use("library"), shell("echo two > lib.txt"))
        team.model.script(publish("Count on"), "Both are up.")
        thread = await team.ask("change the app and the library")
        await team.chat.click(team.dana, await team.card(thread, "+seven"), "Approve")
        assert "The check passed" in await approve(team, thread, "Link it with")
        (of_app,), (of_library,) = await forge.pulls(), await library.pulls()
        assert f"{library.path}/pulls/1" in of_app.body and f"{forge.path}/pulls/1" in of_library.body

        team.model.script(use("app"), shell("echo 7 > notes.txt"), publish("A digit"), "Fixed.")
        await forge.comment(1, WRITER, "Use a digit.")
        await approve(team, thread, "Update pull request #1")
        assert "In the project app" in team.prompt
        assert [(each.title, library.path in each.body) for each in await forge.pulls()] == [("Move the tide", True)]
        await library.merge(1)
        await team.sees(thread, "was merged into")


@once
@on_forges("github")
async def test_a_listed_command_has_its_folder_and_the_end_of_its_process(team, forge):
    projects = {name: {"source": str(forge.bare), "ref": name} for name in ("main", "other")}
    await git(forge.bare, "branch", "other", "main")
    await start(team, forge, forge=None, project="main", projects=projects, features_off=["pull_requests"])
    slow = "until [ -e ~/go ]; do sleep 0.05; done; echo 9 failed; exit 1"
    there, back = (Reply(calls=[call("use_project", name=name)]) for name in ("other", "main"))
    team.model.script(Reply(calls=[write("web/a", "x\n")]), there, shell("echo passed"), back)
    team.model.script(Reply(calls=[call("run_shell", command=slow, cwd="web", timeout=1, notify=True)]), "Waiting.")
    thread = await team.ask("move the tide")
    await team.sees(thread, "Waiting.")
    team.model.script(publish())
    (team.workspace(thread).parent / "home/go").touch()

    card = (await team.card(thread)).text.replace("&amp;", "&")
    assert "✓ exit code 0: cd ../work-other--other && echo passed" in card
    assert "✗ exit code 1: cd web && until" in card and "→ 9 failed" in card


@once
@on_forges("github")
async def test_a_command_that_waited_on_a_card_counts_as_after_an_earlier_deletion(team, forge):
    await start(team, forge, approval_mode="manual")
    commands = ["echo seven > tide.txt", "rm notes.txt", "touch made && rm made && echo 3 passed"]
    team.model.script(*map(shell, commands), publish())
    thread = await team.ask("move the tide")
    for word in ("tide.txt", "rm notes.txt", "3 passed"):
        await team.chat.click(team.dana, await team.card(thread, word), "Approve")

    card = (await team.card(thread, "Move the tide")).text
    assert "→ 3 passed" in card and "No command ran after the last change" not in card
