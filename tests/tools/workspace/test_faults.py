import asyncio
import json
import shutil

import pytest

from tests.tools.workspace.conftest import contents, git, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import pack_idle
from threadhand_tools.workspace.git import mirror
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.working_copy import no_report
from threadhand_tools.workspace.workspace import News

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture
async def silent_remote():
    """Accepts a connection and never answers. Gives its URL, and the connections as they arrive."""
    connections = asyncio.Queue()
    server = await asyncio.start_server(lambda *streams: connections.put_nowait(streams), "127.0.0.1", 0)
    yield f"git://127.0.0.1:{server.sockets[0].getsockname()[1]}/app.git", connections
    server.close()
    while not connections.empty():
        connections.get_nowait()[1].close()


async def test_a_silent_remote_shows_progress_and_cancelling_ends_git(thread, upstream, silent_remote):
    url, connections = silent_remote
    a, reports = thread(upstream.project), []
    await a.prepare()
    switching = asyncio.create_task(a.workspace.open(Project(url), reports.append))
    async with asyncio.timeout(20):
        reader, writer = await connections.get()
        assert reports == ["Fetching the project…"]
        switching.cancel()
        await reader.read()  # This returns when git's end of the connection closes.
    writer.close()
    await asyncio.wait([switching])
    assert await a.workspace.wait_for_files(no_report) == News()
    assert contents(a.root) == contents(upstream.clone)


async def test_a_silent_remote_is_given_up_at_the_limit_for_all_who_wait(thread, silent_remote, monkeypatch):
    url, connections = silent_remote
    monkeypatch.setattr(mirror, "FIRST_ANSWER_SECONDS", 1)
    waits = [thread(Project(url), name).workspace.wait_for_files(no_report) for name in "abc"]
    for error in await asyncio.gather(*waits, return_exceptions=True):
        assert isinstance(error, ToolError)
        assert "could not be fetched: no answer in 1 seconds" in str(error)
    assert connections.qsize() <= 1


@pytest.mark.parametrize("then", ["nothing", "a command runs", "it is packed"])
async def test_a_deleted_workspace_is_restored_from_the_newest_snapshot(thread, upstream, home, then):
    a = thread(Project(str(upstream.bare), setup_command="echo key > .env"))
    await a.prepare()
    before = await a.workspace.snapshot()
    await a.sh("echo two > app.py; ln -s app.py link; rm docs/guide.md")
    await a.changed(before)
    files = contents(a.root)
    shutil.rmtree(a.root)
    if then == "a command runs":
        await a.sh("true")
    elif then == "it is packed":
        assert await pack_idle(home / "workspaces", 0) == 1

    news = await a.workspace.wait_for_setup(no_report)

    assert "restored from the newest snapshot" in news.notice
    assert news.notice in news.note
    assert await a.workspace.wait_for_files(no_report) == News()
    assert contents(a.root) == files
    assert await a.sh("git status -sb") == "## threadhand/a\n M app.py\n D docs/guide.md\n?? link"
    assert (await a.plan("publish", title="Two")).preview.paths == ("app.py", "docs/guide.md", "link")


async def test_a_restored_workspace_keeps_what_it_had_merged_and_published(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    upstream.commit({"theirs.py": "new\n"})
    await a.call("sync")
    await a.sh("git merge origin/trunk; echo two > app.py")
    await a.workspace.snapshot()
    shutil.rmtree(a.root)
    plan = await a.plan("publish", title="Two")
    assert plan.preview.paths == ("app.py",)
    await plan.run()
    shutil.rmtree(a.root)
    await a.prepare()
    assert await a.sh("git fsck --no-dangling; git status --short; git log -1 --format=%s") == "Two"


async def test_a_workspace_that_a_command_emptied_is_left_empty(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    before = await a.workspace.snapshot()
    await a.sh("rm -rf .git .gitignore *")
    assert await a.workspace.wait_for_files(no_report) == News()
    assert contents(a.root) == {}
    undone = await a.undo(before)
    assert undone.files == [".gitignore", "app.py", "docs/guide.md"]
    assert "its branch did not go back" in undone.notes[0]


async def test_an_undo_that_is_repeated_after_a_kill_reports_every_file(thread, upstream, monkeypatch):
    async def killed(self, position):
        raise asyncio.CancelledError

    a = thread(upstream.project)
    before = await a.workspace.snapshot()
    await a.sh("echo two > app.py; touch new; git add .; git commit -qm Two")
    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr(Checkout, "return_to", killed)
        await a.undo(before, name="7")

    restarted = thread(upstream.project)
    assert (await restarted.undo(before, name="7")).files == ["app.py", "new"]
    assert await a.sh("git status --short; git log --format=%s") == "Change files"
    assert (await restarted.undo(before, name="9")).files == []


async def test_undo_clears_the_locks_that_a_killed_git_left(thread, upstream):
    a = thread(upstream.project)
    before = await a.workspace.snapshot()
    await a.sh("echo two > app.py; git commit -qam Two; touch .git/{index,HEAD,refs/heads/threadhand/a}.lock")
    assert (await a.undo(before)).notes == []
    assert await a.sh("git status --short; git log --format=%s") == "Change files"


async def test_an_undo_back_to_what_was_published_does_not_ask_for_another_publish(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    before = await a.workspace.snapshot()
    await a.sh("echo three > app.py")
    undone = await a.undo(before)
    assert (undone.files, undone.notes) == (["app.py"], [])


async def test_undo_after_publish_says_that_the_branch_keeps_the_change(thread, upstream):
    a = thread(upstream.project)
    before = await a.workspace.snapshot()
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")

    (note,) = (await a.undo(before)).notes

    assert "threadhand/a has not changed, and still has all that was published" in note
    assert git(upstream.bare, "show", "threadhand/a:app.py") == "two"
    await a.call("publish", title="Take it back")
    assert git(upstream.bare, "show", "threadhand/a:app.py") == "one"


async def test_a_copy_that_holds_its_own_objects_still_opens_and_is_restored(thread, upstream):
    """Copies were made like this before they borrowed the mirror's objects."""
    a = thread(upstream.project)
    private, commit = a.folders.private / "git", git(upstream.bare, "rev-parse", "trunk")
    git(upstream.bare, "clone", "--bare", upstream.bare, private)
    git(upstream.bare, "clone", upstream.bare, a.root)
    record = {"source": str(upstream.bare), "target": "trunk", "base": commit, "tip": commit, "pushed": []}
    write(private, {"record.json": json.dumps(record), "stage/index": (a.root / ".git/index").read_bytes()})

    assert "docs/ guide.md" in (await a.overview()).text
    await a.sh("echo two > app.py")
    assert b"+two" in await a.diff()
    shutil.rmtree(a.root)
    await a.prepare()
    assert await a.sh("git fsck; git status --short") == " M app.py"
