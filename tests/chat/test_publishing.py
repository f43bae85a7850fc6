"""The send queue and the unsettled views, on a real store and the real Slack adapter."""

import asyncio
from dataclasses import replace

import pytest

from tests.adapters.rig import connected
from tests.chat.views import thread_views
from tests.standins.slack import SlackStandIn
from threadhand.adapters.discord.outgoing.content import fits as fits_discord
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.delivery import deliverer as delivery
from threadhand.chat.delivery import send_queue
from threadhand.chat.delivery.deliverer import Deliverer
from threadhand.chat.delivery.rate_limit import RateLimiter
from threadhand.chat.delivery.send_queue import SendQueue
from threadhand.chat.delivery.state import (
    Deleted,
    Dropped,
    Posted,
    Sending,
    UploadFailed,
    checkpoint_from_row,
    checkpoint_to_row,
    from_row,
    to_row,
)
from threadhand.chat.platform import Rate
from threadhand.session import events as ev
from threadhand.session.log import Thread
from threadhand.session.messages import Blob
from threadhand.session.state import State
from threadhand.settings.loading import load_settings
from threadhand.store.store import Delivery, open_store
from threadhand.views.blocks import Message
from threadhand.views.status.live import LiveProgress
from threadhand.views.unsettled import UnsettledViews
from threadhand.views.view import ViewContext

DANA = ev.Person("U1", "dana")


def apply(state, *events):
    for event in events:
        state.apply(ev.Entry(state.seq + 1, 1.0, event))


def answer(state, text="Yes.", files=()):
    apply(state, ev.Said(DANA, "Well?"))
    if files:
        apply(state, ev.Snapshotted("tree"))
    apply(state, ev.Replied(state.seq, "model", text), ev.Ended("answered", files=files))
    return state.latest


class Published:
    """A session's state, and a thread that `publish` brings up to date with it."""

    def __init__(self, rig, store):
        self.chat, self.state, self.unsettled = rig.chat, State(), UnsettledViews()
        self.edits = RateLimiter(Rate(1000, 1))
        thread = Thread("slack", rig.general.channel)
        self.deliverer = Deliverer(rig.platform, RateLimiter(Rate(1000, 1)), store.deliveries, thread, "", {})
        self.context = ViewContext("s", self.state, load_settings(), LiveProgress(), rig.platform.fits, None)
        self.most_views = 0

    async def publish(self):
        self.queue = SendQueue(self.deliverer, self.edits, asyncio.Event(), lambda: 1)
        self.most_views = 0
        return await self.queue.run(self._views)

    def _views(self):
        views = self.unsettled.views(self.context, self.queue.is_shown)
        self.most_views = max(self.most_views, len(views))
        return views

    @property
    def texts(self):
        return [shown.text for shown in self.chat.shown()]


@pytest.fixture
async def thread(tmp_path, monkeypatch):
    monkeypatch.setattr(send_queue, "delay", lambda failures, first, longest: first / 50)
    store = await open_store(tmp_path, "memory")
    async with connected(SlackStandIn, SlackPlatform) as rig:
        rig.chat.rate_limited = False
        yield Published(rig, store)
    await store.close()


@pytest.mark.parametrize(
    ("row", "state"),
    [
        (("s1", "", "live 0123456789abcdef"), Sending(None, 5)),
        (("a3", "", "answer"), Sending("answer", 5)),
        (("a3", "", "?"), Sending(None, 5)),
        (("s1", "m", "live 0123456789abcdef"), Posted("m", None, 5)),
        (("s1", "m", "?"), Posted("m", None, 5)),
        (("c2", "m", "open"), Posted("m", "open", 5)),
        (("c2", "", ""), Deleted(5)),
        (("c2", "-", "open"), Dropped(5)),
        (("a3!", "-", "Too large."), UploadFailed("Too large.", 5)),
        (("a3!0", "m", "answer"), Posted("m", "answer", 5)),
    ],
)
def test_each_row_of_the_first_release_has_its_state_and_is_stored_again_as_that(row, state):
    assert from_row(Delivery(*row, 5)) == state
    assert from_row(to_row(row[0], state)) == state


async def test_a_request_after_many_makes_only_its_own_views_and_those_of_the_one_before(thread):
    for _ in range(20):
        answer(thread.state)
        apply(thread.state, ev.ThreadNotice("Noted."))
    assert await thread.publish()
    answer(thread.state, "The last.")
    assert await thread.publish()
    assert thread.most_views == 2
    assert len(thread.texts) == 62 and thread.texts[-1] == "The last."


