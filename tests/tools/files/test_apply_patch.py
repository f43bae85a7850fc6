import errno
import os
import subprocess
from pathlib import Path

import pytest

from threadhand_tools.tool import ToolError, ToolLimits

pytestmark = pytest.mark.needs("git")

START = {"a.py": "one\ntwo\n", "old.py": "keep\nold\n", "gone.py": "bye\n"}
END = {"a.py": "one\n2\n", "src/new.py": "keep\nnew\n", "docs/added.md": "hello\n\nthere\n"}
OPENAI = """\
*** Begin Patch
*** Update File: a.py
@@
 one
-two
+2

*** Update File: old.py
*** Move to: src/new.py
@@ keep
-old
+new
*** Add File: docs/added.md
+hello

+there
*** Delete File: gone.py
*** End Patch
"""
UNIFIED = """\
--- a/a.py
+++ b/a.py
@@ -1,2 +1,2 @@
 one
-two
+2
--- a/old.py
+++ b/src/new.py
@@ -1,2 +1,2 @@
 keep
-old
+new
--- /dev/null
+++ b/docs/added.md
@@ -0,0 +1,3 @@
+hello
+
+there
--- a/gone.py
+++ /dev/null
@@ -1,1 +0,0 @@
-bye
"""


def files(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def project(desk):
    for name, text in START.items():
        desk.put(name, text)
    return desk


@pytest.mark.parametrize("tool", ["apply_patch", "edit_file"])
@pytest.mark.parametrize(
    "patch",
    [OPENAI, OPENAI.removesuffix("*** End Patch\n"), OPENAI.replace("\n", "\r\n"), f"```diff\n{UNIFIED}```", UNIFIED],
    ids=["openai", "no end marker", "saved with CRLF", "fenced", "unified"],
)
async def test_update_move_add_and_delete_are_one_card(project, tool, patch):
    (project.root / "old.py").chmod(0o751)
    plan = await project.plan(tool, patch=patch)
    assert (plan.preview.summary, plan.preview.body) == ("4 files +5 −3", UNIFIED)
    assert plan.preview.paths == ("a.py", "old.py", "src/new.py", "docs/added.md", "gone.py")
    assert files(project.root) == START
    assert (await plan.run()).text.splitlines() == [
        "Changed a.py (+1 −1 lines).",
        "Moved old.py → src/new.py (+1 −1 lines).",
        "Created docs/added.md (+3 −0 lines).",
        "Deleted gone.py.",
    ]
    assert files(project.root) == END
    assert (project.root / "src/new.py").stat().st_mode & 0o777 == 0o751


@pytest.mark.parametrize("show", [("diff", "HEAD~", "HEAD"), ("format-patch", "-1", "--stdout")])
async def test_what_git_itself_writes_is_applied(desk, tmp_path, show):
    source = tmp_path / "source"

    def git(*words):
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "core.autocrlf=false")
        return subprocess.run(["git", *identity, *words], cwd=source, check=True, capture_output=True).stdout.decode()

    def state(root):
        found = (path for path in root.iterdir() if path.name != ".git")
        return {path.name: (path.read_bytes(), path.stat().st_mode & 0o100) for path in found}

    before = {"é b": "x\n" * 9, "run": "go\n", "crlf": "\ufeffa\r\nb\r\n", "to lf": "a\r\n", "empty": "", "tail": "z"}
    source.mkdir()
    for name, text in before.items():
        (source / name).write_bytes(desk.put(name, text).read_bytes())
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    (source / "é b").rename(source / "ü c")
    (source / "run").chmod(0o755)
    (source / "empty").unlink()
    for name, text in {"crlf": "\ufeffc\r\nb\r\n", "to lf": "a\n", "tail": "z\ny", "new.bat": "@echo\r\n"}.items():
        (source / name).write_bytes(text.encode())
    git("add", ".")
    git("commit", "-qm", "Second")
    plan = await desk.plan("apply_patch", patch=git(*show))
    assert "new mode 100755\n--- a/run\n" in plan.preview.body
    await plan.run()
    assert state(desk.root) == state(source)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("*** Update File: a.py\n-absent\n", "a.py: Hunk 1 does not match"),
        ("*** Delete File: absent", "absent does not exist"),
        ("*** Add File: a.py\n+x", "creates a.py, which exists"),
        ("*** Update File: a.py\n*** Move to: src/new.py", "src/new.py, which exists"),
        ("*** Add File: ../private/f\n+x", "outside the workspace"),
        ("*** Add File: src\n+a file where the patch makes a folder", "src is a folder"),
        ("*** Delete File: link", "link is a link"),
    ],
)
async def test_one_bad_part_changes_nothing(project, last, message):
    (project.root / "link").symlink_to("absent")
    with pytest.raises(ToolError, match=message):
        await project.call("apply_patch", patch=OPENAI.replace("*** End Patch", last))
    assert (files(project.root), len(os.listdir(project.root))) == (START, 4)


