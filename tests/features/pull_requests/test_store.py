import asyncio
from dataclasses import replace

from tests.store.conftest import connect, kind, server, store, url  # noqa: F401
from tests.store.servers import mariadb, postgres  # noqa: F401
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.session.events import Person
from threadhand.session.log import Thread

WATCH = Watch(Thread("slack", "C1", "1.2"), "https://host/a/b", "threadhand/é-1", Person("U1", "Dana\0🌊"), 1.5, 7)


async def test_a_poll_cannot_end_a_watch_that_a_publish_has_renewed(store):  # noqa: F811
    watches = PullRequests(store.database)
    await watches.save(WATCH)
    (polled,) = await watches.open_watches()
    assert polled == replace(WATCH, version=1)

    await watches.save(replace(WATCH, number=3))
    assert await watches.save_if_unchanged(replace(polled, is_open=False)) is None
    (renewed,) = await watches.open_watches()
    assert await watches.save_if_unchanged(replace(renewed, is_open=False))
    assert await watches.open_watches() == []
    assert (await watches.of_thread(WATCH.thread.session))["work"].number == 3


async def test_each_copy_has_its_own_watch(store):  # noqa: F811
    watches = PullRequests(store.database)
    await asyncio.gather(*(watches.save(replace(WATCH, folder=folder)) for folder in ("work", "work-web")))
    first, second = await watches.open_watches()
    await watches.save(replace(second, number=9))
    assert await watches.save_if_unchanged(replace(first, is_open=False))
    assert [(watch.folder, watch.number) for watch in await watches.open_watches()] == [(second.folder, 9)]


async def test_a_comments_id_takes_the_place_of_its_text(store):  # noqa: F811
    watches = PullRequests(store.database)
    await watches.mark_own("text")
    assert await watches.own_among(["text", "id"]) == {"text"}
    await watches.mark_own("id", instead_of="text")
    assert await watches.own_among([*map(str, range(1_200)), "text", "id"]) == {"id"}
