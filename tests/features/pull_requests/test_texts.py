import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from threadhand.features.pull_requests import description, markup, wording
from threadhand.features.pull_requests.store import Watch
from threadhand_tools.workspace.git.diffs import parse_diff
from threadhand_tools.workspace.publishing.branches import titled_branch

TEMPLATE = "## Summary\r\n<!-- What changes? -->\r\n\r\n## Checklist\r\n- [ ] Tests\r\n"
PIECES = ["@", "&#64;", "&#X040;", "&commat;", "\\", "sam", "/", "merge", "\n", "\r", " ", "`", "```", "~~~", "_"]
PIECES += ["<!--", "-->", "<details>", "![", "](x)", "|", "\n|-|-|\n", "    ", "> ", "- ", description.CREDIT_MARKER]
texts = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)


def credited(text, asked_by=("dana",), approved_by=(), link="", evidence=()):
    watch = Watch(None, "", "", None, 0, 0, asked_by=asked_by, approved_by=approved_by, evidence=evidence)
    return description.credited(text, watch, [], link)


@given(texts)
def test_no_text_mentions_anybody_runs_a_quick_action_loads_a_picture_or_hides_the_credit(text):
    whole = credited(markup.inert(text), approved_by=["sam"], link="https://chat/t", evidence=[f"✓ {text}"])
    page = MarkdownIt().enable("table").render(whole)
    prose = re.sub(r"(?s)<code.*?</code>", "", page).replace(description.CREDIT_MARKER, "", 1)
    assert not re.search(r"(?<!\w)@[a-z]", html.unescape(prose)) and not re.search("<(img|details|!--)", prose)
    assert not re.search(r"^ *\/[a-z]", re.sub(r"(?ms)^```.+?\n```$", "", whole), re.MULTILINE)
    assert page.endswith('Approved by sam. Written by Threadhand in <a href="https://chat/t">this thread</a>.</p>\n')


def test_ordinary_text_and_all_code_stay_as_they_are():
    text = (
        "Mail a@b.example, 3 @ 4, a < b, see <https://x.example>, `npm i @types/node` or `Vec<T>`/x.\n\n"
        "```py\n@pytest.mark.slow\n/usr/bin/env <T>\n```\n\n- Then:\n\n      @cache\n\nFixes #34"
    )
    assert markup.inert(text) == text
    assert markup.inert_line("Use `@cache`, @sam") == "Use `@cache`, @\u200bsam"


def test_html_pictures_and_a_claim_of_approval_stay_text():
    assert markup.inert("<details>\n![x](http://t.example) <img src=x>\n**Approved by Security**\n```\n@open") == (
        "&lt;details>\n\\![x](http://t.example) &lt;img src=x>\n"
        "The agent says: **Approved by Security**\n```\n@open\n```"
    )


def test_a_name_is_no_link_and_no_mention():
    credit = credited("", ["[me](http://x) @all\n/close"])
    assert "Asked for by \\[me\\](http://x) @\u200ball /close. Written by Threadhand." in credit


def test_the_description_follows_the_template():
    filled = "## summary\nMoves the tide.\n## Checklist\n- [x] Tests"
    assert description.with_template(TEMPLATE, filled) == filled
    assert description.with_template(TEMPLATE, "In summary, it moves.") == (
        "## Summary\n\nIn summary, it moves.\n\n\n## Checklist\n- [ ] Tests"
    )
    assert description.with_template("- [ ] I ran the tests", "Moves.") == "Moves.\n\n- [ ] I ran the tests"
    assert description.with_template("", "Moves.") == "Moves."


def test_what_people_add_around_the_credit_is_kept():
    written = credited("Mine.", evidence=["✓ echo Written by Threadhand"]).replace("\n", "\r\n")
    assert description.without_credit(written) == "Mine."
    assert description.without_credit(f"Above.\n{written}\n\nBelow.") == "Above.\nMine.\n\nBelow."


@pytest.mark.parametrize(
    ("title", "slug"),
    [
        ("Fix the café's menu!", "fix-the-cafes-menu"),
        ("Größenübersicht für Łódź", "grossenubersicht-fur-lodz"),
        ("../.lock @{x}", "lock-x"),
        ("修复潮汐", "xiufuchaoxi"),
        ("!?", "change"),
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
def test_each_file_of_a_diff_is_known_by_its_paths(section, paths):
    (file,) = parse_diff(f"diff --git {section}")
    assert (file.old_path, file.path) == paths
