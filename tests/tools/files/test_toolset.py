import asyncio
import io
import json
import os
import threading
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadhand_tools.aliases import BUILT_IN_ARGUMENTS
from threadhand_tools.clock import clock_tool
from threadhand_tools.files.attachments import receive
from threadhand_tools.files.safe_paths import SafePath, open_file
from threadhand_tools.questions import question_tool
from threadhand_tools.text.secrets import MASK
from threadhand_tools.text.truncate import truncate
from threadhand_tools.tool import File, ToolError, ToolLimits

SECRET = "sk-0123456789abcdef"
CALLS = {
    "read_file": {},
    "list_directory": {},
    "grep": {"pattern": "."},
    "write_file": {"content": "x", "overwrite": True},
    "edit_file": {"old_text": "text", "new_text": "x"},
    "send_file": {},
}
pytestmark = pytest.mark.needs("git", "rg")


def test_the_schemas_are_small_and_the_aliases_know_them(desk):
    tools = [*desk.tools.values(), clock_tool(), question_tool()]
    sent = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools]
    assert len(json.dumps([{"type": "function", "function": one} for one in sent])) < 4_000
    assert "$ref" not in json.dumps(sent)
    for tool in desk.tools.values():
        assert tuple(tool.parameters["properties"]) == BUILT_IN_ARGUMENTS[tool.name]


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize("path", ["../private/f", "link/f", "~/f"])
async def test_paths_stay_inside(desk, tool, path):
    (desk.folders.private / "f").write_text("text")
    (desk.root / "link").symlink_to(desk.folders.private)
    with pytest.raises(ToolError, match="outside the workspace"):
        await desk.plan(tool, path=path, **CALLS[tool])


@pytest.mark.parametrize("tool", CALLS)
async def test_a_link_swapped_in_after_the_check_is_not_followed(desk, tool):
    desk.put("d/f", "text")
    (desk.folders.private / "f").write_text("text")
    plan = await desk.plan(tool, path="d" if tool == "list_directory" else "d/f", **CALLS[tool])
    (desk.root / "d").rename(desk.root / "moved")
    (desk.root / "d").symlink_to(desk.folders.private)
    with pytest.raises(ToolError, match="link"):
        await plan.run()
    assert (desk.folders.private / "f").read_text() == "text"


@pytest.mark.parametrize("tool", CALLS)
async def test_a_fifo_hangs_nothing(desk, tool):
    os.mkfifo(desk.root / "pipe")
    with pytest.raises(ToolError, match="pipe"):
        await desk.call(tool, path="pipe", **CALLS[tool])


async def test_reading_pages(desk):
    desk.put("f", "\ufeffa\r\nb\r\nc")
    assert await desk.text("read_file", path="f", limit=2) == "1\ta\n2\tb\n[More follows: use offset=3.]"
    assert await desk.text("read_file", path="f", offset=3) == "3\tc\n[End of file.]"
    with pytest.raises(ToolError, match="ends at line 3"):
        await desk.call("read_file", path="f", offset=9)


@pytest.mark.parametrize("line", ["x", "😀" * 3_000])
async def test_a_page_is_never_cut_again(desk, line):
    desk.put("f", f"{line}\n" * 30)
    desk.use(limits=ToolLimits(10, 1_000))
    for text in (await desk.text("read_file", path="f"), await desk.text("grep", pattern="^.")):
        assert line[0] in text
        assert truncate(text, desk.context.limits) == text


async def test_what_is_not_text(desk):
    png = b"\x89PNG\r\n\x1a\n\0"
    for name, data in {"shot": png, "paper": b"\x7fELF\0"}.items():
        (desk.root / name).write_bytes(data)
    assert (await desk.call("read_file", path="shot")).images == (File("shot", "image/png", png),)
    for name, message in {"paper": "a binary file", "Papers": "Similar: paper", ".": "a folder"}.items():
        with pytest.raises(ToolError, match=message):
            await desk.call("read_file", path=name)


async def test_memory_is_bounded_on_a_gigabyte(desk):
    with desk.put("f", "x" * 5_000).open("r+b") as file:
        file.seek(1 << 30)
        file.write(b"\nlast\n")
    tracemalloc.start()
    try:
        assert await desk.text("read_file", path="f", offset=2) == "2\tlast\n[End of file.]"
        for tool in ("edit_file", "write_file", "send_file"):
            with pytest.raises(ToolError, match="over the limit"):
                await desk.call(tool, path="f", **CALLS[tool])
        assert tracemalloc.get_traced_memory()[1] < 60_000_000
    finally:
        tracemalloc.stop()


