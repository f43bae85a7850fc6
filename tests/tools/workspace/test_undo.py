"""Undo takes back what a request changed and nothing else, and names what it cannot."""

import random
import shutil

import pytest

from tests.tools.workspace.conftest import contents, git, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.cleanup import pack_idle
from threadhand_tools.workspace.record import PullHead

pytestmark = pytest.mark.needs("bwrap")


async def request(thread, *steps):
    """A string is one of the request's commands, and a dict is a person's edit between two of them."""
    change = await thread.workspace.snapshot()
    for step in steps:
        if isinstance(step, dict):
            write(thread.root, step)
        else:
            async with thread.workspace.tracking(change):
                await thread.sh(step)
    await thread.changed(change)
    return change


@pytest.fixture
def terminal(thread, upstream):
    return thread(in_place=upstream.clone)


async def test_a_persons_later_edits_stay_and_a_file_changed_since_is_named(terminal):
    change = await request(terminal, "echo agent > app.py; echo agent > made; echo agent > both")
    write(terminal.root, {"docs/guide.md": "mine", "added": "mine", "both": "mine"})
    before_undo = contents(terminal.root)

    undone = await terminal.undo(change, name="undo")

    assert (undone.files, undone.left, undone.is_whole) == (["app.py", "made"], ["both"], False)
    assert contents(terminal.root) | {"made": b"agent\n", "app.py": b"agent\n"} == before_undo
    assert (await terminal.undo("undo")).files == ["app.py", "made"]
    assert contents(terminal.root) == before_undo


async def test_a_persons_edits_between_the_requests_calls_stay(terminal):
    edits = {"app.py": "mine\n", "both": "mine\n", "added": "mine\n"}
    change = await request(terminal, "echo agent > both", edits, "echo agent >> app.py; echo agent >> both", {"z": ""})

    undone = await terminal.undo(change)

    assert (undone.files, undone.left, undone.by_others) == (["app.py"], ["both"], ["added", "z"])
    assert [(terminal.root / name).read_text() for name in edits] == ["mine\n", "mine\nagent\n", "mine\n"]


@pytest.mark.parametrize("mine", ["app.py/notes", "app.py/.env", "docs", "local"])
async def test_nothing_that_has_taken_a_deleted_files_place_is_overwritten(terminal, mine):
    write(terminal.root, {"local": "old"})
    change = await request(terminal, "rm -r app.py docs local")
    write(terminal.root, {mine: "mine", ".gitignore": ".env\nlocal\n"})

    undone = await terminal.undo(change)

    assert (terminal.root / mine).read_text() == "mine"
    assert (len(undone.left), len(undone.files)) == (1, 2)


async def test_ignored_and_huge_files_that_differ_from_before_are_named(thread, upstream, home):
    a = thread(upstream.project)
    await request(a, "mkdir -p {.,a,b,c}/dist/deep; touch .env {a,b,c}/dist/deep/x; truncate -s 60M huge; sleep 0.05")
    change = await request(
        a, "rm -r a/dist huge; echo x > b/dist/deep/x; mkdir __pycache__ d; touch __pycache__/x d/.env"
    )
    assert await a.changed(change) == ("a/dist/", "huge")
    await pack_idle(home / "workspaces", 0)
    undone = await a.undo(change)
    assert (undone.files, undone.unsaved) == ([], ["a/dist/", "b/dist/", "d/.env", "huge"])


async def test_files_written_in_a_submodule_are_named(thread, upstream):
    git(upstream.clone, "clone", upstream.bare, "vendored")
    upstream.commit({})
    a = thread(upstream.project)
    assert (await a.undo(await request(a, "touch new"))).is_whole
    assert (await a.undo(await request(a, "touch vendored/new"))).unsaved == ["vendored/"]


async def test_a_file_that_was_added_by_force_is_undone_and_stays_tracked(thread, upstream):
    a = thread(upstream.project)
    await request(a, "mkdir dist; echo one > dist/a.js; touch dist/other; git add -f dist/a.js")
    change = await request(a, "rm dist/a.js")
    assert (await a.undo(change)).files == ["dist/a.js"]
    assert await a.sh("git status --short") == "A  dist/a.js"
    patch = await a.diff()
    assert (b"dist/a.js" in patch, b"dist/other" in patch) == (True, False)
    await a.sh("git rm -q --cached dist/a.js")
    assert await a.diff() == b""


async def test_the_terminal_restores_an_ignored_file_that_git_tracks(terminal, upstream):
    upstream.commit({"dist/a.js": "one\n"})
    undone = await terminal.undo(await request(terminal, "echo two > dist/a.js; git commit -qam Two"))
    assert (undone.files, (terminal.root / "dist/a.js").read_text()) == (["dist/a.js"], "one\n")


async def test_an_undo_that_cannot_bring_the_repository_back_is_not_whole(terminal):
    change = await request(terminal, "rm -rf .git")
    assert await terminal.changed(change) == (".git",)
    undone = await terminal.undo(change)
    assert "gone" in undone.notes[0] and not undone.is_whole


async def test_lost_nested_repositories_are_named(thread, upstream):
    a = thread(upstream.project)
    nest = "git init -q $n; touch $n/f; git -C $n add f; git -C $n commit -qm First"
    await request(a, f"for n in gone moved kept; do {nest}; done")
    assert (await a.undo(await request(a, "git checkout -qb new; git branch -D threadhand/a; touch x"))).is_whole
    damage = "rm -rf gone; git -C moved commit --allow-empty -qm Next"

    undone = await a.undo(await request(a, damage))

    assert undone.lost == ["gone/.git", "moved/.git"]
    assert (undone.files, undone.is_whole) == (["gone/f"], False)


