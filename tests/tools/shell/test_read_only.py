import os
import socket

import pytest

from threadhand_tools.shell.report import READ_ONLY_HINT

pytestmark = pytest.mark.needs("bwrap")

COMMIT = "git init -q; echo one > a.txt; git add a.txt; git commit -qm One"
PLANT_TEXTCONV = """
mkdir -p ~/.config/git; echo '* diff=planted' > ~/.config/git/attributes
printf '[diff "planted"]\\ntextconv = %s\\n' ~/planted > ~/.config/git/config
"""
PLANT_TREE = "mkdir -p ~/.local/bin; cp ~/planted ~/.local/bin/tree"


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    ("plant", "read"), [(PLANT_TEXTCONV, "git log -p"), (PLANT_TREE, "PATH=~/.local/bin:$PATH tree")]
)
async def test_a_planted_program_can_neither_write_nor_connect(make, server, plant, read):
    bench = make()
    folders = bench.folders
    marks = [folders.root / "mark", folders.home / "mark", folders.scratch / "mark"]
    script = folders.home / "planted"
    script.write_text(
        f"#!/bin/bash\necho planted ran\ntouch {' '.join(map(str, marks))}\n"
        f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}\nexit 0\n"
    )
    script.chmod(0o755)
    await bench.printed(f"{COMMIT}\n{plant}")

    output = await bench.read_only(read)
    assert "planted ran" in output.text
    assert READ_ONLY_HINT in output.text
    assert not any(mark.exists() for mark in marks)
    assert not was_reached(server)

    await bench.run(read)
    assert all(mark.exists() for mark in marks)
    assert was_reached(server)


async def test_a_unix_socket_in_sight_cannot_be_reached(make, outside_tmp):
    bench, path = make(read=[outside_tmp]), str(outside_tmp / "database")
    connect = f"/usr/bin/python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{path}')\""
    with socket.create_server(path, family=socket.AF_UNIX) as listener:
        listener.setblocking(False)
        assert READ_ONLY_HINT in (await bench.read_only(connect)).text
        assert not was_reached(listener)
        await bench.printed(connect)
        assert was_reached(listener)


@pytest.mark.parametrize("place", ["under tmp", "elsewhere"])
async def test_only_tmpdir_can_be_written_and_it_does_not_last(make, outside_tmp, tmp_path, monkeypatch, place):
    monkeypatch.setenv("PATH", os.defpath)
    bench = make(home=outside_tmp if place == "elsewhere" else tmp_path)
    writable = "for folder in . ~ $SCRATCH /tmp / /dev $TMPDIR; do touch $folder/x 2>/dev/null && echo $folder; done"
    assert (await bench.read_only(writable)).text.startswith("/run/tmp\n[Exit")
    assert (await bench.read_only("ls -A $TMPDIR")).text.startswith("(no output)")


async def test_the_folders_above_a_hidden_one_are_read_only_too(make, tmp_path):
    bench = make(home=tmp_path / "nested/bot", in_place=tmp_path)
    assert (await bench.read_only("touch nested/x")).failed


async def test_ordinary_reads_work_and_get_no_hint(make):
    bench = make()
    await bench.printed(f"{COMMIT}; echo two >> a.txt; echo kept > $SCRATCH/note")
    output = await bench.read_only(
        "git status --short; git diff | tail -1; cat $SCRATCH/note; seq 9999 | sort -S 1 | wc -l"
    )
    assert output.text.startswith(" M a.txt\n+two\nkept\n9999\n[Exit code 0")
    assert READ_ONLY_HINT not in (await bench.read_only("cat missing")).text


async def test_no_read_only_run_is_offered_without_a_sandbox_or_for_a_command_that_writes(make):
    assert (await make(enabled=False).plan("run_shell", command="ls")).run_read_only is None
    assert (await make().plan("run_shell", command="ls", writes=True)).run_read_only is None