async def test_secrets_are_masked_before_a_cut_and_never_lost(desk):
    desk.use(secrets=(SECRET,))
    desk.put("f", "x" * 1_990 + SECRET + "\n" + "y" * 390 + SECRET + "\n")
    assert "sk-" not in await desk.text("read_file", path="f") + await desk.text("grep", pattern="^y")
    with pytest.raises(ToolError, match="hidden value"):
        await desk.plan("write_file", path="f", content=MASK, overwrite=True)
    for path in ("f", "."):
        with pytest.raises(ToolError, match="holds a configured secret"):
            await desk.call("send_file", path=path)


async def test_grep(desk):
    desk.put("a.py", "\ufeffone\r\nTwo\r\nthree\r\n")
    desk.put("b.txt", "x" * 900 + " two")
    desk.put("node_modules/c.py", "two")
    found = await desk.text("grep", pattern="two$", glob="*.py", ignore_case=True, context=1)
    assert found == "a.py-1-one\na.py:2:Two\na.py-3-three"
    assert await desk.text("grep", pattern="two", path="b.txt") == "b.txt:1:[…]" + "x" * 396 + " two"
    assert await desk.text("grep", pattern="two", path="node_modules") == "node_modules/c.py:1:two"
    assert (await desk.text("grep", pattern="--absent")).startswith("No matches")
    with pytest.raises(ToolError, match="unclosed group"):
        await desk.call("grep", pattern="(")
    desk.put("many", "hit\n" * 100_000)
    assert "[Only the first 300 lines." in await desk.text("grep", pattern="hit")


async def test_listing(desk):
    for name in ("a.ts", "src/b.tsx", "src/deep/c.ts", "node_modules/d.ts"):
        desk.put(name, "x")
    assert await desk.text("list_directory") == "a.ts (1 B)\nnode_modules/\nsrc/"
    assert await desk.text("list_directory", glob="*.ts") == "a.ts (1 B)\nsrc/deep/c.ts (1 B)"
    assert await desk.text("list_directory", glob="src/**/*.{ts,tsx}") == "src/b.tsx (1 B)\nsrc/deep/c.ts (1 B)"


async def test_guarded_paths_and_links_are_left_out(desk):
    desk.use(may_read=lambda path: path != "d/.env")
    desk.put("d/.env", "key = hidden")
    desk.put("d/f", "key")
    (desk.root / "d/link").symlink_to(".env")
    assert await desk.text("grep", pattern="key") == "d/f:1:key"
    assert await desk.text("list_directory", path="d") == "d/f (3 B)\nd/link (link)"
    (upload,) = (await desk.call("send_file", path="d")).uploads
    archive = zipfile.ZipFile(io.BytesIO(upload.data))
    assert (upload.name, archive.namelist(), archive.read("f")) == ("d.zip", ["f"], b"key")
    assert (await desk.plan("read_file", path="d/link")).preview.paths == ("d/.env",)
    with pytest.raises(ToolError) as raised:
        await desk.call("edit_file", path="d/.env", old_text="key = hiddxx", new_text="")
    assert "hidden" not in str(raised.value)


async def test_an_edit_shows_its_diff_and_keeps_the_rest(desk):
    file = desk.put("f", "\ufeffa，\r\nb\r\n")
    file.chmod(0o751)
    desk.put(".gitattributes", "* binary")
    plan = await desk.plan("edit_file", path="f", old_text="b\n", new_text="c\nd\n")
    assert plan.preview.summary == "f +2 −1"
    assert plan.preview.body == "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n \ufeffa，\r\n-b\r\n+c\r\n+d\r\n"
    await plan.run()
    assert (file.read_bytes().decode(), file.stat().st_mode & 0o777) == ("\ufeffa，\r\nc\r\nd\r\n", 0o751)


async def test_a_file_changed_since_its_preview_is_not_written(desk):
    file = desk.put("f", "text")
    plan = await desk.plan("edit_file", path="f", **CALLS["edit_file"])
    file.write_text("text!")
    with pytest.raises(ToolError, match="changed after the preview"):
        await plan.run()
    assert (file.read_text(), os.listdir(desk.root)) == ("text!", ["f"])
    assert (
        await desk.plan("edit_file", path="f", **CALLS["edit_file"])
    ).preview.fingerprint != plan.preview.fingerprint