async def test_an_ignored_file_that_an_older_one_has_replaced_is_named(terminal):
    await request(terminal, "echo mine > .env; echo example > example; sleep 0.05")
    assert (await terminal.undo(await request(terminal, "sleep 0.05; cp -p example .env"))).unsaved == [".env"]


@pytest.mark.parametrize("stuck", ["docs/new", "docs/guide.md"])
async def test_an_undo_that_cannot_write_a_file_fails_whole_so_a_later_redo_lacks_nothing(thread, upstream, stuck):
    a = thread(copies={"work": upstream.project, "work-b": upstream.project})
    change = await request(a, f"touch first; cd ../work-b; echo two | tee app.py {stuck}; chmod 555 docs")
    copies = (a.root, a.root.with_name("work-b"))
    made = list(map(contents, copies))

    with pytest.raises(ToolError, match=f"(?s){stuck}.*as they were"):
        await a.undo(change)

    assert list(map(contents, copies)) == made
    (copies[1] / "docs").chmod(0o755)
    assert len((await a.undo(change, name="undo")).files) == 3
    await a.undo("undo")
    assert list(map(contents, copies)) == made


async def test_a_private_file_stays_private(terminal):
    (terminal.root / "app.py").chmod(0o600)
    await terminal.undo(await request(terminal, "echo two > app.py; chmod u+x app.py"))
    assert (terminal.root / "app.py").stat().st_mode & 0o777 == 0o600


async def test_an_unfinished_merge_is_undone_and_redone_as_a_merge(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    upstream.commit({"theirs": "new\n"})
    await a.call("sync")
    change = await request(a, "touch mine; git add .; git commit -qm Mine; git merge --no-commit origin/trunk")
    await a.undo(change, name="undo")
    assert await a.sh("git status --short; git log --format=%s; ls .git | grep -c MERGE_HEAD; :") == "Change files\n0"
    await a.undo("undo")
    assert await a.sh("git add .; git commit -qm Merge; git merge-base --is-ancestor origin/trunk HEAD; ls") == (
        "app.py\ndocs\nmine\ntheirs"
    )


async def test_redo_after_later_work_keeps_that_work_and_its_commits(thread, upstream):
    a = thread(upstream.project)
    await a.undo(await request(a, "echo two > app.py; touch first; git add .; git commit -qm First"), name="undo")
    await request(a, "echo three > app.py; git commit -qam Later")
    redone = await a.undo("undo")
    assert (redone.files, redone.left, len(redone.notes)) == (["first"], ["app.py"], 1)
    assert await a.sh("git log -1 --format=%s; cat app.py") == "Later\nthree"


async def test_undoing_the_checkout_of_a_pull_request_stops_publishing_to_it(thread, upstream):
    upstream.commit({"theirs": "new\n"}, "fix")
    a = thread(upstream.project)
    change = await a.workspace.snapshot()
    await a.workspace.current.publisher.check_out(PullHead(7, "fix", "trunk", "refs/pull/7/head"), lambda path: True)
    await a.changed(change)
    files = a.workspace.current.files
    assert (await a.undo(change, name="undo")).files == ["theirs"]
    assert (files.record().pull, files.record().branch) == (None, "")
    await a.undo("undo")
    assert (files.record().pull.number, files.record().branch) == (7, "fix")


@pytest.mark.parametrize("seed", range(2))
async def test_any_run_of_requests_is_undone_and_redone_exactly(thread, seed):
    a, dice, states, changes = thread(sandboxed=False), random.Random(seed), [{}], []
    moves = ["echo {n} > {p}", "mkdir {p}; echo {n} > {p}/{q}", "ln -s {q} {p}", "git init -q {p}; echo > {p}/{q}", ":"]
    for step in range(8):
        line = f"rm -rf {{p}}; {dice.choice(moves)}".format(p=dice.choice("ab"), q=dice.choice("ab"), n=step)
        changes.append(await request(a, line))
        states.append(contents(a.root))
    for first in dice.sample(range(8), 4):
        for nested in list(a.root.glob("*/.git")):
            shutil.rmtree(nested)
        undone = await a.undo(*changes[first:], name=f"undo{first}")
        assert not (undone.left or undone.unsaved or undone.lacks_more)
        assert contents(a.root) == states[first]
        await a.undo(f"undo{first}")
        assert contents(a.root) == states[-1]


async def test_the_bots_home_stays_out_of_snapshots_whatever_the_folder_un_ignores(thread, upstream):
    write(upstream.clone, {".gitignore": "!*\n", "bot/config.toml": "key"})
    a = thread(in_place=upstream.clone, bot=upstream.clone / "bot", sandboxed=False)
    change = await request(a, "echo other > bot/config.toml; touch new")
    assert await a.changed(change) == ("new",)


@pytest.mark.parametrize(
    ("written", "is_quick"),
    [
        (["app.py", "new/[a] *"], True),
        (["app.py", ".env"], False),
        (["app.py", "vendored/new"], False),
        (["app.py", ":(top)x"], True),
        (["app.py", ".gitignore"], False),
        (["app.py", "/scratch/file"], False),
    ],
)
async def test_the_end_of_a_change_reads_only_the_written_files_where_that_is_enough(
    thread, upstream, written, is_quick
):
    git(upstream.clone, "clone", upstream.bare, "vendored")
    upstream.commit({})
    a = thread(upstream.project)
    change = await a.workspace.snapshot()
    write(a.root, {path: "new" for path in (*written, "unnamed") if not path.startswith("/")})
    changed = await a.workspace.changed(change, may_read=lambda path: True, only=written)
    assert ("app.py" in changed, "unnamed" not in changed, ".env" in changed) == (True, is_quick, False)
    assert "vendored" not in changed
    assert (await a.undo(change)).files == list(changed)
