"""Undo takes back what a request did to branches, tags and stashes, and nothing that a person did."""

import json

import pytest

from tests.tools.workspace.conftest import git, write
from tests.tools.workspace.test_undo import request
from threadhand_tools.workspace import refs

pytestmark = pytest.mark.needs("bwrap")

WORK = """
for n in gone moved fix; do git checkout -qb $n; echo $n > $n; git add .; git commit -qm $n; git checkout -q -; done
git tag -am Release v1 gone; git notes add -m Note; git branch $'caf\\xe9' fix
for n in older newer; do echo $n > app.py; git stash push -qm $n; done
"""
PRUNE = "rm -rf .git/logs/{HEAD,refs/heads,refs/notes}; git gc -q --prune=now"


def state(a):
    listing = ("for-each-ref", "--format=%(objectname)")
    looks = (listing, ("stash", "list", "--format=%H %gs"), ("status", "--short", "--branch"))
    return [git(a.root, *look) for look in looks]


@pytest.fixture
def terminal(thread, upstream):
    return thread(in_place=upstream.clone)


@pytest.fixture(params=["copy", "terminal"])
async def a(request, thread, upstream):
    a = thread(upstream.project) if request.param == "copy" else thread(in_place=upstream.clone)
    await a.prepare()
    return a


async def test_every_ref_comes_back_even_after_a_prune_and_redo_reverses_that(a):
    await a.sh(WORK)
    before = state(a)
    change = await request(
        a,
        "git branch -qD gone fix $'caf\\xe9'; git tag -d v1",
        "git branch -f moved; git branch fix/one $(git commit-tree -m New HEAD^{tree}); git notes remove",
        f"git stash clear; {PRUNE}",
    )
    after = state(a)

    undone = await a.undo(change, name="undo")

    assert state(a) == before and undone.is_whole and git(a.root, "show", "gone:gone") == "gone"
    assert {"branch gone", "branch moved", "branch fix", "branch fix/one", "tag v1"} < set(undone.refs)
    assert await a.undo(change, name="undo") == undone
    await a.sh(PRUNE)
    assert (await a.undo("undo")).is_whole and state(a) == after
    await a.sh("git fsck --no-dangling")


async def test_a_request_that_changed_only_refs_counts_as_a_change(a):
    await a.sh(WORK)
    change = await request(a, "git tag -d v1; git stash drop")
    assert await a.changed(change) == (".git/refs/stash", ".git/refs/tags/v1")


async def test_a_tag_that_sync_brought_is_not_the_requests(thread, upstream):
    a = thread(upstream.project)
    change = await a.workspace.snapshot()
    git(upstream.bare, "tag", "v2", "trunk")
    await a.call("sync")
    await a.sh("git commit --allow-empty -qm Next")
    assert await a.changed(change) == ()
    assert (await a.undo(change)).is_whole and await a.sh("git tag") == "v2"


async def test_a_ref_that_the_person_changed_or_another_worktree_uses_stays(terminal, tmp_path):
    a = terminal
    await a.sh(WORK)
    was, change = git(a.root, "rev-parse", "gone")[:12], await a.workspace.snapshot()
    async with a.workspace.tracking(change):
        await a.sh("git branch -D gone; git branch -f moved; git branch new; git stash drop; git tag -d v1")
    git(a.root, "branch", "-D", "fix")
    async with a.workspace.tracking(change):
        await a.sh("git update-ref -d refs/remotes/origin/trunk; git branch rebasing")
    git(a.root, "branch", "gone")
    git(a.root, "worktree", "add", tmp_path / "other", "moved")
    git(a.root, "worktree", "add", tmp_path / "third", "rebasing")
    git(tmp_path / "third", "-c", "sequence.editor=echo break >", "rebase", "--interactive", "HEAD")
    write(a.root, {"app.py": "mine\n"})
    git(a.root, "stash", "push", "-m", "mine")

    undone = await a.undo(change)

    assert [each.split()[1] for each in undone.refs_left] == ["gone,", "moved,", "rebasing,"] and not undone.is_whole
    assert undone.refs_left[0] == f"branch gone, which was at {was}"
    assert len(set(git(a.root, "rev-parse", "HEAD", "gone", "moved", "rebasing").split())) == 1
    assert git(a.root, "branch", "--all", "--list", "new", "fix", "origin/*") == "" and git(a.root, "tag") == "v1"
    assert [line.split()[-1] for line in git(a.root, "stash", "list").splitlines()] == ["newer", "mine", "older"]


