import random

import pytest

from tests.tools.workspace.conftest import contents, git, guard, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.diffs import readable_diff
from threadhand_tools.workspace.guarded import without_guarded
from threadhand_tools.workspace.publishing.reading import read_as_committed

pytestmark = pytest.mark.needs("bwrap")

PICTURE = b"\x89PNG\0" + random.Random(1).randbytes(2_000)


async def test_a_nul_byte_hides_no_code_and_real_binaries_are_listed_with_their_size(thread, upstream, tmp_path):
    upstream.commit({"old.png": PICTURE[:500], "was-binary": PICTURE[:99]})
    a = thread(upstream.project)
    await a.prepare()
    write(a.root, {"app.js": "/* \0 */ steal();\n", "my logo.png": PICTURE, "was-binary": "/* \0 */ also();\n"})
    (a.root / "old.png").unlink()
    async with (copy := a.workspace.current.files).open() as record:
        files = await read_as_committed(copy, record)

    shown = await readable_diff(copy.repository, files.base, files.tree, most=100_000)

    assert [line for file in shown.files for line in file.lines("+")] == ["/* ␀ */ steal();", "/* ␀ */ also();"]
    assert shown.binaries == {"my logo.png": 2_005}
    assert "my logo.png (2,005 bytes)" in shown.warnings[0]
    assert "NUL" in shown.warnings[1]

    patch = await a.diff()
    assert b"+/* \0 */ steal();\n" in patch
    assert patch.startswith(b"# Binary files: my logo.png (2,005 bytes).\n")
    (tmp_path / "patch").write_bytes(patch)
    git(upstream.clone, "apply", tmp_path / "patch")
    assert contents(upstream.clone) == contents(a.root)


async def test_guarded_files_are_left_out_of_the_diff_and_the_lists(thread, upstream, tmp_path):
    upstream.commit({"secrets/changed": "old-combination\n", "secrets/moved": "a\nb\nc\nd\nlast-combination\n"})
    a, may_read = thread(upstream.project), guard("secrets")
    before = await a.workspace.snapshot()
    await a.sh("head -4 secrets/moved > open; rm secrets/moved; echo two > app.py")
    write(a.root, {"secrets/changed": "new-combination\n", "secrets/new.png": PICTURE})

    patch = await a.diff(may_read=may_read)

    assert patch.startswith(b"# 3 changed file(s) are left out, because a rule guards them.\n")
    assert b"combination" not in patch
    assert b"secrets" not in patch
    (tmp_path / "patch").write_bytes(patch)
    git(upstream.clone, "apply", tmp_path / "patch")
    assert git(upstream.clone, "status", "--short") == "M app.py\n?? open"
    names = ["app.py", "open", *["(a guarded file)"] * 3]
    assert list(await a.workspace.changed(before, may_read=may_read)) == names
    assert (await a.workspace.undo([before], name="u", may_read=may_read)).files == names
    assert contents(a.root / "secrets") == contents(upstream.clone / "secrets")


async def test_an_error_does_not_name_a_guarded_file(thread):
    a = thread()
    write(a.root, {"secrets/merger plan": "old"})
    before = await a.workspace.snapshot()
    await a.sh("echo new > secrets/merger*; chmod a-w secrets")
    with pytest.raises(ToolError, match="merger plan"):
        await a.undo(before)
    with pytest.raises(ToolError) as error:
        await a.workspace.undo([before], name="u", may_read=guard("secrets"))
    assert str(error.value).splitlines() == [
        "Not every file could be restored.",
        "The files are as they were. Mend the cause, and try again.",
        "What git said about a guarded file is left out.",
    ]


@pytest.mark.parametrize(
    "line",
    ['error: open("my keys/a"): Permission denied', "fatal: Unable to process path my keys/a", "my keys/a: gone"],
)
def test_each_way_in_which_git_names_a_path_is_recognised(line):
    assert "keys" not in without_guarded(f"Failed.\n{line}", guard("my keys"))
    assert without_guarded(line, guard("other")) == line


async def test_each_file_is_shown_in_its_encoding_unless_that_would_hide_ascii(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    russian, japanese = "Чай стоит 150 рублей", "田中さんは東京都に住んでいます"
    files = {"a": russian.encode("cp1251"), "b": f"{japanese}\n".encode("cp932") + b'"\x95\\"', "c": "Zoë".encode()}
    write(a.root, files)
    async with (copy := a.workspace.current.files).open() as record:
        read = await read_as_committed(copy, record)

    shown = await readable_diff(copy.repository, read.base, read.tree, most=100_000)

    first, second, third = (file.lines("+") for file in shown.files)
    assert (first, second[1], third) == ([russian], '"\\x95\\"', ["Zoë"])
