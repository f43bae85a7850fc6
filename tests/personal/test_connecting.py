"""A call uses its asker's own token, and waits at a Connect card while there is none that works."""

import json

import pytest

from tests.accounts.people import connect, token_of
from tests.personal.steps import LOAD, READ, WRITE, audited_calls, both, connect_at, connect_card, give_keys
from tests.standins.model import Reply, call
from threadhand_tools.mcp import connection
from threadhand_tools.mcp.config import read_config

pytestmark = pytest.mark.needs("bwrap", "git")
NOTES = Reply(calls=[call("notes__my_notes")])


@both
async def test_two_people_in_one_channel_each_reach_only_their_own_data_through_a_restart(team, oidc, wiki):
    await team.start()
    team.model.script(LOAD)
    danas = await team.ask("what is on my page?")
    card = await connect_card(team, danas, "dana's own wiki account, which is not connected yet")
    assert card.pinged == {team.dana}
    assert [name for name in team.model.requests[0].tools if "wiki" in name] == ["wiki__load_tools"]
    team.model.script(READ)
    sams = await team.ask("and on mine?", by=team.sam)
    await connect_card(team, sams, "sam's own")
    await team.restart()

    # The button connects whoever presses it, and so ends Sam's wait alone.
    await connect_at(team, oidc, card, team.sam, "sam")
    sams_approval = await team.card(sams, "With sam's own account: wiki as sam@")
    assert "Connect" in card.buttons
    team.model.script(READ)
    await connect_at(team, oidc, card, team.dana, "dana")
    danas_approval = await team.card(danas, "With dana's own account: wiki as dana@")
    offered = json.dumps(team.model.requests[-1].json["tools"])
    assert "space of dana" in offered and "space of sam" not in offered and "load_tools" not in offered
    await team.restart()

    for person, approval, thread in (team.sam, sams_approval, sams), (team.dana, danas_approval, danas):
        await team.chat.click(person, approval, "Approve")
        await team.settled(thread)
    assert "It says: the diary of dana" in team.texts(danas) and "It says: the diary of sam" in team.texts(sams)
    assert wiki.calls == [("sam", "my_page"), ("dana", "my_page")]
    assert "🔗 dana connected · wiki" in team.texts(danas)
    assert [line.detail for line in await audited_calls(team) if line.tool == "wiki__my_page"] == [
        f"with the account of {name}: wiki as {name}@example.com" for name in ("sam", "dana")
    ]


async def test_each_asker_of_a_thread_is_offered_their_own_tools_from_the_first_round(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana, sam=team.sam)
    thread, offered = None, []
    for person in (team.dana, team.sam, team.ada):
        thread = await team.turn("hello", "Hello.", place=thread, by=person)
        offered.append(json.dumps(team.model.requests[-1].json["tools"]))
    assert [("of dana" in each, "of sam" in each, "wiki__load_tools" in each) for each in offered] == [
        (True, False, False),
        (False, True, False),
        (False, False, True),
    ]


async def test_calls_that_wait_for_one_account_share_a_card_which_a_question_leaves_open(team, wiki):
    await team.start()
    await give_keys(team, wiki, sam=team.sam)
    team.model.script(Reply(calls=[*READ.calls, *WRITE.calls]), Reply(calls=[call("keep_waiting", answer="Press it.")]))
    card = await connect_card(team, thread := await team.ask("go"))
    await team.ask("how?", thread)
    await team.sees(thread, "Press it.")
    team.model.script("Then not.")
    await team.chat.click(team.dana, card, "Decline")
    await team.settled(thread)
    assert team.results == ["Not run: dana rejected it."] * 2 and wiki.calls == []
    assert [text for text in team.texts(thread) if text.startswith(("❌", "🔗"))] == ["❌ Declined by dana · wiki"]