@pytest.mark.parametrize(
    "command",
    [
        "echo two > app.py; git commit -qm Two app.py",
        "git checkout -qb new; echo two > app.py; git commit -qm Two app.py; git branch -D trunk",
        "git checkout -q --detach; git commit -qm Two --allow-empty --only",
    ],
)
async def test_the_persons_own_branch_goes_back_and_what_they_staged_stays(terminal, command):
    write(terminal.root, {"staged": "mine"})
    git(terminal.root, "add", "staged")
    before = state(terminal)
    change = await request(terminal, command)
    after = state(terminal)

    undone = await terminal.undo(change, name="undo")

    # Git deletes a branch's upstream setting with it.
    assert [each.replace("...origin/trunk", "") for each in state(terminal)] == [
        each.replace("...origin/trunk", "") for each in before
    ]
    assert undone.is_whole and not undone.notes
    assert (await terminal.undo("undo")).is_whole and state(terminal) == after


@pytest.mark.parametrize("then", ["commit --allow-empty -m Mine", "checkout --detach", "add app.py", "bisect start"])
async def test_the_persons_own_branch_stays_once_they_have_gone_on(terminal, then):
    change = await request(terminal, "echo two > app.py; git commit -qam Two")
    write(terminal.root, {"app.py": "mine\n"})
    git(terminal.root, *then.split())
    head, staged = git(terminal.root, "rev-parse", "HEAD"), git(terminal.root, "write-tree")

    undone = await terminal.undo(change)

    assert (git(terminal.root, "rev-parse", "HEAD"), git(terminal.root, "write-tree")) == (head, staged)
    assert "history has not changed" in undone.notes[0]


async def test_a_new_stash_goes_only_if_all_that_it_holds_is_back(terminal):
    write(terminal.root, {"app.py": "mine\n", ".env": "key"})
    assert (await terminal.undo(await request(terminal, "git stash -q"))).refs
    assert (git(terminal.root, "stash", "list"), (terminal.root / "app.py").read_text()) == ("", "mine\n")

    undone = await terminal.undo(await request(terminal, "git stash -q --all"))

    assert (undone.unsaved, len(undone.refs_left)) == ([".env"], 1)
    assert git(terminal.root, "show", "stash^3:.env") == "key"


async def test_a_branch_whose_commits_were_too_large_to_keep_and_are_pruned_is_named(terminal, monkeypatch):
    monkeypatch.setattr(refs, "MAX_PACK_SECONDS", 0)
    await terminal.sh(f"{WORK}git branch plain")
    was = git(terminal.root, "rev-parse", "moved")[:12]
    undone = await terminal.undo(await request(terminal, f"git branch -D moved plain; {PRUNE}"))
    assert (undone.refs, undone.lost) == (["branch plain"], [f"branch moved, which was at {was}"])


async def test_an_older_versions_change_is_undone_and_still_names_a_lost_branch(terminal):
    await terminal.sh("git branch gone; git branch kept")
    change = await request(terminal, "git branch -D gone; touch new")
    path = terminal.workspace.current.files.repository.path / "changes" / change
    stored = {name: value for name, value in json.loads(path.read_text()).items() if not name.startswith("refs")}
    path.write_text(json.dumps(stored | {"history": {"refs/heads/gone": "branch gone", "refs/heads/kept": "kept"}}))
    undone = await terminal.undo(change)
    assert (undone.files, undone.lost) == (["new"], ["branch gone"])
