import asyncio
import os
import sys
from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import contents, write
from threadhand_tools.files.attachments import receive
from threadhand_tools.workspace.cleanup import erase, pack_idle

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
    assert (sorted(os.listdir(a.root.parent)), b.root.exists()) == (["history", "private"], True)
    write(a.folders.scratch, {"files/new": ""})
    await a.prepare()

    assert contents(a.root) == files
    home_files = contents(a.folders.home)
    assert (home_files["log"], ".cache/x" in home_files) == (b"ran\n", False)
    assert sorted(contents(a.folders.scratch)) == ["files/new", "files/old"]
    assert await a.sh("git log -1 --format=%s") == "Unpublished"
    assert await a.restore(before) == ["app.py", "home/.cache/x", "link"]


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


async def test_an_attachment_that_arrives_during_packing_is_kept(thread, home):
    a = thread()
    await a.prepare()
    write(a.folders.home, {"slow to pack": os.urandom(30_000_000)})
    packing, partial = asyncio.create_task(pack_idle(home / "workspaces", 0)), a.folders.private / "packing"
    while not packing.done() and not (partial.exists() and partial.stat().st_size > 1_000_000):
        await asyncio.sleep(0.01)
    saved = await receive(a.folders, "report.txt", b"new")
    await packing
    await a.prepare()
    assert saved.read_bytes() == b"new"


async def test_a_read_only_folder_is_unpacked_without_roots_powers(thread, home):
    a = thread()
    await a.prepare()
    await a.sh("mkdir ~/modules; echo x > ~/modules/x; chmod 555 ~/modules")
    assert await pack_idle(home / "workspaces", 0) == 1
    a.folders.create()
    script = (
        "import asyncio, pathlib, sys; from threadhand_tools.folders import Folders;"
        "from threadhand_tools.workspace.cleanup import unpack;"
        "asyncio.run(unpack(Folders.under(pathlib.Path(sys.argv[1]))))"
    )
    powerless = ("bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/")
    process = await asyncio.create_subprocess_exec(*powerless, sys.executable, "-c", script, a.root.parent)
    assert await process.wait() == 0
    assert await a.sh("cat ~/modules/x; stat -c %a ~/modules") == "x\n555"


async def test_a_sparse_file_takes_no_more_room_after_unpacking(thread, home):
    a = thread()
    await a.prepare()
    await a.sh("echo start > disk.img; truncate -s 100M disk.img; echo end >> disk.img")
    before = (a.root / "disk.img").stat()
    assert await pack_idle(home / "workspaces", 0) == 1
    await a.prepare()
    after = (a.root / "disk.img").stat()
    assert (after.st_size, after.st_blocks) == (before.st_size, before.st_blocks)
