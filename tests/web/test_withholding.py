"""What a page must hold back, and what a card must not."""

import time
from dataclasses import replace

import pytest

from threadhand.features.web import diffs
from threadhand.session.events import Person
from threadhand.session.ledger import administration_line


async def test_allow_none_ends_a_sign_in_though_everybody_is_a_user(site, team):
    await team.start(users=["*"])
    sam = await site.client(team.sam)
    await team.whispered(team.channel, f"!allow {team.sam} none", by=team.ada, mention=True)

    assert [(await sam.get(path)).status for path in ("/audit.csv", "/servers", "/threads/new")] == [403] * 3
    assert "do not have access" in (await team.whispered(team.channel, "!web", by=team.sam, mention=True)).text


@pytest.mark.parametrize("platform", ["discord"])
async def test_an_open_stream_asks_discord_afresh(site, team):
    await team.start()
    thread, sam = await team.turn("hello", "Hello."), await site.client(team.sam)

    async with sam.open(f"{site.path(thread)}/events") as stream:
        await stream.content.readuntil(b"Hello.")
        team.chat.deactivate(team.sam)
        await team.turn("more", "xylophone", place=thread)
        rest = await stream.text()

    assert "event: closed" in rest and "xylophone" not in rest


async def test_the_audits_file_masks_every_text_and_names_no_closed_threads_repository(site, team):
    secret, closed = "a-long-deploy-token", team.chat.channel("payroll", members=[team.dana])
    team.environ["DEPLOY_TOKEN"] = secret
    await team.start(sandbox_env=["DEPLOY_TOKEN"])
    team.model.script("Hello.")
    await team.settled(thread := await team.ask("hello", closed))
    line = administration_line("grant", Person(team.dana, "dana"), f"allow curl {secret}", time.time())
    line = replace(line, basis=secret, repository="acme/layoffs", commit="c0ffee11")

    async def add(store):
        await store.ledger.add(team.session(thread), line)
        return True

    await team.stored(add)
    own, admins = [await (await site.client(each)).text("/audit.csv") for each in (team.dana, team.ada)]

    assert "acme/layoffs" in own and secret not in own
    assert "cannot see" in admins and "layoffs" not in admins and "c0ffee11" not in admins


def test_changed_lines_that_look_like_a_files_names_are_shown_as_they_are():
    """The card for a guarded file holds the model's own patch, whose hunks have no counts."""
    patch = "*** Update File: deploy.sh\n@@\n--- one\n+++ ; send-keys\n--- two\n+++ three"
    assert [section.text for section in diffs.parse(patch)] == [patch]