async def test_writing_and_patching(desk):
    plan = await desk.plan("write_file", path="d/f", content="total = 1\n")
    assert os.listdir(desk.root) == []
    await plan.run()
    with pytest.raises(ToolError, match="set `overwrite`"):
        await desk.plan("write_file", path="d/f", content="")
    with pytest.raises(ToolError, match="nearest lines:\n1\ttotal = 1"):
        await desk.plan("edit_file", path="d/f", old_text="totals = 1", new_text="")
    patch = "--- a/d/f\n+++ b/d/f\n@@\n-total = 1\n+total = 2\n"
    with pytest.raises(ToolError, match="the patch is for d/f"):
        await desk.plan("edit_file", path="g", patch=patch)
    await desk.call("edit_file", patch=patch)
    await desk.call("edit_file", patch="--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+new\n")
    assert [(desk.root / name).read_text() for name in ("d/f", "g")] == ["total = 2\n", "new\n"]


async def test_attachments_get_safe_new_names(desk):
    (desk.folders.scratch / "my_notes.txt").symlink_to(desk.folders.private / "f")
    saved = await receive(desk.folders, "../my notes.txt", b"hi")
    assert (saved, os.listdir(desk.folders.private)) == (desk.folders.scratch / "my_notes-2.txt", [])
    assert await desk.text("grep", pattern="hi", path=str(saved)) == f"{saved}:1:hi"


@pytest.mark.parametrize("scratch", ["$SCRATCH", "${SCRATCH}"])
async def test_the_scratch_folder_by_its_variable(desk, scratch):
    await desk.call("write_file", path=f"{scratch}/e2e.mjs", content="hi\n")
    await desk.call("apply_patch", patch=f"*** Update File: {scratch}/e2e.mjs\n-hi\n+ho\n")
    assert (os.listdir(desk.root), (desk.folders.scratch / "e2e.mjs").read_text()) == ([], "ho\n")
    assert await desk.text("grep", pattern="ho", path=scratch) == f"{desk.folders.scratch}/e2e.mjs:1:ho"
    with pytest.raises(ToolError, match="outside the workspace"):
        await desk.plan("read_file", path=f"{scratch}/../private/f")


async def test_another_variable_makes_no_folder(desk):
    with pytest.raises(ToolError, match=r"expand only \$SCRATCH, not \$HOME"):
        await desk.plan("write_file", path="$HOME/f", content="")
    await desk.call("write_file", path="$id/route.tsx", content="")
    assert os.listdir(desk.root) == ["$id"]


async def test_a_link_that_loops(desk):
    (desk.root / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match="a link that loops"):
        await desk.plan("read_file", path="loop")


async def test_grep_lists_files_and_counts(desk):
    desk.put("a.py", "hit hit\r\nmiss\r\nhit\r\n")
    desk.put("d/b.py", "hit\n" * 1_000)
    desk.put(".pnpm-store/c.py", "hit")
    assert await desk.text("grep", pattern="hit", output="files", context=2) == "a.py\nd/b.py"
    assert await desk.text("grep", pattern="hit", output_mode="files_with_matches", path="a.py") == "a.py"
    counts = "a.py:2\nd/b.py:1000\n[Matching lines in all: 1,002.]"
    assert await desk.text("grep", pattern="hit", output="count") == counts
    assert (await desk.text("grep", pattern="absent", output="count")).startswith("No matches")


async def test_grep_after_a_very_long_line(desk):
    desk.put("f", "hit" + "x" * 600_000 + "\nmiss\nhit 2\n")
    assert (await desk.text("grep", pattern="hit")).endswith("\nf:3:hit 2")


async def test_several_edits_are_one_change(desk):
    file = desk.put("f", "a\nb\nb\n")
    edits = [{"old_text": "a", "new_text": "b"}, {"old_string": "b", "new_string": "c", "replace_all": True}]
    with pytest.raises(ToolError, match=r"f, edit 3 of 3 \(none was made\): old_text is not in the file"):
        await desk.plan("edit_file", path="f", edits=[*edits, {"old_text": "a", "new_text": "z"}])
    with pytest.raises(ToolError, match="only one of"):
        await desk.plan("edit_file", path="f", edits=edits, old_text="a", new_text="z")
    assert await desk.text("edit_file", path="f", edits=json.dumps(edits), old_text="") == "Changed f (+3 −3 lines)."
    assert file.read_text() == "c\nc\nc\n"


