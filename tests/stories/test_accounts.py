"""Connecting an account from chat, at the real oidc-provider."""

import asyncio
import json
import logging

import pytest
from yarl import URL

from tests.accounts.conftest import notes, oidc
from tests.accounts.people import (
    answer_to,
    begin,
    connect,
    link_in,
    logins_of,
    offer,
    paste,
    token_of,
)
from tests.standins.model import Reply, call
from tests.stories.unattended import read
from threadhand.accounts.vault import KEY_FILE, Vault
from threadhand.cli.forget import forget
from threadhand.reports.ledger import audit

__all__ = ["notes", "oidc"]

KEY = "notes_key_5f2a9c17e3b84d60"
on_both = pytest.mark.only_on("slack", "discord")


@pytest.fixture
def recorded(team, caplog):
    """All that the bot has logged, stored, posted or sent to the model."""
    caplog.set_level(logging.DEBUG, "threadhand")

    def recorded():
        stored = b"".join(file.read_bytes() for file in team.home.glob("threadhand.db*")).decode("latin-1")
        return "".join([stored, caplog.text, *team.texts(None), *(each.text for each in team.model.requests)])

    return recorded


async def command(team, text, by=None):
    return (await team.whispered(team.channel, text, by=by, mention=True)).text


@on_both
async def test_a_sign_in_survives_a_restart_and_disconnect_revokes_it(team, chat, oidc, notes, recorded):
    await team.start()
    listed = (await chat.slash(team.dana, team.channel, "connect")).message
    assert "notes: not connected" in listed.text
    offered = (await chat.click(team.dana, listed, "Connect notes")).message
    assert offered.buttons == ["Sign in", "Enter a key"]
    begun = await begin(team, team.dana, offered)
    assert not begun.unfurls
    address = await oidc.consent(link_in(begun), "dana")
    assert chat.shown() == []

    await team.restart()
    form = (await chat.click(team.dana, begun, "Paste the address")).form
    assert "not where the sign-in ended" in (await chat.submit(team.dana, form, {"Address": link_in(begun)})).text
    assert "Connected notes as dana@example.com." in await paste(team, team.dana, begun, address)
    assert "has been used" in await paste(team, team.dana, begun, address)
    assert "notes: connected as dana@example.com" in await command(team, "!connect")
    assert "notes: not connected" in await command(team, "!connect", team.sam)

    token = await token_of(team.dana)
    await team.turn(f"is {token} mine?", "Perhaps.")
    assert token not in recorded()
    assert URL(address).query["code"] not in recorded()
    assert "no account at notes" in await command(team, "!disconnect notes", team.sam)
    assert "and revoked" in await command(team, "!disconnect Notes")
    assert not (await oidc.introspect(token))["active"]
    assert await logins_of(team.dana) == []


@on_both
async def test_a_forwarded_link_binds_nothing(team, oidc, notes):
    await team.start()
    danas, sams = await begin(team, team.dana), await begin(team, team.sam)
    address = await oidc.consent(link_in(danas), "sam")
    assert "Somebody else began" in await paste(team, team.sam, sams, address)
    assert "has been used" in await paste(team, team.dana, danas, address)
    assert (await logins_of(team.dana), await logins_of(team.sam)) == ([], [])
    assert "authorization_code" not in oidc.events


@on_both
async def test_an_address_or_key_sent_as_a_message_never_reaches_the_model(team, chat, oidc, notes, recorded):
    await team.start()
    direct, address = chat.direct(team.dana), await oidc.consent(link_in(await begin(team, team.dana)), "dana")
    assert "Connected notes as dana@" in (await team.whispered(direct, f"here it is: {address}")).text
    assert "goes into the form" in (await chat.slash(team.dana, team.channel, f"connect notes {KEY}")).text
    assert "goes into the form" in await command(team, f"!connect notes {KEY}")
    unheard = await oidc.consent(link_in(await begin(team, team.sam)), "sam")
    await chat.say(team.sam, team.channel, unheard)
    assert team.model.requests == []
    await team.turn("hello", "Hello.")
    assert "callback?code=[masked secret]" in team.prompt
    assert [each for each in (URL(address).query["code"], URL(unheard).query["code"], KEY) if each in recorded()] == []


