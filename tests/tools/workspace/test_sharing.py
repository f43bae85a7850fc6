"""Copies borrow the mirror's git objects."""

import os
import random
import shutil

import pytest

from tests.tools.workspace.conftest import Upstream, contents, git, write
from threadhand_tools.workspace.cleanup import pack_idle
from threadhand_tools.workspace.git import shared_objects
from threadhand_tools.workspace.project import Project

pytestmark = pytest.mark.needs("bwrap")


def object_files(folder):
    return [path for path in folder.rglob("*") if path.is_file() and "info" not in path.parts[-2:]]


async def test_a_copy_holds_no_object_of_its_own_and_no_command_can_write_a_shared_one(thread, upstream, home):
    a = thread(upstream.project)
    await a.prepare()
    assert object_files(a.root / ".git/objects") == object_files(a.folders.private / "git/objects") == []
    shared = object_files(a.folders.history)
    assert {path.stat().st_nlink for path in shared} == {2}
    before = contents(a.folders.history)

    for attempt in ("chmod u+w $f && echo x >> $f", "rm -f $f", "ln $f mine", "touch $f.new"):
        assert (await a.call("run_shell", command=f"f={shared[0]}; {attempt}")).failed, attempt

    assert contents(a.folders.history) == before
    assert await a.sh(
        "git gc -q --prune=now; git fsck; git show trunk:app.py; git rev-parse --abbrev-ref origin/HEAD"
    ) == ("one\norigin/trunk")


async def test_a_thread_cannot_read_another_projects_objects(thread, upstream, tmp_path, home):
    (tmp_path / "other").mkdir()
    other = Upstream(tmp_path / "other")
    other.commit({"plans.txt": "merger"})
    a, b = thread(upstream.project), thread(other.project, "b")
    await a.prepare()
    await b.prepare()
    places = [*(home / "projects").glob("*.git/objects"), *b.folders.history.iterdir()]
    read = f"GIT_ALTERNATE_OBJECT_DIRECTORIES={':'.join(map(str, places))} git cat-file -p "
    read += git(other.bare, "rev-parse", "trunk:plans.txt")
    assert not (await b.call("run_shell", command=read)).failed
    assert (await a.call("run_shell", command=read)).failed


async def test_a_copy_outlives_a_force_push_and_the_pruning_and_removal_of_the_mirror(thread, upstream, home):
    a = thread(upstream.project)
    before = await a.workspace.snapshot()
    git(upstream.clone, "checkout", "--orphan", "rewritten")
    git(upstream.bare, "update-ref", "-d", "refs/heads/trunk")
    upstream.commit({"app.py": "rewritten\n"})
    await thread(upstream.project, "b").prepare()
    (cached,) = (home / "projects").glob("*.git")
    git(cached, "gc", "--prune=now")
    shutil.rmtree(home / "projects")

    assert await a.sh("git fsck; git show HEAD:app.py; echo two > app.py") == "one"
    assert b"-one\n+two\n" in await a.diff()
    assert await a.restore(before) == ["app.py"]


async def test_a_packed_copy_opens_after_the_home_has_moved_or_its_history_is_lost(thread, upstream, home, tmp_path):
    await thread(upstream.project).prepare()
    await pack_idle(home / "workspaces", 0)
    moved = thread(upstream.project, bot=home.rename(tmp_path / "moved"))
    for _ in range(2):
        await moved.prepare()
        assert await moved.sh("git status --short; git show HEAD:app.py") == "one"
        assert await moved.diff() == b""
        shutil.rmtree(moved.folders.history)


async def test_objects_are_copied_where_they_cannot_be_linked(thread, upstream, monkeypatch):
    def another_file_system(source, target):
        raise OSError(18, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", another_file_system)
    a = thread(upstream.project)
    await a.prepare()
    assert await a.sh("git fsck; git show HEAD:app.py") == "one"


async def test_many_small_fetches_do_not_pile_up_in_the_mirror(thread, upstream, home, monkeypatch):
    monkeypatch.setattr(shared_objects, "MAX_OBJECT_FILES", 4)
    a = thread(upstream.project)
    await a.prepare()
    for number in range(4):
        upstream.commit({"app.py": f"{number}\n"})
        await a.call("sync")
    assert len(list(home.glob("projects/*.git/objects/pack/*.pack"))) <= 3
    assert await a.sh("git fsck; git show origin/trunk:app.py") == "3"


async def can_read(each, object_id):
    await each.prepare()
    return not (await each.call("run_shell", command=f"git cat-file -e {object_id}")).failed


@pytest.mark.parametrize("how", ["force-push", "deleted branch", "deleted tag", "mirror of an older version"])
async def test_a_new_thread_cannot_read_what_was_purged_from_the_project(thread, upstream, home, how):
    clean = upstream.refs()["refs/heads/trunk"]
    upstream.commit({"key": "leaked"}, "side" if how.startswith("deleted") else "trunk")
    leaked = git(upstream.clone, "rev-parse", "HEAD:key")
    if how == "deleted tag":
        git(upstream.bare, "tag", "-am", "v1", "v1", "side")
        git(upstream.bare, "branch", "-D", "side")
    a = thread(upstream.project)
    assert await can_read(a, leaked)
    git(upstream.bare, "update-ref", "refs/heads/trunk", clean)
    for ref in ("refs/heads/side", "refs/tags/v1"):
        git(upstream.bare, "update-ref", "-d", ref)
    if how == "mirror of an older version":
        (cached,) = (home / "projects").glob("*.git")
        git(cached, "update-ref", "refs/heads/trunk", clean)
        (cached / "tips").unlink()

    b = thread(upstream.project, "b")

    assert not await can_read(b, leaked)
    assert await b.sh("git fsck; git show HEAD:app.py") == "one"
    assert await can_read(a, leaked)


async def test_deleting_a_branch_leaves_the_default_branchs_pack_shared(thread, upstream):
    upstream.commit({"large": random.Random(1).randbytes(100_000)})
    inodes = []
    for name in "abc":
        git(upstream.bare, "update-ref", "-d", "refs/heads/side")
        git(upstream.clone, "reset", "--hard", "origin/trunk")
        upstream.commit({"app.py": name}, "side")
        await (each := thread(upstream.project, name)).prepare()
        inodes.append(max(map(os.stat, object_files(each.folders.history)), key=lambda file: file.st_size).st_ino)
    assert inodes[1] == inodes[2]


async def test_a_new_thread_cannot_read_a_file_that_was_deleted_from_a_plain_folder(thread, tmp_path):
    write(folder := tmp_path / "notes", {"key": "leaked", "plan": "one"})
    leaked = git(folder, "hash-object", "key")
    a, b = thread(Project(str(folder))), thread(Project(str(folder)), "b")
    assert await can_read(a, leaked)
    (folder / "key").unlink()
    assert not await can_read(b, leaked)
    write(folder, {"plan": "two"})
    for each in (a, b):
        await each.call("sync")
        assert await each.sh("git merge -q origin/main; git fsck; ls; cat plan") == "plan\ntwo"
    assert not await can_read(b, leaked)
