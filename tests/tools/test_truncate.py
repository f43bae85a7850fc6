from hypothesis import given
from hypothesis import strategies as st

from threadhand_tools.text.truncate import truncate
from threadhand_tools.tool import ToolLimits

LIMITS = ToolLimits(result_lines=10, result_bytes=1_000)


def test_both_ends_are_kept():
    assert truncate("\n".join(map(str, range(1, 101))), LIMITS, rest="See out.log.") == (
        "1\n2\n3\n4\n[272 bytes cut here, between lines 4 and 97 of 100. See out.log.]\n97\n98\n99\n100"
    )


@given(st.text("a中😀\n", max_size=20), st.integers(0, 400))
def test_the_result_fits_and_only_long_text_is_cut(piece, times):
    def fits(text):
        return len(text.encode()) <= 1_000 and len(text.splitlines()) <= 10

    text = piece * times
    result = truncate(text, LIMITS)
    assert fits(result)
    assert (result == text) == fits(text)
