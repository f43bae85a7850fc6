"""In a person's own repository, undo takes back what a request staged, and the merge or the like that it left open."""

import json
from itertools import count

import pytest

from tests.tools.workspace.conftest import contents, git, write
from tests.tools.workspace.test_undo import request
from tests.tools.workspace.test_undo_refs import PRUNE, Killed
from threadhand_tools.workspace.git.checkout import Checkout

pytestmark = pytest.mark.needs("bwrap")

DIVERGE = """
git checkout -qb feat; echo feat > app.py; echo new > new; git add .; git commit -qm Feat; git checkout -q trunk
echo first > first; git add .; git commit -qm First; echo trunk > app.py; git commit -qam Trunk
"""


def state(a):
    looks = (("status", "--long"), ("ls-files", "--stage", "-v"), ("diff", "--cached"), ("show-ref", "--head"))
    return [contents(a.root), *(git(a.root, *look) for look in looks)]


@pytest.fixture
def a(thread, upstream):
    return thread(in_place=upstream.clone)


async def undo_and_redo(a, *commands):
    before = state(a)
    change = await request(a, *commands)
    after = state(a)
    undone = await a.undo(change, name="undo")
    assert state(a) == before and undone.is_whole and not undone.notes
    assert (await a.undo("undo")).is_whole and state(a) == after
    return undone


@pytest.mark.parametrize(
    "command",
    [
        "echo c > c.txt; git add c.txt",
        f"git reset -q --hard; {PRUNE}",
        "git add -A; git commit -qm All",
        "git rm -q --cached planned; git stash -qu",
    ],
)
async def test_the_index_goes_back(a, command):
    await a.sh("echo staged > app.py; git add .; echo later > app.py; git mv docs/guide.md 'a b'")
    await a.sh("echo soon > planned; git add -N planned")
    assert "what is staged" in (await undo_and_redo(a, command)).refs


async def test_a_request_that_only_staged_is_undone_and_what_the_person_staged_since_stays(a):
    write(a.root, {"one": "1", "two": "2"})
    change = await request(a, "git add one two")
    assert await a.changed(change) == (".git/index",)
    write(a.root, {"two": "mine", "three": "mine"})
    git(a.root, "add", "two", "three")
    undone = await a.undo(change)
    assert git(a.root, "status", "--short").splitlines() == ["A  three", "A  two", "?? one"]
    assert undone.refs_left == ["what is staged of 1 file(s)"]


async def test_a_file_outside_a_sparse_checkout_keeps_its_mark(a):
    await a.sh("echo two > docs/guide.md; git commit -qam Two; git sparse-checkout set other")
    await undo_and_redo(a, "git reset -q --soft HEAD^")


@pytest.mark.parametrize("command", ["merge feat", "cherry-pick feat", "revert --no-edit feat", "rebase feat"])
async def test_an_operation_that_the_request_left_open_is_ended(a, command):
    await a.sh(DIVERGE)
    assert f"the {command.split()[0]} (ended)" in (await undo_and_redo(a, f"! git {command}")).refs


@pytest.mark.parametrize(
    ("own", "command"),
    [("merge", "git merge --abort"), ("merge", "git commit -qam Merged"), ("rebase", "git rebase --abort")],
)
async def test_the_persons_own_operation_comes_back(a, own, command):
    await a.sh(f"{DIVERGE}! git {own} feat")
    assert f"the {own} (under way again)" in (await undo_and_redo(a, command)).refs


@pytest.mark.parametrize("is_staged", [True, False])
async def test_a_merge_that_the_person_has_gone_on_with_stays_whole(a, is_staged):
    await a.sh(DIVERGE)
    change = await request(a, "! git merge feat")
    write(a.root, {"app.py": "resolved\n"})
    if is_staged:
        git(a.root, "add", "app.py")
    before = state(a)
    undone = await a.undo(change)
    assert state(a) == before and not undone.is_whole
    assert undone.refs_left[0] == "the merge, which is still under way"


@pytest.mark.parametrize("is_resumed", [True, False])
async def test_a_merge_that_began_after_the_terminal_was_killed_in_a_call_stays_and_is_named(a, thread, is_resumed):
    await a.sh(DIVERGE)
    change = await a.workspace.snapshot()
    await a.sh("! git merge feat")
    before, a = state(a), thread(in_place=a.root)
    if is_resumed:
        await a.changed(change)
    assert (await a.undo(change)).refs_left[0] == "the merge, which is still under way" and state(a) == before


async def test_an_aborted_merge_that_cannot_come_back_is_named(a):
    await a.sh(f"{DIVERGE}! git merge feat")
    change = await request(a, "git merge --abort")
    git(a.root, "commit", "--allow-empty", "-m", "Mine")
    assert (await a.undo(change)).refs_left[0] == "the merge, which is no longer under way"
    assert not (a.root / ".git/MERGE_HEAD").exists() and git(a.root, "diff", "--cached") == ""


