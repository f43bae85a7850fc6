"""What is shown of a diff or of code is what it holds."""

import difflib
import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadhand.features.web import diffs, markup
from threadhand.views.text import visible

TRICKY = [
    "",
    "same",
    "-- a/x",
    "++ b/x",
    "diff --git a/x b/x",
    "@@ -1 +1 @@",
    "\\ No",
    "=== y",
    '"""',
    "<b>",
    "\r",
    "\ufeffé",
]
lines = st.lists(st.sampled_from(TRICKY), max_size=8)


@given(lines, lines)
@settings(max_examples=150)
def test_a_files_contents_never_pass_for_headers_and_both_sides_are_whole(before, after):
    before, after = [*before, "old"], [*after, "new"]
    patch = "\n".join(difflib.unified_diff(before, after, "a/x.py", "b/x.py", n=20, lineterm=""))

    (section,) = diffs.parse(f"Push it\n\nThe whole branch:\n\n{patch}\n{patch}\n")

    assert (section.text, section.heading) == ("Push it", "The whole branch")
    assert [file.path for file in section.files] == ["x.py", "x.py"]
    pairs = list(diffs.side_by_side(section.files[1].piece(0)))
    for side, wanted in enumerate((before, after)):
        shown = [pair[side] for pair in pairs if pair[side] and pair[side][0].kind != "hunk"]
        assert [html.unescape(re.sub("<.*?>", "", text)) for _, text in shown] == list(map(visible, wanted))
        assert [(row.old, row.new)[side] for row, _ in shown] == list(range(1, len(wanted) + 1))


def test_modes_renames_binary_files_and_stray_text_are_all_shown():
    first, last = diffs.parse(
        "diff --git a/run b/run\nold mode 100644\nnew mode 100755\n"
        "diff --git a/a b/b\nsimilarity index 100%\nrename from a\nrename to b\n"
        "diff --git a/p.png b/p.png\nindex 1..2\nBinary files a/p.png and b/p.png differ\n"
        "Something was left out.\n"
    )
    assert [(file.path, file.facts[-1]) for file in first.files] == [
        ("run", "new mode 100755"),
        ("b", "rename to b"),
        ("p.png", "Binary files a/p.png and b/p.png differ"),
    ]
    assert last.text == "Something was left out."


def test_a_publish_cards_headings_are_files_and_a_guarded_files_lines_get_no_numbers():
    (section,) = diffs.parse("=== a.py (new)\n@@ -0,0 +1 @@\n+a\n\n=== .env\n@@ -1,4 +1,4 @@\n-b\n+c\n")
    assert [(file.path, file.facts, [row.new for row in file.rows[1:]]) for file in section.files] == [
        ("a.py", ["new"], [1]),
        (".env", [], [0, 0]),
    ]


@pytest.mark.parametrize("text", ["<b>a</b>", "![a](http://a.test/b)", "[a](data:text/html,x)", "[a](/act)", "a <i>"])
def test_markdown_makes_no_element_that_loads_or_acts(text):
    assert set(re.findall(r"<(\w+)", markup.markdown(text))) <= {"p", "a"}
    assert set(re.findall(r'href="(\w*)', markup.markdown(text))) <= {"http"}
