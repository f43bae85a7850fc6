from hypothesis import given
from hypothesis import strategies as st

from threadhand_tools.text.secrets import MASK, MaskedStream, mask

SECRETS = ("abababababab", "abababababab-longer", "er-and-another", "short")


def test_the_longest_secret_wins_and_short_values_stay():
    assert mask("short abababababab-longer.", SECRETS) == f"short {MASK}."


def test_each_line_of_a_secret_is_masked():
    assert mask("2\tsecond-line-of-key", ["first-line-of-key\nsecond-line-of-key"]) == f"2\t{MASK}"


def test_only_a_possible_start_is_held_back():
    stream = MaskedStream(SECRETS)
    assert [stream.feed("x abab"), stream.feed("!"), stream.feed("ab"), stream.flush()] == ["x ", "abab!", "", "ab"]


@given(st.lists(st.sampled_from([*SECRETS, "ab", "-long", "-and-another", " "])), st.integers(1, 30))
def test_chunks_give_the_same_text_as_the_whole(pieces, size):
    text, stream = "".join(pieces), MaskedStream(SECRETS)
    chunks = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(chunks) + stream.flush() == mask(text, SECRETS)
