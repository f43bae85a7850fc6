import difflib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools.files.diff import hunks
from tools.files.patch import apply, parse
from tools.tool import ToolError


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
        ("--- f\n+++ f\n@@\n-a\n--- g\n+++ g\n@@\n-a\n", "only one file"),
        ("--- a/f\n+++ /dev/null\n@@\n-a\n", "cannot delete"),
        ("--- a/f\n+++ b/g\n@@\n-a\n", "two files"),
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