@pytest.mark.parametrize("name", ["a.py", "old.py", "gone.py", "docs/added.md"])
async def test_any_file_that_changes_after_the_preview_stops_all(project, name):
    plan = await project.plan("apply_patch", patch=OPENAI)
    project.put(name, START.get(name, "") + "later\n")
    changed = files(project.root)
    with pytest.raises(ToolError, match="changed after the preview"):
        await plan.run()
    assert files(project.root) == changed
    if name in START:
        assert (await project.plan("apply_patch", patch=OPENAI)).preview.fingerprint != plan.preview.fingerprint


@pytest.mark.parametrize(("function", "failing_call"), [("fsync", 3), ("replace", 3), ("unlink", 2)])
async def test_a_failing_disk_leaves_every_file_as_it_was(project, monkeypatch, function, failing_call):
    plan = await project.plan("apply_patch", patch=OPENAI)
    real, calls = getattr(os, function), []

    def fail_once(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments, **keywords)

    monkeypatch.setattr(os, function, fail_once)
    with pytest.raises(ToolError, match="No space left"):
        await plan.run()
    assert (files(project.root), sorted(os.listdir(project.root))) == (START, sorted(START))


async def test_later_parts_see_earlier_ones(project):
    moves = [("a.py", "swap"), ("old.py", "a.py"), ("swap", "old.py")]
    patch = "".join(f"*** Update File: {old}\n*** Move to: {new}\n" for old, new in moves)
    await project.call("apply_patch", patch=f"{patch}*** Delete File: gone.py\n*** Add File: gone.py\n+back\n")
    assert files(project.root) == {"a.py": START["old.py"], "old.py": START["a.py"], "gone.py": "back\n"}


async def test_paths_start_from_the_commands_folder(desk):
    await desk.call("apply_patch", input="*** Add File: __init__.py\n", cwd="web")
    assert files(desk.root) == {str(Path("web/__init__.py")): ""}


async def test_a_binary_file_is_moved_or_deleted_without_being_shown(desk):
    desk.put("a.bin", "\0a")
    desk.put("b.bin", "\0b")
    plan = await desk.plan("apply_patch", patch="*** Delete File: a.bin\n*** Update File: b.bin\n*** Move to: c.bin")
    assert plan.preview.body == "--- a/a.bin\n+++ /dev/null\nBinary file of 2 bytes\n--- a/b.bin\n+++ b/c.bin\n"
    await plan.run()
    assert files(desk.root) == {"c.bin": "\0b"}


async def test_a_patch_has_limits(desk):
    with pytest.raises(ToolError, match="at most 200 files"):
        await desk.plan("apply_patch", patch="".join(f"*** Add File: {number}\n" for number in range(201)))
    desk.use(limits=ToolLimits(edit_bytes=200))
    for number in range(6):
        desk.put(str(number), "x" * 200)
    with pytest.raises(ToolError, match="together are over 1,000 bytes"):
        await desk.plan("apply_patch", patch="".join(f"*** Delete File: {number}\n" for number in range(6)))


@pytest.mark.parametrize(
    "patch",
    [
        "*** Begin Patch\n  *** Update File: f\n@@\n a\n-b\n+c\n  *** End Patch\n",
        "*** Begin Patch\n*** Update File: f\n@@\n a\n-b\n+c\n *** End Patch\n",
        " *** Begin Patch\r\n *** Update File: f\r\n a\r\n-b\r\n+c\r\n\t*** End of File\r\n *** End Patch",
        "*** Begin Patch\n    *** Update File: f\n    @@\n     a\n    -b\n    +c\n    *** End Patch\n",
    ],
)
async def test_spaces_before_the_markers_do_no_harm(desk, patch):
    file = desk.put("f", "a\nb\n")
    await desk.call("apply_patch", patch=patch)
    assert file.read_text() == "a\nc\n"


@pytest.mark.parametrize("header", ["*** Update File: f\n", "--- a/f\n+++ b/f\n"])
async def test_a_file_that_shows_a_patch_can_be_patched(desk, header):
    file = desk.put("f", "*** Delete File: g\n*** End Patch\nold\n")
    await desk.call("apply_patch", patch=f"{header}@@\n *** Delete File: g\n *** End Patch\n-old\n+new\n")
    assert file.read_text() == "*** Delete File: g\n*** End Patch\nnew\n"
