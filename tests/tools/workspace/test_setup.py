import asyncio
from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import contents, until, write
from tests.tools.workspace.packages import package_registry
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.working_copy import no_report

pytestmark = pytest.mark.needs("bwrap")

WAIT_FOR_GO = "echo ran >> ~/log; echo halfway; until test -e $SCRATCH/go; do sleep 0.02; done"
INSTALL = "test -e ~/.cache/package || { echo downloaded > ~/log; mkdir -p ~/.cache; cp app.py ~/.cache/package; }"


def has_downloaded(thread):
    return (thread.folders.home / "log").exists()


@pytest.fixture
def project(upstream):
    upstream.commit({"web/pnpm-lock.yaml": "one"})
    return replace(upstream.project, setup_command=INSTALL)


async def test_the_files_can_be_read_while_setup_runs_and_it_runs_once_for_all_who_wait(thread, upstream):
    project, reports = replace(upstream.project, setup_command=WAIT_FOR_GO), []
    a, on_another_worker = thread(project), thread(project)
    assert "fresh copy" in (await a.workspace.wait_for_files(no_report)).note
    assert not a.workspace.setting_up
    a.workspace.start_setup()
    await until((a.folders.home / "log").exists)
    waits = [
        asyncio.create_task(each.workspace.wait_for_setup(reports.append)) for each in (a, a, a, on_another_worker)
    ]
    await until(lambda: "Running the project's setup command… `halfway`" in reports)

    await a.workspace.wait_for_files(no_report)
    assert (await a.overview()).text
    waits.pop(0).cancel()
    assert not any(wait.done() for wait in waits)

    write(a.folders.scratch, {"go": ""})
    notes = [news.note for news in await asyncio.gather(*waits) if news.note]
    assert notes == [f"The setup command `{WAIT_FOR_GO}` has run."]
    assert (a.folders.home / "log").read_text() == "ran\n"
    assert not a.workspace.setting_up


async def test_a_stopped_setup_runs_again_and_no_note_is_lost(thread, upstream):
    a = thread(replace(upstream.project, setup_command=WAIT_FOR_GO))
    waiting = asyncio.create_task(a.workspace.wait_for_setup(no_report))
    await until((a.folders.home / "log").exists)
    await a.workspace.stop_setup()
    with pytest.raises(ToolError, match="was stopped"):
        await waiting
    write(a.folders.scratch, {"go": ""})
    note = (await a.workspace.wait_for_setup(no_report)).note
    assert "fresh copy" in note
    assert "has run" in note
    assert (a.folders.home / "log").read_text() == "ran\nran\n"


async def test_a_later_thread_gets_its_own_copy_of_the_downloads_until_a_lock_file_changes(thread, upstream, project):
    a, b, c, d = (thread(project, name) for name in "abcd")
    await a.prepare()
    await a.sh("echo planted > ~/.cache/package")
    upstream.commit({"app.py": "two\n"})
    await b.prepare()
    await b.sh("echo planted > ~/.cache/package")
    await c.prepare()
    upstream.commit({"web/pnpm-lock.yaml": "two"})
    await d.prepare()

    assert [has_downloaded(each) for each in (a, b, c, d)] == [True, False, False, True]
    assert (c.folders.home / ".cache/package").read_text() == "one\n"


async def test_no_command_can_see_the_saved_downloads(thread, project, home):
    a = thread(project)
    await a.prepare()
    (saved,) = home.glob("projects/*.downloads/*/.cache/package")
    assert (await a.call("run_shell", command=f"test -e {saved}")).failed


@pytest.mark.parametrize("how", ["another branch", "edit", "ignored file", "home", "scratch", "failure", "no sandbox"])
async def test_only_a_clean_setup_of_the_configured_branch_leaves_downloads(thread, upstream, project, home, how):
    upstream.commit({"app.py": "theirs\n"}, "theirs")
    changes = {
        "another branch": {"ref": "theirs", "configured_ref": ""},
        "failure": {"setup_command": f"{INSTALL}; false"},
    }
    a = thread(replace(project, **changes.get(how, {})), sandboxed=how != "no sandbox")
    await a.workspace.wait_for_files(no_report)
    planted = {"edit": "work/app.py", "ignored file": "work/.env", "home": "home/.npmrc", "scratch": "scratch/x.js"}
    if how in planted:
        write(a.root.parent, {planted[how]: "planted"})
    await a.prepare()
    assert has_downloaded(a)
    assert list(home.glob("projects/*.downloads/*")) == []


async def test_another_branch_starts_from_the_configured_branchs_downloads(thread, upstream, project):
    upstream.commit({"app.py": "theirs\n"}, "theirs")
    await thread(project).prepare()
    b = thread(replace(project, ref="theirs", configured_ref=""), "b")
    await b.prepare()
    assert not has_downloaded(b)


async def test_downloads_are_not_copied_through_a_link_in_the_threads_home(thread, project, tmp_path):
    await thread(project).prepare()
    b = thread(name="b")
    (tmp_path / "elsewhere").mkdir()
    await b.prepare()
    await b.sh(f"rm -rf ~/.cache; ln -s {tmp_path}/elsewhere ~/.cache")
    await thread(name="b", copies={"work-app": project, "work": Project()}).prepare()
    assert contents(tmp_path / "elsewhere") == {}


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["pip", pytest.param("pnpm", marks=pytest.mark.needs("pnpm"))])
async def test_a_second_threads_setup_downloads_nothing(thread, upstream, manager):
    async with package_registry() as registry:
        example = registry.examples[manager]
        upstream.commit(example.files)
        for name in "ab":
            each = thread(replace(upstream.project, setup_command=example.setup_command), name)
            assert (await each.prepare()).endswith("has run.")
            assert await each.sh(example.check) == "six"
            assert len(registry.downloads) == 1
            assert await each.diff() == b""