async def test_a_refused_token_is_refreshed_and_a_revoked_or_narrow_one_asks_to_connect_again(team, oidc, notes):
    await team.start()
    await connect(team, oidc, team.dana, "dana")
    direct = team.chat.direct(team.dana)

    team.model.script(NOTES)
    card = await team.card(thread := await team.ask("my notes", direct))
    notes.refused.add(first := await token_of(team.dana))
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert team.results[-1] == "Notes of dana: " and notes.calls[0][2] != first

    team.model.script(Reply(calls=[call("notes__add_note", text="tide")]))
    card = await team.card(thread := await team.ask("add one", direct), "tide")
    await team.chat.click(team.dana, card, "Approve")
    card = await connect_card(team, thread, "needs more access")
    await team.restart()
    await connect_at(team, oidc, card, team.dana, "dana")
    await team.sees(thread, "It says: Notes of dana: tide")
    await team.published(thread)
    assert notes.notes["dana"] == ["tide"]

    class Everything(set):
        def __contains__(self, token):
            return True

    team.model.script(NOTES)
    card = await team.card(thread := await team.ask("again", direct), "my_notes")
    notes.refused = Everything()
    await team.chat.click(team.dana, card, "Approve")
    card = await connect_card(team, thread, "expired or was revoked")
    notes.refused = set()
    # An approval was for one account.
    await connect_at(team, oidc, card, team.dana, "dana2")
    assert "has changed since it was approved" in (await team.card(thread, "as dana2@")).text
    assert len(notes.calls) == 2


async def test_a_token_that_is_too_narrow_for_one_call_still_serves_the_others(team, oidc, notes):
    await team.start(approval_mode="auto")
    await connect(team, oidc, team.dana, "dana")
    team.model.script(Reply(calls=[call("notes__add_note", text="tide")]), NOTES)
    thread = await team.ask("add one, or else read them", team.chat.direct(team.dana))
    await team.chat.click(team.dana, await connect_card(team, thread, "needs more access"), "Decline")
    await team.sees(thread, "It says: Notes of dana:")
    assert [tool for _, tool, _ in notes.calls] == ["my_notes"]


@pytest.mark.parametrize("wiki", ["http", "sse"], indirect=True)
async def test_a_revoked_key_waits_on_each_transport(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    thread = await team.turn("read", READ, place=team.chat.direct(team.dana))
    assert team.results == ["the diary of dana"]
    wiki.keys.clear()
    team.model.script(READ)
    await connect_card(team, await team.ask("again", thread), "expired or was revoked")


async def test_a_call_whose_token_ends_while_it_runs_is_not_made_twice(team, wiki, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_PROBE_SECONDS", 0.05)
    await team.start(approval_mode="auto")
    await give_keys(team, wiki, dana=team.dana)
    wiki.proceed.clear()
    team.model.script(WRITE)
    thread = await team.ask("write", team.chat.direct(team.dana))
    await team.until(lambda: wiki.calls)
    wiki.keys.clear()
    await team.settled(thread)
    assert "may have taken effect" in team.results[0] and "mcp login" not in team.results[0]
    assert wiki.calls == [("dana", "write_page")]


async def test_a_server_that_is_down_costs_only_its_own_calls(team, wiki):
    await team.start()
    await give_keys(team, wiki, dana=team.dana)
    await wiki.stop()
    await team.turn("load", LOAD, "It is down.")
    assert "wiki is unavailable" in team.results[0]


@pytest.mark.parametrize("wiki", ["http", "sse"], indirect=True)
async def test_with_500_connected_people_an_idle_bot_holds_no_connection(team, wiki):
    team.configure()
    await give_keys(team, wiki, dana=team.dana, sam=team.sam, **{f"p{n}": f"UP{n:07}" for n in range(498)})
    await team.start()
    await team.turn("hello", "Hello.", by=team.ada)
    assert (wiki.requests, wiki.connections) == (0, 0)
    for person in (team.dana, team.sam):
        await team.turn("read", READ, place=team.chat.direct(person), by=person)
    assert wiki.calls == [("dana", "my_page"), ("sam", "my_page")]
    await team.until(lambda: not wiki.connections, 10)


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ({"command": "wiki"}, "remote server"),
        ({"url": "wss://wiki.example"}, "remote server"),
        ({"url": "https://wiki.example", "headers": {"authorization": "Bearer x"}}, "Remove the Authorization"),
        ({"url": "https://bot:word@wiki.example"}, "Remove the Authorization"),
        ({"url": "https://wiki.example", "identity": "private"}, "'shared' or 'personal'"),
    ],
)
def test_an_entry_that_could_fall_back_to_a_shared_account_is_left_out(tmp_path, entry, cure):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"wiki": {"Identity": "Personal"} | entry}}))
    config = read_config(tmp_path, {})
    assert not config.entries and cure in config.problems[0]