@pytest.mark.only_on("slack")
@pytest.mark.parametrize(("sandbox", "result"), [("auto", "No such file"), ("off", "[masked secret]")])
async def test_no_command_sees_the_key(team, sandbox, result):
    key = await Vault(team.home, lambda key: None).key(create=True)
    await team.start(approval_mode="auto", sandbox=sandbox)
    await team.turn("show it", Reply(calls=[call("run_shell", command=f"cat {team.home / KEY_FILE}")]), "No.")
    assert result in team.prompt
    assert key.hex() not in team.prompt


@on_both
async def test_a_personal_key_is_tried_before_it_is_kept(team, chat, notes, recorded):
    notes.keys[KEY] = "dana"
    await team.start()
    offered = await offer(team, team.dana)

    async def enter(key):
        form = (await chat.click(team.dana, offered, "Enter a key")).form
        return chat.submit(team.dana, form, {"Key": key})

    assert "does not look like a key" in (await (await enter("my key"))).text
    assert "does not accept that key" in (await (await enter(KEY[:-1]))).text
    assert "Connected notes" in (await answer_to(team, team.dana, await enter(f" Bearer {KEY} "))).text
    assert await token_of(team.dana) == KEY
    await team.restart()
    await team.turn(f"my key is {KEY}", "Noted.")
    assert KEY[:-1] not in recorded()
    assert "could not revoke it" in await command(team, "!disconnect notes")


@pytest.mark.parametrize("oidc", [{"refuse_redirects": True}], indirect=True)
async def test_a_server_that_offers_only_device_codes_gives_none_to_forward(team, oidc, notes):
    await team.start()
    refusal = (await begin(team, team.dana)).text
    assert "does not let me register" in refusal and "Use Enter a key" in refusal and "enter the code" not in refusal


@pytest.mark.only_on("slack")
async def test_the_audit_says_who_connected_and_disconnected_which_service(team, oidc, notes):
    async def audited(store):
        return [json.loads(line) async for line in audit(store.ledger)]

    await team.start()
    await connect(team, oidc, team.dana, "dana")
    await command(team, "!disconnect notes", team.sam)
    await command(team, "!disconnect notes")
    lines = [(line["kind"], line["asker"], line["detail"]) for line in await read(team, audited)]
    assert lines == [("connect", team.dana, "notes"), ("disconnect", team.dana, "notes")]


@pytest.mark.only_on("slack")
async def test_forget_revokes_in_chat_and_on_the_command_line(team, chat, oidc, notes):
    await team.start()
    await connect(team, oidc, team.dana, "dana")
    await connect(team, oidc, team.sam, "sam")
    danas, sams = await token_of(team.dana), await token_of(team.sam)
    asked = await team.whispered(team.channel, f"!forget <@{team.dana}>", by=team.ada, mention=True)
    assert "1 connected account" in asked.text
    await answer_to(team, team.ada, chat.click(team.ada, asked, "Erase"))
    assert [(await oidc.introspect(token))["active"] for token in (danas, sams)] == [False, True]
    await team.kill()
    await asyncio.to_thread(forget, team.sam, confirmed=True)
    assert not (await oidc.introspect(sams))["active"]
    assert (await logins_of(team.dana), await logins_of(team.sam)) == ([], [])


@pytest.mark.only_on("slack")
async def test_a_guest_learns_no_name_and_a_stranger_connects_nothing(team, chat, notes):
    guest, stranger = chat.person("gil", guest=True), chat.person("sid")
    await team.start(users=[team.dana, guest])
    assert "There is: notes." in await command(team, "!connect nots")
    assert "nothing to connect" in await command(team, "!connect notes", guest)
    reaction = await chat.slash(stranger, team.channel, "connect notes")
    assert "Sign in" not in reaction.message.buttons