async def test_a_restart_resumes_from_a_checkpoint_and_misses_nothing_since(thread):
    first, second = (answer(thread.state, files=(name,)) for name in "ab")
    for _ in range(3):
        answer(thread.state)
    await thread.publish()
    stored = checkpoint_to_row(thread.unsettled.checkpoint())

    def views_after_a_restart(is_shown):
        thread.unsettled = UnsettledViews()
        thread.unsettled.resume(checkpoint_from_row(stored), thread.state)
        return [view.key for view in thread.unsettled.views(thread.context, is_shown)]

    third = answer(thread.state, files=("c",))
    apply(thread.state, ev.ThreadNotice("Noted."))
    looked_at = views_after_a_restart(lambda view: False)
    assert len(looked_at) == 7 and f"s{second.seq}" in looked_at and f"s{first.seq}" not in looked_at

    apply(thread.state, ev.CommandDone(0, restored=second.seq))
    await thread.publish()
    assert third.undone and "Undo" in thread.chat.shown()[0].buttons
    answer(thread.state, files=("d",))
    views_after_a_restart(thread.queue.is_shown)
    await thread.publish()
    assert ["Undo" in shown.buttons for shown in thread.chat.shown()].count(True) == 1


async def test_old_receipts_follow_undo(thread):
    first, second, third = (answer(thread.state, files=(name,)) for name in "abc")
    for _ in range(3):
        answer(thread.state)
    await thread.publish()
    receipts = thread.chat.shown()[0:6:2]
    assert ["Undo" in receipt.buttons for receipt in receipts] == [False, False, True]

    apply(thread.state, ev.CommandDone(0, restored=second.seq))
    await thread.publish()
    assert ["Undo" in receipt.buttons for receipt in receipts] == [True, False, False]
    assert ["then undone" in receipt.text for receipt in receipts] == [False, True, True]
    assert (first.undone, third.undone) == (False, True)


async def test_a_notice_with_a_key_is_edited_in_place_long_after_and_stays_one_message(thread):
    apply(thread.state, ev.ThreadNotice("Checks are running.", key="checks"))
    for _ in range(3):
        answer(thread.state)
    await thread.publish()
    for text in ("Checks failed.", "Checks are running.", "word " * 10_000):
        apply(thread.state, ev.ThreadNotice(text, key="checks"))
        assert await thread.publish()
        assert len(thread.texts) == 7 and thread.texts[0].replace("\u200b", "").startswith(text[:100])
    assert thread.texts[0].endswith("…")
    assert thread.chat.refusals == []


@pytest.mark.parametrize("key", ["", "disk"])
async def test_a_notice_pings_those_it_names(thread, key):
    ada = thread.chat.person("ada")
    apply(thread.state, ev.ThreadNotice("The disk is nearly full.", key=key, pings=(ada,)))
    await thread.publish()
    assert [shown.pinged for shown in thread.chat.shown()] == [{ada}]


async def test_a_notices_text_stands_once_when_its_file_is_refused(thread):
    class LostBlobs:
        async def get(self, blob):
            raise FileNotFoundError("It is gone.")

    thread.context = replace(thread.context, blobs=LostBlobs())
    apply(thread.state, ev.ThreadNotice("Here it is.", files=(Blob("s/a", "a.txt", "text/plain"),)))
    await thread.publish()
    assert thread.texts == ["Here it is.", "⚠️ Could not upload a.txt. It is gone."]


async def test_a_post_that_keeps_failing_lets_later_ones_pass_and_is_still_made(thread, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(send_queue, "delay", lambda failures, first, longest: 0.5 if first > 1 else 0)
    apply(thread.state, ev.ThreadNotice("First."), ev.ThreadNotice("Second."))
    thread.chat.fail("post", "internal_error", times=3)
    assert await thread.publish()
    assert thread.texts == ["Second.", "First."]


async def test_an_outage_keeps_the_order_however_long_it_lasts(thread, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    apply(thread.state, ev.ThreadNotice("First."), ev.ThreadNotice("Second."))
    thread.chat.fail("any", "500", times=8)
    assert await thread.publish()
    assert thread.texts == ["First.", "Second."]


@pytest.mark.parametrize(("operation", "how"), [("any", "500"), ("post", "internal_error"), ("post", "forbidden")])
async def test_every_retry_ends_and_the_next_wake_tries_again(thread, monkeypatch, operation, how):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(send_queue, "GIVE_UP_SECONDS", 0.2)
    apply(thread.state, ev.ThreadNotice("Late."))
    thread.chat.fail(operation, how, times=10**6)
    async with asyncio.timeout(30):
        assert not await thread.publish()
    thread.chat.fail(operation, how, times=0)
    assert await thread.publish()
    assert thread.texts == ["Late."]


def test_a_30_mb_answer_that_cannot_be_uploaded_is_twelve_messages():
    state = State()
    answer(state, "A line of the answer.\n" * 1_400_000)
    view = thread_views(ViewContext("s", state, load_settings(), LiveProgress(), fits_discord, None))[-1]
    parts = view.parts("Too large.")
    assert len(parts) == 12 and all(isinstance(part, Message) and fits_discord(part) for part in parts)
