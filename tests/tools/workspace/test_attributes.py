"""Line endings, Git LFS and submodules."""

import pytest

from tests.tools.workspace.conftest import git, guard, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.project import Project

pytestmark = pytest.mark.needs("bwrap")

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


async def test_line_endings_are_published_as_git_would_commit_them(thread, upstream):
    upstream.commit({"legacy.txt": "one\r\n", "same.bat": "one\n"})
    upstream.commit({".gitattributes": "*.bat eol=crlf\n*.txt text=auto\n*.raw -text eol=lf\n*.sh text\n"})
    a = thread(upstream.project)
    await a.prepare()
    files = dict.fromkeys(("a b.bat", "new.txt", "legacy.txt", "x.raw", "x.sh", "x.c", "d/x.c"), "one\r\ntwo\r\n")
    files |= {"same.bat": "one\r\n", "binary.txt": "\0\r\n", "d/.gitattributes": "*.c text\n"}
    for folder in (a.root, upstream.clone):
        write(folder, files)
        (folder / "x.sh").chmod(0o755)
    git(upstream.clone, "add", ".")

    plan = await a.plan("publish", title="Scripts")
    await plan.run()

    assert git(upstream.bare, "rev-parse", "threadhand/a^{tree}") == git(upstream.clone, "write-tree")
    assert git(upstream.bare, "cat-file", "-s", "threadhand/a:a b.bat") == "8"
    assert "same.bat" not in plan.preview.paths
    assert (a.root / "a b.bat").read_bytes() == b"one\r\ntwo\r\n"
    assert await a.sh("git status --short 2>/dev/null; echo clean") == "clean"


async def test_a_plain_folders_diff_keeps_its_line_endings(thread, tmp_path):
    write(tmp_path / "notes", {".gitattributes": "* text\n", "a": "one\r\ntwo\r\n"})
    a = thread(Project(str(tmp_path / "notes")))
    await a.prepare()
    write(a.root, {"a": "one\r\nthree\r\n"})
    assert (await a.diff()).endswith(b" one\r\n-two\r\n+three\r\n")


async def test_the_model_and_the_card_are_told_of_lfs_and_submodules_and_nothing_is_run(thread, upstream, tmp_path):
    git(upstream.clone, "clone", upstream.bare, "lib/vendored")
    modules = f'[submodule "v"]\npath = lib/vendored\nurl = {upstream.bare}\n'
    attributes = "*.psd filter=lfs diff=lfs merge=lfs -text\n*.py filter=lfs2 text\n"
    upstream.commit({".gitmodules": modules, ".gitattributes": attributes, "a.psd": POINTER, "b.psd": POINTER})
    run = f"touch {tmp_path}/ran"
    filters = "".join(f'[filter "{name}"]\nclean = {run}\nsmudge = {run}\n' for name in ("lfs", "lfs2"))
    write(tmp_path, {"operator/.gitconfig": f"{filters}[submodule]\nrecurse = true\n"})
    a = thread(upstream.project, environ={"HOME": str(tmp_path / "operator")})

    note = await a.prepare()

    assert "submodules are empty here, and files written in them are not published: lib/vendored." in note
    assert "only their pointers here, and new contents are not published: *.psd." in note
    assert list((a.root / "lib/vendored").iterdir()) == []
    assert await a.diff() == b""

    await a.sh("echo two > app.py; echo art | tee a.psd > new.psd; mv b.psd c.psd; echo x > lib/vendored/x")
    with pytest.raises(ToolError, match="would be incomplete"):
        await a.plan("publish", title="Art")
    plan = await a.plan("publish", title="Art", leave_out=["a.psd", "new.psd", "lib/vendored/"])
    await plan.run()

    assert git(upstream.bare, "diff", "--name-status", "trunk", "threadhand/a") == "M\tapp.py\nR100\tb.psd\tc.psd"
    warnings = " ".join(plan.preview.warnings)
    assert "Git LFS, which the bot does not use: a.psd, new.psd." in warnings
    assert "another repository: lib/vendored." in warnings
    assert b"new.psd" not in await a.diff(may_read=guard("new.psd"))
    assert not (tmp_path / "ran").exists()
