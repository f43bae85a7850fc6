"""What a channel has refused for good costs nothing later, and is reported once."""

from datetime import datetime, timedelta

import pytest

from tests.stories.unattended import Webhook, opened, read
from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.delivery import refused, send_queue, updater
from threadhand.chat.delivery.updater import ThreadUpdater
from threadhand.chat.platform import PlatformError
from threadhand.session.events import ThreadNotice
from threadhand.store.sessions import Sessions

pytestmark = pytest.mark.only_on("slack")


class Tomorrow(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1)


@pytest.fixture
def finished(monkeypatch):
    """Spies on an async function. The list gets the arguments of each call that has returned."""

    def spy(owner, name):
        calls, real = [], getattr(owner, name)

        async def noting(*arguments):
            result = await real(*arguments)
            calls.append(arguments)
            return result

        monkeypatch.setattr(owner, name, noting)
        return calls

    return spy


async def until(team, holds):
    async def probe(store):
        return holds() and not await store.sessions.runnable([team.chat.name])

    await team.stored(probe)


async def refused_run(team, patch, tellings):
    """A run that has ended, and whose thread could not be opened. The bot is stopped."""

    async def archived(*arguments, **named):
        raise PlatformError("The channel is archived.")

    patch.setattr(SlackPlatform, "open_thread", archived)
    webhook = Webhook(team)
    await team.start()
    await webhook.listening()
    team.model.script("A test broke.")
    assert await webhook.send("failed") == 202
    await until(team, lambda: tellings)
    await team.kill()
    tellings.clear()


async def notices_to_dana(team):
    entries = await read(team, lambda store: store.log.read(team.session(team.chat.direct(team.dana))))
    return [entry.event.text for entry in entries if isinstance(entry.event, ThreadNotice)]


async def test_the_same_refusal_is_not_reported_again_on_later_days(team, monkeypatch, finished):
    await refused_run(team, monkeypatch, tellings := finished(updater, "tell_asker"))
    monkeypatch.setattr(refused, "datetime", Tomorrow)
    await team.start()
    await until(team, lambda: tellings)
    assert len(await notices_to_dana(team)) == 1


async def test_connections_try_a_refused_thread_for_a_day_and_then_only_a_start_does(team, monkeypatch, finished):
    tellings, catch_ups = finished(updater, "tell_asker"), finished(ThreadUpdater, "catch_up")
    with monkeypatch.context() as patch:
        await refused_run(team, patch, tellings)
        await team.start()
        await until(team, lambda: tellings)
        (running,), session, touched = catch_ups[-1], tellings[0][3].session, []
        patch.setattr(running, "touch", touched.append)
        await running.catch_up()
        assert session in touched
        patch.setattr(updater, "GIVE_UP_SECONDS", 0)
        touched.clear()
        await running.catch_up()
        assert session not in touched
        await team.kill()
    await team.start()
    await team.sees(await opened(team, "The trigger ci"), "A test broke.")


async def test_nobody_searches_for_a_root_that_was_refused(team, monkeypatch, finished):
    async def stays_marked(*arguments):
        return False

    # One try only, so that no other is under way when the bot is killed or the mention comes.
    tellings, has_post = finished(updater, "tell_asker"), updater.has_something_to_post
    monkeypatch.setattr(Sessions, "mark_delivered", stays_marked)
    monkeypatch.setattr(updater, "has_something_to_post", lambda state: not tellings and has_post(state))
    await refused_run(team, monkeypatch, tellings)
    monkeypatch.setattr(updater, "has_something_to_post", lambda state: False)
    searches = finished(SlackPlatform, "find_thread")
    await team.start()
    talk = await team.chat.say(team.sam, team.channel, "Lunch?")
    team.model.script("At noon.")
    await team.sees(await team.ask("when?", talk.place), "At noon.")
    assert not searches


async def test_a_direct_conversation_that_refuses_posts_is_not_told_so(team, monkeypatch, finished):
    monkeypatch.setattr(send_queue, "REFUSALS_RETRIED", 0)
    tellings = finished(updater, "tell_asker")
    await team.start()
    team.chat.fail("post", "forbidden", times=10**6)
    team.model.script("Hello.")
    await team.chat.say(team.dana, team.chat.direct(team.dana), "hello")
    await until(team, lambda: tellings)
    assert not await notices_to_dana(team)
