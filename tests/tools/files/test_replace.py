import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadhand_tools.files.editing.replace import replace_text
from threadhand_tools.tool import ToolError


def edit(text, old, new, occurrence=None, replace_all=False):
    return replace_text(text, old, new, occurrence=occurrence, replace_all=replace_all, most=10_000)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\r\nb\r\nc\n", "a\nb", "x\ny", "x\r\ny\r\nc\n"),
        ("a\r\nb\r\n", "\nb", "\nx", "a\r\nx\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "a\nb", "a\nb\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("“hi” ‘x’，", '"hi"', '"yo", "it"', "“yo”, “it” ‘x’，"),
        ("say('it’s a')", "say('it's a')", "say('it's b')", "say('it’s b')"),
        ('x = "a"', "“a”", "“b” + “c”", 'x = "b" + "c"'),
        ("k  \na  \nb \n", "a\nb", "c", "k  \nc \n"),
        ("foobar\nfoo\n", "foo ", "x", "foobar\nx\n"),
        ("if a:\n    b\n\n    c\n", "b\n\nc\n", "b\n\nif d:\n  e\n", "if a:\n    b\n\n    if d:\n      e\n"),
        ("a\n  b", "    a\n      b\n", "    c\n      d\n", "c\n  d"),
        ('“a” "a"', '"a"', "b", "“a” b"),
    ],
)
def test_forgiving_matches(text, old, new, expected):
    assert edit(text, old, new) == expected


@pytest.mark.parametrize(
    ("text", "old", "options", "message"),
    [
        ("a\nb\na\n", "a", {}, "lines 1, 3.*`occurrence` or `replace_all`"),
        ("aaa", "aa", {}, "lines 1, 1"),
        ("a\nb\na\n", "a", {"occurrence": 3}, "has 2, at lines 1, 3"),
        ("  a\n      b\n", "a\nb", {}, "not in the file"),
        ("new", "old", {}, "already there"),
        ("a" * 5_000, "a", {"replace_all": True}, "over the limit"),
    ],
)
def test_refusals(text, old, options, message):
    with pytest.raises(ToolError, match=message):
        edit(text, old, "new", **options)


@pytest.mark.parametrize("pair", ["«»", "»«", "„“", "“”"])
def test_a_match_that_starts_inside_a_quotation_keeps_the_pairs_order(pair):
    changed = edit("{0}yes{1} or {0}no{1}".format(*pair), 'yes" or "no', 'yes", "maybe" or "no')
    assert changed == "{0}yes{1}, {0}maybe{1} or {0}no{1}".format(*pair)


@pytest.mark.parametrize(
    ("text", "old"), [("dis « oui »", 'dis " oui "'), ("«a „b“»", '"a "b""'), ("«a b»", '"a'), ("„a b“", '"a')]
)
def test_quotes_whose_form_the_match_does_not_show_are_not_guessed(text, old):
    with pytest.raises(ToolError, match="Write each quote as it is to be stored"):
        edit(text, old, f'{old} "c"')


NOISE = st.text("ab ，’“\t\n\r\x0c\u2028", max_size=20)


@given(st.lists(NOISE, min_size=2, max_size=5), st.text("xy ", max_size=5), st.data())
def test_only_the_chosen_matches_change(pieces, new, data):
    text = "OLD".join(pieces)
    which = data.draw(st.integers(1, len(pieces) - 1))
    assert edit(text, "OLD", new, replace_all=True) == new.join(pieces)
    assert edit(text, "OLD", new, occurrence=which) == "OLD".join(pieces[:which]) + new + "OLD".join(pieces[which:])


@given(NOISE, NOISE, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "  ", "\t"]), st.text(" \t", max_size=2))
def test_a_loose_match_keeps_every_other_byte(head, tail, ending, indent, trailing):
    text = f"{head}\n{indent}IF “X”:{trailing}{ending}{indent}  Y{ending}{tail}"
    expected = f"{head}\n{indent}IF “Z”:{ending}{indent}  W{ending}{tail}"
    assert edit(text, 'IF "X":\n  Y\n', 'IF "Z":\n  W\n') == expected
