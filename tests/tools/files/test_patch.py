import difflib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadhand_tools.files.editing.diff import hunks
from threadhand_tools.files.editing.hunks import apply
from threadhand_tools.files.editing.patch_formats import parse_files
from threadhand_tools.tool import ToolError


def parse(text):
    return parse_files(text)[0]


def openai(hunks):
    return f"*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n"


TWO_CLASSES = "class A:\n  def f(self):\n    x\nclass B:\n  def f(self):\n    x\n"


@pytest.mark.parametrize(
    ("text", "patch", "expected"),
    [
        ("a\nb\n", "@@ -90,1 +90,1 @@\n a\n+x\n+y\n b\n", "a\nx\ny\nb\n"),
        ("a\n\nb\n", "```diff\n@@\n a\n\n-b\n+c\n```\n", "a\n\nc\n"),
        ("“a”  \r\nb", '@@\n "a"\n-b\n+c\n+d\n', "“a”  \r\nc\r\nd"),
        ("x\n1\n2\n3\nx\n", "@@ -4 +4 @@\n-x\n+y\n", "x\n1\n2\n3\ny\n"),
        ("a\nb\nc\n", "@@\n-c\n+z\n@@\n-a\n+x\n", "x\nb\nz\n"),
        ("a\nb\nc\n", "@@\n-a\n+x\n b\n@@\n b\n-c\n+z\n", "x\nb\nz\n"),
        ("-- a\nb\n", "@@\n--- a\n+++ c\n b\n", "++ c\nb\n"),
        ("a\nb\r", "@@\n-a\n+x\n", "x\nb\r"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+x\n", "a\nx\nb\n"),
        ("a\nb\n", "@@\r\n-a\r\n+x\r\n", "x\nb\n"),
        ("a\nb\n", "@@\n-a\r\n+x\r\n", "x\nb\n"),
        ("a\r\nb\r\n", "@@\n-a\r\n-b\r\n+a\n+b\n", "a\nb\n"),
        ("a\nb\n", "@@\n-a\n-b\n+a\r\n+b\r\n", "a\r\nb\r\n"),
        ("a\nb\n", "@@\n-a\n+x\n   \n\n", "x\nb\n"),
        ("a\nb\n", openai(" a\n-b\n+c\n"), "a\nc\n"),
        ("a\n", openai("@@\n+z\n"), "a\nz\n"),
        ("x\nm\nx\n", openai("@@\n-x\n+1\n@@\n-x\n+2\n"), "1\nm\n2\n"),
        ("x\nm\nx\n", openai("@@\n-x\n+2\n*** End of File\n"), "x\nm\n2\n"),
        (TWO_CLASSES, openai("@@ class B:\n@@ def f\n-    x\n+    y\n"), TWO_CLASSES[:-2] + "y\n"),
        (TWO_CLASSES, openai("@@ class B:\n class B:\n+  y\n"), TWO_CLASSES.replace("B:\n", "B:\n  y\n")),
        ("def f():\nx\nx\n", openai("@@ def f():\n-x\n+1\n@@ def f():\n-x\n+2\n"), "def f():\n1\n2\n"),
        ("a\nb\n", openai("@@ somewhere near b\n-b\n+c\n\n"), "a\nc\n"),
    ],
)
def test_patches_as_models_write_them(text, patch, expected):
    assert apply(parse(patch), text) == expected


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("@@\n-x\n+y\n", "matches at lines 1 and 3"),
        ("@@\n-a\n+b\n@@\n-absent\n", "Hunk 2 does not match"),
        ("@@\n-a\n+b\n@@\n-a\n+c\n", "overlaps"),
        ("@@\n+b\n", "nothing to place it by"),
        ("@@\n-a\nb\n", "Line 3 of the patch has no sign"),
        (openai("@@ absent\n-x\n+y\n"), "matches at lines 1 and 3"),
        (openai("@@ a\n@@ x\n-a\n+y\n"), "Hunk 1 does not match"),
        (openai(""), "no hunks for f"),
        (openai("*** Rename to: g\n"), "Line 3 of the patch has no sign"),
        ("*** Add File: f\n+a\n-b\n", "each line of an added file"),
        ("*** Delete File: f\n*** End Patch\n+a\n", "belongs to no file"),
        ("diff --git a/f b/g\ncopy from f\ncopy to g\n", "Use `git apply`"),
        ("diff --git a/f b/f\nnew file mode 120000\n", "Use `git apply`"),
        ("diff --git a/f b/f\nBinary files a/f and b/f differ\n", "Use `git apply`"),
        ("hello", "no hunks"),
    ],
)
def test_refusals(patch, message):
    with pytest.raises(ToolError, match=message):
        apply(parse(patch), "x\na\nx\n")


def test_a_name_quoted_by_git():
    assert parse('--- "a/\\303\\251"\n+++ "b/\\303\\251"\n@@\n-a\n').paths[0] == "é"


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", " a \n", "，’\n", "\x0c\n", "z"]), max_size=25).map("".join)


@given(TEXTS, TEXTS)
def test_a_previewed_diff_applies_to_exactly_the_new_text(before, after):
    if before != after:
        assert apply(parse(hunks(before.encode(), after.encode()).decode()), before) == after


@given(
    st.lists(st.sampled_from("kkkkkdi"), min_size=1, max_size=40), st.sampled_from(["\n", "\r\n"]), st.integers(0, 99)
)
def test_wrong_numbers_and_counts_do_not_matter(fates, ending, wrong):
    before = ["top", *(f"line {n}" for n, fate in enumerate(fates) if fate != "i")]
    after = ["top", *(f"line {n}" for n, fate in enumerate(fates) if fate != "d"), "end"]
    patch = re.sub(
        "@@.*@@", f"@@ -{wrong},1 +3,{wrong} @@", "\n".join(difflib.unified_diff(before, after, "f", "f", lineterm=""))
    )
    assert apply(parse(patch), ending.join(before) + ending) == ending.join(after) + ending


PIECES = [
    "@@",
    "@@ -2 @@",
    "@@ -0,0",
    "--- a",
    "+++ a",
    '--- "\\777"',
    "\\ No",
    " a",
    "-a",
    "+b",
    "-",
    "+",
    "",
    "```",
    "\r",
    "diff --git a/a b/a",
    "*** Update File: a",
    "*** End of File",
    "@@ a",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=10), TEXTS)
def test_any_patch_is_refused_or_changes_only_lines_that_it_names(lines, text):
    try:
        patch = parse("\n".join(["@@", *lines][len(lines) % 3 == 0 :]))
        result = apply(patch, text)
    except ToolError:
        return
    signs = [line[0] for hunk in patch.hunks for line in hunk.lines]
    # A last line may gain or lose its newline.
    assert abs(result.count("\n") - text.count("\n") - signs.count("+") + signs.count("-")) <= 1
