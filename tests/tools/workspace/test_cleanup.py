import os
from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import contents, write
from tools.workspace.cleanup import erase, pack_idle

pytestmark = pytest.mark.needs("bwrap")


async def test_only_idle_workspaces_are_packed_and_all_their_work_comes_back(thread, upstream, home):
    a, b = thread(replace(upstream.project, setup_command="echo ran >> ~/log")), thread(name="b")
    await a.prepare()
    before = await a.workspace.snapshot()
    await a.sh("""
        echo two > app.py; git commit -qam Unpublished; echo key > .env; ln -s /nowhere link
        mkdir -p ~/.cache home/.cache $SCRATCH/files; touch ~/.cache/x home/.cache/x $SCRATCH/files/old
    """)
    await b.prepare()
    files = contents(a.root)
    for each in (a, b):
        os.utime(each.folders.private / "lock", (0, 0))
    await b.prepare()

    assert await pack_idle(home / "workspaces", 3600) == 1
    assert await pack_idle(home / "workspaces", 3600) == 0
    assert (os.listdir(a.root.parent), b.root.exists()) == (["private"], True)
    write(a.folders.scratch, {"files/new": ""})
    await a.prepare()

    assert contents(a.root) == files
    assert contents(a.folders.home) == {"log": b"ran\n"}
    assert sorted(contents(a.folders.scratch)) == ["files/new", "files/old"]
    assert await a.sh("git log -1 --format=%s") == "Unpublished"
    assert await a.workspace.restore(before) == ["app.py", "home/.cache/x", "link"]


async def test_a_failed_packing_removes_nothing(thread, home, caplog):
    a = thread()
    await a.prepare()
    write(a.root, {"draft": "mine"})
    (a.folders.private / "packing").mkdir()
    assert await pack_idle(home / "workspaces", 0) == 0
    assert contents(a.root) == {"draft": b"mine"}
    assert "stays unpacked" in caplog.text


async def test_neither_packing_nor_erasing_touches_a_terminals_folder(thread, upstream, home):
    a, files = thread(in_place=upstream.clone), contents(upstream.clone)
    await a.workspace.snapshot()
    await a.sh(f"ln -s {upstream.clone} ~/link; mkdir -p ~/go/mod; chmod -R a-w ~/go")
    assert await pack_idle(home / "workspaces", 0) == 1
    await a.prepare()
    for _ in range(2):
        await erase(home / "workspaces/a")
    assert os.listdir(home / "workspaces") == []
    assert contents(upstream.clone) == files