def test_a_place_cannot_climb_out(desk):
    (desk.folders.private / "f").write_text("text")
    with pytest.raises(PermissionError):
        open_file(SafePath(str(desk.root), ("..", "private", "f"), in_workspace=True))


@pytest.mark.parametrize("tool", CALLS)
async def test_a_link_to_a_file_outside_is_refused_even_if_the_file_is_absent(desk, tool):
    (desk.root / "link").symlink_to(desk.folders.home / "absent")
    with pytest.raises(ToolError, match="outside the workspace"):
        await desk.plan(tool, path="link", **CALLS[tool])


async def test_an_edit_through_a_link_inside_keeps_the_link(desk):
    file = desk.put("d/f", "text")
    (desk.root / "link").symlink_to("d/f")
    await desk.call("edit_file", path="link", **CALLS["edit_file"])
    assert (file.read_text(), (desk.root / "link").is_symlink()) == ("x", True)


async def test_half_an_emoji_is_refused(desk):
    with pytest.raises(ToolError, match="half of a surrogate pair"):
        await desk.plan("write_file", path="f", content="\ud83d")


@pytest.mark.needs("bwrap")
async def test_grep_in_the_sandbox_stops_at_an_endless_line(sandboxed_desk):
    desk = sandboxed_desk
    desk.put("a", "hit\n")
    assert await desk.text("grep", pattern="hit") == "a:1:hit"
    with (desk.root / "b").open("wb") as file:
        for _ in range(160):
            file.write(b"x" * 1_000_000)
    found = await desk.text("grep", pattern="hit")
    (desk.root / "b").unlink()
    assert found.startswith("a:1:hit\n[Stopped at a line that is too long to search. Narrow")


async def test_a_diff_of_ten_megabytes_is_whole_and_made_off_the_loop(desk):
    class Secrets(tuple):
        """Masking is the last step of a preview."""

        def __iter__(self):
            threads.add(threading.current_thread())
            return super().__iter__()

    threads = set()
    desk.use(secrets=Secrets([SECRET]))
    file = desk.put("f", f"{'a' * 99}\n" * 100_000)
    plan = await desk.plan("write_file", path="f", content=f"{'b' * 99}\n" * 100_000, overwrite=True)
    assert plan.preview.summary == "f +100000 −100000"
    assert plan.preview.body.count(f"+{'b' * 99}\n") == 100_000
    assert threads
    assert threading.current_thread() not in threads
    await plan.run()
    assert file.read_bytes() == (b"b" * 99 + b"\n") * 100_000


LINES = st.lists(
    st.tuples(st.text("ab ，’\t\x0c", max_size=5), st.sampled_from(["\n", "\r\n"])).map("".join), max_size=4
)


@settings(max_examples=40)
@given(bom=st.sampled_from(["", "\ufeff"]), head=LINES, tail=LINES, ending=st.sampled_from(["\n", "\r\n"]))
@pytest.mark.parametrize("edit", [{"old_text": "OLD\n", "new_text": "新\nNEW\n"}, {"patch": "@@\n-OLD\n+新\n+NEW\n"}])
def test_the_file_on_disk_has_exactly_the_expected_bytes(desk, edit, bom, head, tail, ending):
    head, tail = bom + "".join(head), "".join(tail) + "no newline"
    file = desk.put("f", f"{head}OLD{ending}{tail}")
    asyncio.run(desk.call("edit_file", path="f", **edit))
    assert file.read_bytes() == f"{head}新{ending}NEW{ending}{tail}".encode()


@pytest.mark.parametrize(
    ("name", "saved"), [("रिपोर्ट.txt", "रिपोर्ट.txt"), ("ที่อยู่ $(x).csv", "ที่อยู่_x_.csv"), ("Jose\u0301.txt", "José.txt")]
)
async def test_an_attachment_keeps_its_name_in_any_script(desk, name, saved):
    assert (await receive(desk.folders, name, b"x")).name == saved


async def test_only_a_folder_of_the_project_asks_and_its_zip_holds_what_the_card_listed(desk):
    desk.put("d/a", "x")
    (desk.folders.scratch / "chart.csv").write_text("x")
    plans = [await desk.plan("send_file", path=path) for path in ("d", "d/a", "$SCRATCH")]
    assert [plan.always_asks for plan in plans] == [True, False, False]
    desk.put("d/later", "x")
    assert (plans[0].preview.summary, plans[0].preview.body) == ("d as a zip of 1 file", "d/a")
    assert zipfile.ZipFile(io.BytesIO((await plans[0].run()).uploads[0].data)).namelist() == ["a"]
