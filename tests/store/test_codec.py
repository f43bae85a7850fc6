from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.store.samples import EVENTS
from threadhand.session.events import Finished, ModelNote
from threadhand.store import codec
from threadhand.store.store import StoreError

FROZEN = [line.split(b" ", 1) for line in Path(__file__).with_name("frozen_events.txt").read_bytes().splitlines()]


def test_events_stored_by_earlier_versions_still_decode():
    assert [codec.decode(tag.decode(), body) for tag, body in FROZEN] == EVENTS


def test_every_kind_of_event_has_a_frozen_sample():
    assert {tag.decode() for tag, _ in FROZEN} == set(codec.EVENTS)


def test_defaults_are_left_out():
    assert codec.encode(Finished("3.0", "ok", "é")) == ("Finished", '{"call":"3.0","outcome":"ok","text":"é"}'.encode())


@settings(max_examples=50)
@given(st.text(st.integers(0, 0x7F).map(chr) | st.integers(0xD700, 0x10FFF).map(chr)))
def test_any_text_comes_back(text):
    assert codec.decode(*codec.encode(ModelNote(text))) == ModelNote(text)


@pytest.mark.parametrize(
    ("tag", "body"), [("Novel", b"{}"), ("Noted", b'{"text":"","novel":1}'), ("Noted", b"{"), ("Noted", b"[]")]
)
def test_an_unreadable_event_is_explained(tag, body):
    with pytest.raises(StoreError, match="damaged, or was written by a newer"):
        codec.decode(tag, body)
