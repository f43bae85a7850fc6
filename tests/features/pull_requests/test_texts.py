import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from threadhand.features.pull_requests import description, wording
from threadhand.features.pull_requests.forges.gitea import _file_diff
from threadhand_tools.workspace.publishing.publish import titled_branch

TEMPLATE = "## Summary\r\n<!-- What changes? -->\r\n\r\n## Checklist\r\n- [ ] Tests\r\n"
PIECES = ["@", "&#64;", "&#X040;", "&commat;", "\\", "sam", "/", "merge", "\n", "\r", " ", "`", "```", "~~~", "_"]
PIECES += ["<!--", "-->", "<pre>", "> ", "- ", description.CREDIT_MARKER]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(texts)
def test_no_text_mentions_anybody_runs_a_quick_action_or_hides_the_credit(text):
    whole = description.credited(description.closed_off(description.inert(text)), ["dana"], ["sam"], "https://chat/t")
    page = MarkdownIt().render(whole)
    assert not re.search(r"(?<!\w)@[a-z]", html.unescape(page))
    assert not re.search(r"^\s*/[a-z]", whole.replace("\r", ""), re.MULTILINE)
    assert page.endswith('Approved by sam. Written by Threadhand in <a href="https://chat/t">this thread</a>.</p>\n')


def test_ordinary_text_stays_as_it_is():
    text = "Mail a@b.example, 3 @ 4, see src/app.py.\n\n```sh\nls ~/x < y\n```\n\n<!-- note -->\nFixes #34"
    assert description.closed_off(description.inert(text)) == text


def test_a_name_is_no_link_and_no_mention():
    credit = description.credited("", ["[me](http://x) @all\n/close"], [], "")
    assert "Asked for by \\[me\\](http://x) @\u200ball /close. Written by Threadhand." in credit


def test_the_description_follows_the_template():
    filled = "## summary\nMoves the tide.\n## Checklist\n- [x] Tests"
    assert description.with_template(TEMPLATE, filled) == filled
    assert description.with_template(TEMPLATE, "In summary, it moves.") == (
        "## Summary\n\nIn summary, it moves.\n\n<!-- What changes? -->\n\n## Checklist\n- [ ] Tests"
    )
    assert description.with_template("- [ ] I ran the tests", "Moves.") == "Moves.\n\n- [ ] I ran the tests"
    assert description.with_template("", "Moves.") == "Moves."


def test_what_people_add_around_the_credit_is_kept():
    written = description.credited("Mine.", ["dana"], [], "").replace("\n", "\r\n")
    assert description.without_credit(written) == "Mine."
    assert description.without_credit(f"Above.\n{written}\n\nBelow.") == "Above.\nMine.\n\nBelow."


@pytest.mark.parametrize(
    ("title", "slug"),
    [
        ("Fix the café's menu!", "fix-the-cafe-s-menu"),
        ("../.lock @{x}", "lock-x"),
        ("修复潮汐", "change"),
        ("Keep a closed client quiet when the gateway reconnects", "keep-a-closed-client-quiet-when-the"),
        ("x" * 300, "x" * 40),
    ],
)
def test_a_branch_is_named_after_its_title(title, slug):
    assert titled_branch("threadhand/69792efd33f897ef", title) == f"threadhand/{slug}-69792efd"


def test_the_end_of_a_log_is_plain_whole_lines():
    log = "2026-01-01T00:00:00.1Z first\r\n10%\r100%\r\n\x1b[31;1mFAILED\x1b[0m test\n"
    assert wording.end_of(log, 100) == "first\n100%\nFAILED test"
    assert wording.end_of(log, 14) == "[…]\nFAILED test"


@pytest.mark.parametrize(
    ("section", "paths"),
    [
        ("a/my logo.png b/my logo.png\nBinary files differ\n", ("my logo.png", "my logo.png")),
        ('"a/\\303\\251.png" "b/\\303\\251.png"\nBinary files differ\n', ("é.png", "é.png")),
        ("a/secrets/k b/k\nrename from secrets/k\nrename to k\n", ("secrets/k", "k")),
        ("a/old b/old\n--- a/old\n+++ /dev/null\n@@ -1 +0,0 @@\n--- a/not-a-name\n", ("old", "old")),
    ],
)
def test_each_file_of_a_gitea_diff_is_known_by_its_paths(section, paths):
    file = _file_diff(section)
    assert (file.old_path, file.path) == paths
