"""A thread's copies of several projects."""

from dataclasses import replace

import pytest

from tests.tools.contexts import call_context
from tests.tools.workspace.conftest import contents, guard, write
from threadhand_tools.sandbox.guarded import guarded_files
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace import workspace
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.working_copy import no_report

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture
def notes(tmp_path):
    write(tmp_path / "notes", {"plan": "one"})
    return Project(str(tmp_path / "notes"), name="Notes")


async def test_a_repository_is_copied_once_however_it_is_written_and_a_failure_leaves_nothing(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    for same in (Project(f"file://{upstream.bare}/"), replace(upstream.project, ref="trunk")):
        assert (await a.workspace.open(same, no_report)).folder == "work"
    with pytest.raises(ToolError, match="typo"):
        await a.workspace.open(replace(upstream.project, ref="typo"), no_report)
    assert list(a.root.parent.glob("work*")) == [a.root]


async def test_an_opening_that_is_repeated_after_a_crash_finds_its_copy_and_no_other(thread, upstream, notes):
    a = thread()
    await a.sh("echo mine > draft")
    await a.prepare()
    folders = [
        (await thread().workspace.open(project, no_report)).folder
        for project in (notes, notes, replace(upstream.project, name=notes.name))
    ]
    assert folders == ["work-notes", "work-notes", "work-notes-2"]
    assert contents(a.root) == {"draft": b"mine\n"}


async def test_a_second_name_for_a_repository_brings_its_own_setup_command(thread, upstream):
    a, docs = thread(upstream.project), replace(upstream.project, setup_command="touch ~/built")
    await a.prepare()
    await a.workspace.open(docs, no_report)
    await thread(docs).prepare()
    assert (a.folders.home / "built").exists()


async def test_a_thread_holds_a_limited_number(thread, upstream, notes, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_PROJECTS", 1)
    a = thread(upstream.project)
    await a.prepare()
    with pytest.raises(ToolError, match="Start another thread"):
        await a.workspace.open(notes, no_report)


async def test_a_setup_command_that_could_see_another_copy_leaves_no_downloads(thread, upstream, notes, home):
    project = replace(upstream.project, setup_command="mkdir -p ~/.cache; cp ../work/plan ~/.cache")
    a = thread(copies={"work-app": project, "work": notes})
    await a.workspace.wait_for_files(no_report)
    assert "has run" in await a.prepare()
    assert list(home.glob("projects/*.downloads/*")) == []


async def test_the_sandbox_can_hide_the_guarded_files_of_every_copy(thread, upstream, notes):
    a = thread(copies={"work-notes": notes, "work": upstream.project})
    await a.prepare()
    hidden = guarded_files(a.folders, call_context(may_read=guard("docs/guide.md")))
    assert {a.root.with_name("work") / name for name in ("docs/guide.md", ".git")} <= set(hidden)
