import os
import random
from pathlib import Path

import pytest

from tests.tools.workspace.conftest import contents, git, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.snapshots import TERMINAL
from threadhand_tools.workspace.working_copy import no_report

pytestmark = pytest.mark.needs("bwrap")


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_undo_gives_back_the_exact_bytes_and_modes(thread, sandboxed):
    a = thread(sandboxed=sandboxed)
    odd = os.fsdecode(b"odd \xff\n*")
    write(a.root, {".gitattributes": "* text=auto eol=lf ident\n", "crlf": "a\r\n$Id: x $\n", odd: b"\0\1", "d/f": "f"})
    (a.root / "crlf").chmod(0o755)
    files, before = contents(a.root), await a.workspace.snapshot()
    await a.sh("echo b > crlf; chmod -x crlf; rm odd*; rm -r d; mkfifo pipe; mkdir -p x/y; echo new > x/y/z")

    changed = await a.changed(before)

    assert changed == ("crlf", "d/f", "odd \ufffd\n*", "x/y/z")
    assert await a.restore(before) == list(changed)
    assert contents(a.root) == files
    assert os.access(a.root / "crlf", os.X_OK)
    assert not (a.root / "x").exists()
    assert await a.restore(before) == []


async def test_any_state_can_be_restored_from_any_other(thread):
    a, dice, states = thread(), random.Random(7), []
    moves = [
        "echo {n} > {p}",
        "mkdir {p}; echo {n} > {p}/{q}",
        "ln -s {q} {p}",
        "git init -q {p}; echo {n} > {p}/{q}",
        ":",
    ]
    for step in range(12):
        lines = [
            f"rm -rf {{p}}; {dice.choice(moves)}".format(p=dice.choice("abc"), q=dice.choice("abc"), n=step)
            for _ in range(2)
        ]
        await a.sh("; ".join(lines))
        states.append((await a.workspace.snapshot(), contents(a.root)))
    for tree, files in dice.sample(states, len(states)):
        await a.restore(tree)
        assert contents(a.root) == files


async def test_undo_does_not_write_through_a_link(thread):
    a = thread()
    write(a.root, {"d/f": "ours"})
    write(a.folders.scratch, {"f": "theirs"})
    before = await a.workspace.snapshot()
    await a.sh("rm -r d; ln -s $SCRATCH d")
    await a.restore(before)
    assert (contents(a.root), contents(a.folders.scratch)) == ({"d/f": b"ours"}, {"f": b"theirs"})


async def test_undo_never_deletes_a_file_that_the_snapshot_left_out(thread):
    a = thread()
    write(a.root, {".gitignore": ".env\ndata/\n", "src/.env": "key", "src/x": "x", "data/deep/rows": "1", "big": ""})
    os.truncate(a.root / "big", 60_000_000)
    before = await a.workspace.snapshot()
    await a.sh("rm .gitignore; echo small > big; echo new > src/new")
    assert await a.restore(before) == [".gitignore", "src/new"]
    assert sorted(contents(a.root)) == [".gitignore", "big", "data/deep/rows", "src/.env", "src/x"]


async def test_the_diff_applies_and_leaves_out_ignored_files_that_the_project_lacks(thread, upstream, tmp_path):
    upstream.commit({"dist/committed.js": "old\n"})
    a = thread(upstream.project)
    await a.prepare()
    await a.sh("echo x > late.log; mkdir node_modules; echo x > node_modules/x; echo x > dist/built.js")
    await a.workspace.snapshot()
    await a.sh(r"echo '*.log' >> .gitignore; echo new > dist/committed.js; printf '\0\1' > logo; git mv docs manual")

    (tmp_path / "patch").write_bytes(await a.diff())
    git(upstream.clone, "apply", tmp_path / "patch")

    ignored = {"late.log", "node_modules/x", "dist/built.js"}
    assert contents(upstream.clone) == {name: data for name, data in contents(a.root).items() if name not in ignored}


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_the_terminal_works_in_place_and_leaves_the_users_repository_alone(thread, upstream, sandboxed):
    folder = upstream.clone
    write(folder, {"app.py": "uncommitted\n"})
    history = contents(folder / ".git")
    a = thread(Project("ignored", "", "touch set-up"), in_place=folder, bot=folder / "bot", sandboxed=sandboxed)
    assert await a.prepare() == ""
    before = await a.workspace.snapshot()
    await a.sh("echo agent > app.py; touch ~/x")

    assert b"-uncommitted\n+agent\n" in await a.diff()
    assert await a.restore(before) == ["app.py"]
    assert (folder / "app.py").read_text() == "uncommitted\n"
    assert contents(folder / ".git") == history
    assert not (folder / "set-up").exists()
    with pytest.raises(ToolError, match="current folder"):
        await a.workspace.open(upstream.project, no_report)
    with pytest.raises(ToolError, match="another folder"):
        await thread(in_place=folder / "docs", bot=folder / "bot").restore(before)


async def test_a_huge_current_folder_is_refused_and_then_not_read_again(thread, tmp_path):
    write(tmp_path, {f"videos/{number}": "" for number in range(10)})
    for path in (tmp_path / "videos").iterdir():
        os.truncate(path, TERMINAL.total_bytes // 8)
    a = thread(in_place=tmp_path / "videos")
    with pytest.raises(ToolError, match="too large"):
        await a.workspace.snapshot()
    await a.sh("rm *")
    with pytest.raises(ToolError, match="Diff and undo are off"):
        await a.diff()


async def test_a_home_folder_gets_no_snapshots(thread, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(ToolError, match="home folder"):
        await thread(in_place=Path.home()).workspace.snapshot()


async def test_a_submodule_stays_as_the_project_has_it(thread, upstream):
    git(upstream.clone, "clone", upstream.bare, "vendored")
    upstream.commit({})
    a = thread(upstream.project)
    before = await a.workspace.snapshot()
    assert await a.diff() == b""
    await a.sh("git init -q vendored; cd vendored; touch x; git add x; git commit -qm x; echo two > ../app.py")
    assert await a.restore(before) == ["app.py"]
    assert (a.root / "vendored/x").exists()


async def test_the_bots_own_folder_gets_no_snapshots(thread, home):
    with pytest.raises(ToolError, match="bot's own folder"):
        await thread(in_place=home, sandboxed=False).workspace.snapshot()


async def test_an_unreadable_file_costs_only_itself(thread):
    a = thread()
    before = await a.workspace.snapshot()
    await a.sh("echo x > locked; chmod 000 locked; echo x > open")
    assert await a.restore(before) == ["open"]
