"""Undo takes back what a request did to branches, tags and stashes, and nothing that a person did."""

import json
from itertools import count

import pytest

from tests.tools.workspace.conftest import git, write
from tests.tools.workspace.test_undo import request
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.checkout import Checkout
from threadhand_tools.workspace.undo import refs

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
    before, branch = state(a), git(a.root, "branch", "--show-current")
    change = await request(
        a,
        "git branch -qD gone fix $'caf\\xe9'; git tag -d v1",
        "git branch -f moved; git branch fix/one $(git commit-tree -m New HEAD^{tree}); git notes remove",
        f"git stash clear; {PRUNE}",
    )
    after = state(a)

    undone = await a.undo(change, name="undo")

    assert state(a) == before and undone.is_whole and git(a.root, "show", "gone:gone") == "gone"
    told = {"branch gone (restored)", "branch moved (moved back)", "branch fix/one (deleted)", "tag v1 (restored)"}
    assert {*told, f'stash {git(a.root, "rev-parse", "stash")[:12]} "On {branch}: newer" (restored)'} < set(undone.refs)
    assert await a.undo(change, name="undo") == undone
    await a.sh(PRUNE)
    assert (await a.undo("undo")).is_whole and state(a) == after
    await a.sh("git fsck --no-dangling")


async def test_a_request_that_changed_only_refs_counts_as_a_change(a):
    await a.sh(WORK)
    change = await request(a, "git tag -d v1; git stash drop")
    assert await a.changed(change) == (".git/refs/stash", ".git/refs/tags/v1")


def test_a_refs_path_is_put_in_words_and_a_files_is_not():
    paths = (".git/refs/stash", "../work-api/.git/refs/tags/v1", ".git", ".gitignore", "docs/.git/HEAD")
    words = ["the stashes", "tag v1 (work-api)", "the repository is gone or damaged", "", ""]
    assert list(map(refs.describe_path, paths)) == words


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


@pytest.mark.parametrize(
    "then", ["commit --allow-empty -m Mine", "add app.py", "bisect start", "update-ref REVERT_HEAD HEAD"]
)
async def test_the_persons_own_branch_stays_once_they_have_gone_on(terminal, then):
    change = await request(terminal, "echo two > app.py; git commit -qam Two")
    write(terminal.root, {"app.py": "mine\n"})
    git(terminal.root, *then.split())
    head, staged = git(terminal.root, "rev-parse", "HEAD"), git(terminal.root, "write-tree")

    undone = await terminal.undo(change)

    assert (git(terminal.root, "rev-parse", "HEAD"), git(terminal.root, "write-tree")) == (head, staged)
    assert "history has not changed" in undone.notes[0]


async def test_the_person_stays_on_a_branch_that_the_request_chose_once_they_have_committed_there(terminal):
    git(terminal.root, "branch", "other")
    change = await request(terminal, "git checkout -q other")
    git(terminal.root, "commit", "--allow-empty", "-m", "Mine")
    assert (await terminal.undo(change)).refs_left == ["HEAD, which was at branch trunk"]
    assert git(terminal.root, "branch", "--show-current") == "other"


async def test_a_new_stash_goes_only_if_all_that_it_holds_is_back(a):
    write(a.root, {"app.py": "mine\n", ".env": "key"})
    assert (await a.undo(await request(a, "git stash -q"))).refs
    assert (git(a.root, "stash", "list"), (a.root / "app.py").read_text()) == ("", "mine\n")

    undone = await a.undo(await request(a, "git stash -q --all"))

    assert (undone.unsaved, len(undone.refs_left)) == ([".env"], 1)
    assert git(a.root, "show", "stash^3:.env") == "key"


async def test_a_branch_whose_commits_were_too_large_to_keep_and_are_pruned_is_named(terminal, monkeypatch):
    monkeypatch.setattr(refs, "MAX_PACK_SECONDS", 0)
    await terminal.sh(f"{WORK}git branch plain")
    was = git(terminal.root, "rev-parse", "moved")[:12]
    undone = await terminal.undo(await request(terminal, f"git branch -D moved plain; {PRUNE}"))
    assert (undone.refs, undone.lost) == (["branch plain (restored)"], [f"branch moved, which was at {was}"])


async def test_an_older_versions_change_is_undone_and_still_names_a_lost_branch(terminal):
    await terminal.sh("git branch gone; git branch kept")
    change = await request(terminal, "git branch -D gone; touch new")
    path = terminal.workspace.current.files.repository.path / "changes" / change
    stored = {name: value for name, value in json.loads(path.read_text()).items() if not name.startswith("refs")}
    path.write_text(json.dumps(stored | {"history": {"refs/heads/gone": "branch gone", "refs/heads/kept": "kept"}}))
    undone = await terminal.undo(change)
    assert (undone.files, undone.lost) == (["new"], ["branch gone"])


async def test_what_the_person_had_staged_is_staged_again_when_its_commit_is_undone(terminal):
    a = terminal
    write(a.root, {"app.py": "staged\n", "caf\udce9": "new"})
    git(a.root, "mv", "docs/guide.md", "guide.md")
    git(a.root, "add", ".")
    write(a.root, {"app.py": "not yet\n"})
    before = state(a)
    change = await request(a, "touch made; git add made", "git commit -qm Staged")
    after = state(a)

    assert (await a.undo(change, name="undo")).is_whole

    assert state(a) == before and git(a.root, "show", ":app.py") == "staged"
    assert (await a.undo("undo")).is_whole and state(a) == after


