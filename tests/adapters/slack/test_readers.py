import asyncio

import pytest

from tests.standins.slack.workspace import TEAM
from threadhand.adapters.slack import directory, people
from threadhand.session.events import Person
from threadhand.session.log import Thread


async def readers(rig, place):
    return await rig.platform.readers(Thread("slack", place.channel))


async def once_known(rig, place):
    async with asyncio.timeout(60):
        while (found := await readers(rig, place)) == "unknown":
            await asyncio.sleep(0.05)
    return found


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "members"),
        ({"is_bot": True}, "members"),
        ({"is_restricted": True, "deleted": True}, "members"),
        ({"is_restricted": True}, "guests"),
        ({"is_ultra_restricted": True}, "guests"),
        ({"guest": True}, "outsiders"),
    ],
)
async def test_one_reader_decides(rig, fields, expected):
    place = rig.chat.channel("team", members=[rig.dana, rig.chat.person("sam", **fields)])
    assert await readers(rig, place) == expected


async def test_a_guest_who_joins_and_a_new_connect_partner_count_at_once(rig):
    place = rig.chat.channel("team", members=[rig.dana])
    assert await readers(rig, place) == "members"
    calls = rig.chat.server.calls["conversations.members"]
    await rig.chat.join(rig.chat.person("gus", is_restricted=True), place)
    assert await readers(rig, place) == "guests"
    assert rig.chat.server.calls["conversations.members"] == calls
    rig.chat.channel("team", members=[rig.dana], shared=True)
    await rig.hears(place, "welcome")
    assert await readers(rig, place) == "outsiders"


async def test_a_second_question_costs_no_call(rig):
    assert await readers(rig, rig.general) == "members"
    calls = rig.chat.server.calls.total()
    assert await readers(rig, rig.general) == "members"
    assert rig.chat.server.calls.total() == calls


async def test_the_list_of_30000_accounts_goes_on_after_a_rate_limit(rig, monkeypatch):
    await rig.stop()
    chat, real_list, cursors = rig.chat, rig.chat.methods.users_list, []
    chat.rate_limited = False
    monkeypatch.setattr(people, "PAGES_A_MINUTE", 1_000)
    monkeypatch.setattr(people, "PATIENCE_SECONDS", 0)
    everybody = [chat.person(f"p{number}") for number in range(30_000)]
    small, large = chat.channel("small", members=everybody[-3:]), chat.channel("large", members=everybody[-2_000:])
    chat.person("gus", is_restricted=True)

    def limited_after_20_pages(arguments):
        cursors.append(arguments.get("cursor"))
        if len(cursors) == 20:
            chat.fail("users.list", "429", times=1_000, seconds=0)
        return real_list(arguments)

    chat.methods.users_list = limited_after_20_pages
    await rig.start()
    await chat.until(lambda: len(cursors) == 20)
    assert (await readers(rig, small), await readers(rig, large)) == ("members", "unknown")
    chat.fail("users.list", "429", times=0)
    assert (await once_known(rig, large), await once_known(rig, rig.general)) == ("members", "guests")
    assert await rig.platform.guests_can_see(large.channel, rig.general.channel)
    assert len(cursors) == len(set(cursors)) == 31


async def test_many_colleagues_from_another_workspace_are_looked_up_one_by_one(rig, monkeypatch):
    monkeypatch.setattr(people, "LOOKUP_PAUSE_SECONDS", 0)
    grid = {"enterprise_id": "E1", "teams": [TEAM]}
    others = [rig.chat.person(f"p{number}", guest=True, enterprise_user=grid) for number in range(30)]
    assert await once_known(rig, rig.chat.channel("all-company", members=others)) == "members"


async def test_a_deactivation_is_not_hidden_by_what_was_known_of_the_person(rig, monkeypatch):
    monkeypatch.setattr(directory, "ACCOUNT_FRESH_SECONDS", 0)
    thread = (await rig.hears(rig.general, "every minute")).thread
    rig.chat.deactivate(rig.dana)
    assert (await rig.platform.member(Person(rig.dana, "dana"), thread)).has_left