async def test_the_undo_of_a_rebase_can_be_repeated_after_any_write(a, thread, monkeypatch):
    await a.sh(DIVERGE)
    before, change = state(a), await request(a, "! git rebase feat")
    after, run, writes_left = state(a), Checkout._run, 0

    async def run_until_killed(self, argv, **options):
        nonlocal writes_left
        output = await run(self, argv, **options)
        writes_left -= any(word in " ".join(argv) for word in ("symbolic-ref", "read-tree", "update-index", "rm -rf"))
        if writes_left == 0:
            writes_left = -1
            raise Killed
        return output

    monkeypatch.setattr(Checkout, "_run", run_until_killed)
    for writes in count(1):
        writes_left, name = writes, f"undo-{writes}"
        try:
            await a.undo(change, name=name)
            break
        except Killed:
            a = thread(in_place=a.root)
        assert (await a.undo(change, name=name)).is_whole and state(a) == before
        assert (await a.undo(name)).is_whole and state(a) == after
    assert writes > 4


async def test_an_older_versions_commit_is_undone_and_its_files_are_staged_again(a):
    await a.sh("echo staged > app.py; git add .")
    before, staged = state(a), f"100644 {git(a.root, 'rev-parse', ':app.py')}\tapp.py"
    change = await request(a, "git commit -qm Staged")
    path = a.workspace.current.files.repository.path / "changes" / change
    stored = {name: value for name, value in json.loads(path.read_text()).items() if not name.startswith("index")}
    path.write_text(json.dumps(stored | {"staged": [staged]}))
    assert (await a.undo(change)).is_whole and state(a) == before


async def test_an_index_that_has_not_changed_is_not_read_again(a, monkeypatch):
    await request(a, "true")
    monkeypatch.delattr(Checkout, "_run")
    assert await a.workspace.current.files.index.keep() == {}


async def test_a_rebase_stays_open_if_its_autostash_holds_a_file_that_cannot_go_back(a):
    await a.sh(f"{DIVERGE}echo precious > docs/guide.md")
    change = await request(a, "! git rebase --autostash feat")
    write(a.root, {"docs/guide.md": "later\n"})
    before = state(a)
    assert (await a.undo(change)).refs_left[0] == "the rebase, which is still under way" and state(a) == before


async def test_an_entry_that_comes_back_outside_a_sparse_checkout_does_not_count_as_deleted(a):
    await a.sh("mkdir in; echo in > in/file; git add .; git commit -qm In; git checkout -qb feat")
    await a.sh("git mv docs/guide.md docs/new.md; git commit -qm Move; git checkout -q trunk")
    await a.sh("git sparse-checkout set in; rm in/file")
    await undo_and_redo(a, "git merge --no-ff --no-commit feat; git add -u")


async def test_the_index_of_a_branch_with_no_commit_is_not_emptied(a):
    change = await request(a, "git checkout -q --orphan fresh")
    before = git(a.root, "ls-files", "--stage")
    assert not (await a.undo(change)).refs and git(a.root, "ls-files", "--stage") == before


@pytest.mark.parametrize(("removed", "mine"), [("app.py", "app.py/mine"), ("docs", "docs")])
async def test_an_entry_does_not_replace_a_file_or_folder_that_was_staged_in_its_place(a, removed, mine):
    change = await request(a, f"git rm -qr {removed}")
    write(a.root, {mine: "mine\n"})
    git(a.root, "add", mine)
    before = state(a)
    assert (await a.undo(change)).refs_left == ["what is staged of 1 file(s)"] and state(a) == before


@pytest.mark.parametrize(
    ("earlier", "command", "later"),
    [
        ("echo staged > docs/guide.md; git add .", "git reset -q", "! git merge feat"),
        ("! git merge feat", "git checkout -q --ours app.py; git add app.py", "git commit -qm Merged"),
        ("! git cherry-pick feat", "git checkout -q --ours app.py; git add app.py", "git cherry-pick --abort"),
    ],
)
async def test_the_index_stays_if_the_person_has_since_begun_or_ended_an_operation(a, earlier, command, later):
    await a.sh(DIVERGE + earlier)
    change = await request(a, command)
    await a.sh(later)
    before = git(a.root, "ls-files", "--stage")
    assert (await a.undo(change)).refs_left == ["what is staged of 1 file(s)"]
    assert git(a.root, "ls-files", "--stage") == before


async def test_a_conflict_that_the_request_resolved_in_the_persons_merge_comes_back(a):
    await a.sh(f"{DIVERGE}! git merge feat")
    await undo_and_redo(a, "echo both > app.py; git add app.py")


async def test_a_merge_in_a_linked_worktree_is_ended_there_alone(a, thread, tmp_path):
    await a.sh(f"{DIVERGE}! git merge feat")
    git(a.root, "worktree", "add", "-b", "linked", tmp_path / "linked")
    before, linked = state(a), thread(name="b", in_place=tmp_path / "linked", sandboxed=False)
    undone = await undo_and_redo(linked, "! git -c user.name=Test -c user.email=test@localhost merge feat")
    assert "the merge (ended)" in undone.refs and state(a) == before