async def test_a_new_stash_stays_if_it_alone_has_a_staged_version(terminal):
    write(terminal.root, {"app.py": "staged\n"})
    git(terminal.root, "add", ".")
    write(terminal.root, {"app.py": "not yet\n"})
    change = await request(terminal, "git stash -q")
    git(terminal.root, "rm", "--cached", "app.py")
    undone = await terminal.undo(change)
    assert git(terminal.root, "show", "stash^2:app.py") == "staged"
    assert undone.refs_left[1:] == ["what is staged of 1 file(s)"]


async def test_work_in_another_worktree_during_a_command_is_not_the_requests(terminal, tmp_path):
    a, other = terminal, tmp_path / "other"
    change = await a.workspace.snapshot()
    async with a.workspace.tracking(change):
        git(a.root, "worktree", "add", "-b", "my\N{NO-BREAK SPACE}own", other)
        git(other, "commit", "--allow-empty", "-m", "Mine")
        write(other, {"draft": "mine"})
        git(other, "stash", "--include-untracked")
    git(a.root, "worktree", "remove", other)
    before = state(a)

    await a.undo(change)

    assert state(a) == before


async def test_what_the_person_does_after_a_failed_call_is_not_the_requests(terminal):
    change = await terminal.workspace.snapshot()
    with pytest.raises(ToolError):
        async with terminal.workspace.tracking(change):
            raise ToolError("The file changed after the preview.")
    write(terminal.root, {"app.py": "mine\n"})
    git(terminal.root, "commit", "-am", "Mine")
    git(terminal.root, "tag", "mine")
    assert await terminal.changed(change) == ()


@pytest.mark.parametrize("is_resumed", [True, False])
async def test_refs_made_after_the_terminal_was_killed_in_a_call_stay(terminal, thread, is_resumed):
    await terminal.sh("git branch gone")
    change = await terminal.workspace.snapshot()
    await terminal.sh("git branch -D gone")
    git(terminal.root, "commit", "--allow-empty", "-m", "Mine")
    git(terminal.root, "branch", "mine")
    head, a = git(terminal.root, "rev-parse", "HEAD"), thread(in_place=terminal.root)
    if is_resumed:
        await a.changed(change)

    assert (await a.undo(change)).refs == ["branch gone (restored)"]

    assert git(a.root, "rev-parse", "trunk", "mine").split() == [head, head]


async def test_a_branch_that_the_person_has_left_goes_back_and_the_report_agrees(terminal):
    was = git(terminal.root, "rev-parse", "HEAD")
    change = await request(terminal, "git commit --allow-empty -qm Two")
    git(terminal.root, "checkout", "-b", "mine")
    undone = await terminal.undo(change)
    assert (undone.refs, undone.notes) == (["branch trunk (moved back)"], [])
    assert git(terminal.root, "rev-parse", "trunk", "mine^").split() == [was, was]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("switch", ["", "git checkout -qb new;"])
async def test_an_undo_that_is_killed_after_any_write_to_git_can_be_repeated(terminal, thread, monkeypatch, switch):
    a = terminal
    await a.sh("git branch gone; echo older > app.py; git stash -q; echo mine > staged; git add staged")
    before = state(a)
    change = await request(a, f"{switch} git stash pop -q; git commit -qam Two; git branch -D gone; git tag v1")
    after, run, writes_left = state(a), Checkout.git, 0

    async def git_until_killed(self, *arguments, **options):
        nonlocal writes_left
        output = await run(self, *arguments, **options)
        writes_left -= arguments[0] in ("update-ref", "symbolic-ref", "read-tree", "update-index", "stash")
        if writes_left == 0:
            writes_left = -1
            raise Killed
        return output

    monkeypatch.setattr(Checkout, "git", git_until_killed)
    for writes in count(1):
        writes_left, name = writes, f"undo-{writes}"
        try:
            await a.undo(change, name=name)
            break
        except Killed:
            a = thread(in_place=a.root)
        assert (await a.undo(change, name=name)).is_whole and state(a) == before
        assert (await a.undo(name)).is_whole and state(a) == after
    assert writes > 5


async def test_one_refused_ref_among_many_costs_few_runs_of_git(terminal, monkeypatch):
    change = await request(terminal, "seq 200 | sed 's,.*,create refs/tags/t& HEAD,' | git update-ref --stdin")
    write(terminal.root, {".git/refs/tags/t7.lock": ""})
    run, runs = Checkout.git, []
    monkeypatch.setattr(Checkout, "git", lambda *given, **options: runs.append(given) or run(*given, **options))
    assert (await terminal.undo(change)).refs_left == ["tag t7, which is new"]
    assert git(terminal.root, "tag") == "t7" and len(runs) < 30


async def test_listings_do_not_pile_up_and_an_old_request_is_still_undone(terminal):
    first = await request(terminal, "git tag first")
    for number in range(refs.MAX_LISTINGS + 1):
        await request(terminal, f"git tag t{number}")
    folder = terminal.workspace.current.files.repository.path / "kept-refs"
    assert len(list(folder.glob("?" * 32))) == refs.MAX_LISTINGS
    assert (await terminal.undo(first)).refs == ["tag first (deleted)"]


async def test_a_damaged_ref_does_not_keep_another_from_coming_back(terminal):
    git(terminal.root, "branch", "gone")
    write(terminal.root, {".git/refs/heads/missing": "1" * 40, ".git/refs/heads/empty": ""})
    undone = await terminal.undo(await request(terminal, "git branch -D gone"))
    assert (undone.refs, undone.lost) == (["branch gone (restored)"], [])
