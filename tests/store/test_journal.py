"""A journal whose log holds an event that does not follow from those before it."""

import pytest

from tests.store.samples import add
from threadhand.errors import Problem
from threadhand.session.events import ModelNote, Started
from threadhand.session.journal import Journals


@pytest.mark.parametrize("kind", ["memory"])
async def test_every_reader_and_writer_of_a_damaged_log_is_refused_and_it_is_logged_once(store, caplog):
    journals = Journals(store.log)
    journal = await journals.open("s")
    assert await add(store, Started("no such call", "", ""))

    for attempt in (journal.refresh, lambda: journals.open("s"), lambda: journal.append(ModelNote("more"))):
        with pytest.raises(Problem, match="session s is damaged at entry 1"):
            await attempt()
    assert caplog.text.count("is damaged") == 1
    assert len(await store.log.read("s")) == 1
