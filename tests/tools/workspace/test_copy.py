import asyncio
import os
from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import contents, git, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.copy import build
from threadhand_tools.workspace.git.mirror import Mirror
from threadhand_tools.workspace.project import Project, no_credentials
from threadhand_tools.workspace.working_copy import no_report

pytestmark = pytest.mark.needs("bwrap")


async def test_a_copy_is_a_clean_clone_that_is_made_once(thread, upstream):
    a, reports = thread(upstream.project), []
    assert "fresh copy" in (await a.workspace.wait_for_setup(reports.append)).note
    assert contents(a.root) == contents(upstream.clone)
    assert await a.sh("git status --short --branch; git log --format=%s") == "## threadhand/a\nChange files"
    assert await a.diff() == b""

    await a.sh("echo mine > app.py")
    assert (await thread(upstream.project).workspace.wait_for_setup(reports.append)).note == ""
    assert (a.root / "app.py").read_text() == "mine\n"
    assert reports[0] == "Fetching the project…"
    assert reports.count("Copying the project…") == 1


async def test_each_copy_is_freshly_fetched_and_shares_no_file(thread, upstream):
    await thread(upstream.project).prepare()
    upstream.commit({"app.py": "two\n"})
    threads = [thread(upstream.project, name) for name in "bcd"]
    await asyncio.gather(*(each.prepare() for each in threads for _ in range(2)))
    assert [(each.root / "app.py").read_text() for each in threads] == ["two\n"] * 3
    assert {path.stat().st_nlink for path in threads[0].root.rglob("*") if path.is_file()} == {1}


@pytest.mark.parametrize("kind", ["branch", "tag", "commit", "detached checkout", "shallow checkout"])
async def test_a_copy_starts_where_it_is_told(thread, upstream, tmp_path, kind):
    upstream.commit({"app.py": "next\n"}, "next")
    git(upstream.bare, "tag", "-am", "v2", "v2", "next")
    git(upstream.clone, "checkout", "--detach")
    git(tmp_path, "clone", "--depth=1", "--branch=next", f"file://{upstream.bare}", "shallow")
    project = {
        "branch": replace(upstream.project, ref="next"),
        "tag": replace(upstream.project, ref="v2"),
        "commit": replace(upstream.project, ref=git(upstream.bare, "rev-parse", "--short", "next")),
        "detached checkout": Project(str(upstream.clone)),
        "shallow checkout": Project(str(tmp_path / "shallow")),
    }[kind]
    a = thread(project)
    await a.prepare()
    assert await a.sh("cat app.py; git status --short") == "next"


async def test_a_plain_folder_is_copied_without_ignored_files_or_the_bots_home(thread, tmp_path):
    folder = tmp_path / "my notes"
    files = {".gitignore": b".env\n", "a b/é.txt": b"\xef\xbb\xbfone\r\n", "lib/x": b"x"}
    write(folder, {**files, ".env": "key", "bot [1]/config.toml": "key"})
    git(folder / "lib", "init")
    a = thread(Project(f" {folder} "), bot=folder / "bot [1]")
    await a.prepare()
    assert contents(a.root) == files

    write(folder, {"new.txt": "new"})
    assert "1 new commit" in (await a.call("sync")).text
    assert await a.sh("git merge -q origin/main; cat new.txt") == "new"


async def test_a_bad_project_names_the_cause_and_a_retry_works(thread, upstream, tmp_path, home):
    for project, cause in [
        (Project(str(tmp_path / "typo")), "not a folder or a git URL"),
        (Project(f"file://{tmp_path}/typo"), "could not be fetched"),
        (Project(str(home)), "the bot's own folder"),
        (replace(upstream.project, ref="main"), "no branch, tag or commit 'main'.*: trunk"),
        (replace(upstream.project, ref="--all"), "no branch, tag or commit"),
    ]:
        with pytest.raises(ToolError, match=cause):
            await thread(project).prepare()
    assert "fresh copy" in await thread(upstream.project).prepare()


async def test_setup_runs_once_in_the_sandbox_and_its_failure_reaches_the_model_and_the_thread(thread, upstream, home):
    write(home, {"config.toml": "key"})
    a = thread(replace(upstream.project, setup_command=f"echo ran >> ~/log; cat {home}/config.toml"))
    news = await a.workspace.wait_for_setup(no_report)
    assert "failed (exit code 1)" in news.note
    assert "No such file" in news.note
    assert "setup command failed" in news.notice
    assert await a.prepare() == ""
    assert (a.folders.home / "log").read_text() == "ran\n"


async def test_an_interrupted_setup_runs_again(thread):
    project = Project(setup_command="test -e begun || { touch begun; sleep 600; }")
    a = thread(project)
    preparing = asyncio.create_task(a.prepare())
    async with asyncio.timeout(60):
        while not (a.root / "begun").exists():
            await asyncio.sleep(0.02)
    preparing.cancel()
    await a.workspace.stop_setup()
    await asyncio.wait([preparing])
    assert "has run" in await thread(project).prepare()


@pytest.mark.parametrize("reached", ["half built", "built", "half moved"])
async def test_a_crash_leaves_no_half_copy(thread, upstream, home, reached):
    a = thread(upstream.project)
    a.folders.create()
    mirror = Mirror(home / "projects", str(upstream.bare), {"PATH": os.environ["PATH"]}, [], credentials=no_credentials)
    await build(
        a.folders, mirror, "", "threadhand/a", "", submodule_mirrors=[], may_share_downloads=False, report=no_report
    )
    built = a.folders.private / "built"
    if reached == "half built":
        (built / "work/app.py").unlink()
        built.rename(a.folders.private / "building")
    elif reached == "half moved":
        (built / "work").rename(a.root)
    await a.prepare()
    assert contents(a.root) == contents(upstream.clone)
    assert await a.diff() == b""


async def test_a_setup_command_that_asks_a_question_fails_at_once(thread):
    assert "failed (exit code 1)" in await thread(Project(setup_command="read -p 'Go on? ' answer")).prepare()


async def test_git_in_the_workspace_ignores_what_publishing_ignores(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    assert await a.sh("mkdir .venv node_modules; touch .venv/a node_modules/a new; git status --short") == "?? new"
