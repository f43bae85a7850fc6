"""Each person as themselves on the forge."""

import asyncio
import json
import re

import pytest

from tests.accounts.people import answer_to, begin, offer, paste
from tests.cli.programs import threadhand
from tests.standins.forge.controls import COLLEAGUE, OWNER, WRITER, git
from tests.standins.forge.fixtures import GITEA, forge, gitea_server, on_forges, slowly  # noqa: F401
from tests.stories import unattended
from tests.stories.test_forge_colleague import answers, start_with_trigger
from tests.stories.test_pull_requests import approve, once, opened, publish, shell, start
from threadhand.features.accounts.steps import LOOPBACK
from threadhand.features.triggers.polled import DECLINED

# ruff: noqa: F811 (pytest passes the imported `forge` fixture by its name)

pytestmark = pytest.mark.timeout(300)
CHANGE = shell("echo the tide is at seven > notes.txt")


async def start_with_app(team, forge, *, has_secret=True, **settings):
    client_id, secret = await forge.register_app(LOOPBACK, has_secret=has_secret)
    if secret:
        team.environ["FORGE_APP"] = secret
        settings["forge_client_secret_env"] = "FORGE_APP"
    await start(team, forge, forge_client_id=client_id, **settings)


async def sign_in(team, forge, person, login, offered=None):
    begun = await begin(team, person, offered or await offer(team, person, forge.kind))
    link = re.search(r'http://127\.0\.0\.1:\d+/[^"\s>]*authorize\?[^"\s>]*', json.dumps(begun.raw))[0]
    return await paste(team, person, begun, await forge.consent(login, link))


async def enter_key(team, forge, person, key):
    form = (await team.chat.click(person, await offer(team, person, forge.kind), "Enter a key")).form
    before = len(team.chat.whispers(person))
    reaction = await team.chat.submit(person, form, {"Key": key})
    # Slack gets an answer that is slow after its acknowledgement.
    return reaction.text or (await team.until(lambda: team.chat.whispers(person)[before:]))[0].text


async def connect_key(team, forge, person, login, **rights):
    key = await forge.personal_key(login, **rights)
    assert f"Connected {forge.kind} as {login}" in await enter_key(team, forge, person, key)
    return key


async def command(team, text, by=None):
    return (await team.whispered(team.channel, text, by=by, mention=True)).text


async def commit_of(forge, pull):
    """The names in the addresses of the newest commit's author and committer, and its trailers."""
    await forge.file(pull.branch, "notes.txt")
    author, committer, *trailers = (
        await git(forge.clone, "log", "-1", "--format=%ae%n%ce%n%(trailers)", "FETCH_HEAD")
    ).splitlines()
    return *(re.search(r"([a-z]+)@", address)[1] for address in (author, committer)), trailers


async def asked_to_publish(team):
    team.model.script(CHANGE, publish(), "Published.")
    return await team.ask("move the tide")


@pytest.mark.only_on("slack", "discord")
@on_forges(GITEA)
async def test_two_people_each_open_their_own_through_a_restart_and_a_refresh_and_cannot_approve_it(team, forge):
    await start_with_app(team, forge, has_secret=False)
    people = {team.dana: WRITER, team.sam: COLLEAGUE}
    for person, login in people.items():
        assert f"Connected gitea as {login}." in await sign_in(team, forge, person, login)
    threads = {}
    for person, login in people.items():
        team.model.script(CHANGE, publish())
        threads[person] = await team.ask("move the tide", by=person)
        await team.card(threads[person], f"Open a pull request into main as {login}")

    await team.restart()
    await forge.expire_tokens()
    for person, other in zip(people, reversed(people), strict=True):
        team.model.script("Published.")
        await approve(team, threads[person], by=other)

    danas, sams = await forge.pulls()
    assert (danas.author, sams.author) == (WRITER, COLLEAGUE)
    assert await commit_of(forge, danas) == (WRITER, OWNER, ["Requested-by: dana"])
    assert await commit_of(forge, sams) == (COLLEAGUE, OWNER, ["Requested-by: sam"])
    with pytest.raises(AssertionError, match="approve your own pull is not allowed"):
        await forge.review(danas.number, WRITER, "approve", "Mine is fine.")
    await forge.review(danas.number, COLLEAGUE, "approve", "Fine.")
    await team.sees(threads[team.dana], f"approved by `{COLLEAGUE}`")


@once
@on_forges("github", slowly("gitlab"), GITEA)
async def test_the_bot_watches_mends_and_updates_a_pull_request_that_is_a_persons(team, forge):
    await start_with_app(team, forge)
    await sign_in(team, forge, team.dana, WRITER)
    thread, _ = await opened(team, forge, reviewers=[COLLEAGUE])
    (pull,) = await forge.pulls()
    assert (pull.author, pull.reviewers) == (WRITER, [COLLEAGUE])
    assert f"with the account of dana: {forge.kind} as {WRITER}" in (await threadhand("audit")).out

    team.model.script(shell("echo 7 > notes.txt"), publish("Use a digit"), "Fixed.")
    await forge.comment(1, COLLEAGUE, "Use a digit.")
    await approve(team, thread, "+7")
    author, _, trailers = await commit_of(forge, pull)
    assert author == OWNER and trailers[-1].lower().startswith(f"co-authored-by: {WRITER} <")

    # An update needs nobody's token, so one that was revoked holds nothing up.
    await forge.withdraw_consent(WRITER)
    team.model.script(shell("echo 8 > notes.txt"), publish("Move it to eight"), "Moved.")
    await team.ask("make it eight", thread)
    await approve(team, thread, "+8")
    assert [(each.title, each.author) for each in await forge.pulls()] == [("Move it to eight", WRITER)]
    assert (await commit_of(forge, pull))[:2] == (WRITER, OWNER)


@once
@on_forges("github", slowly("gitlab"), GITEA)
async def test_a_revoked_sign_in_waits_for_its_owner_and_nothing_is_done_as_the_bot(team, forge):
    await start_with_app(team, forge)
    await sign_in(team, forge, team.dana, WRITER)
    thread = await asked_to_publish(team)
    card = await team.card(thread, f"as {WRITER}")
    await forge.withdraw_consent(WRITER)
    await team.chat.click(team.dana, card, "Approve")
    waiting = await team.sees(thread, "expired or was revoked", button="Connect")
    assert await forge.pulls() == [] and "threadhand/" not in await git(forge.clone, "ls-remote", forge.push_url)

    await sign_in(team, forge, team.sam, COLLEAGUE)
    offered = await answer_to(team, team.dana, team.chat.click(team.dana, waiting, "Connect"))
    await sign_in(team, forge, team.dana, WRITER, offered)
    await team.settled(thread)
    assert [pull.author for pull in await forge.pulls()] == [WRITER]


@once
@on_forges("github", slowly("gitlab"))
async def test_a_refused_token_is_refreshed_and_disconnect_revokes_it(team, forge):
    await start_with_app(team, forge)
    await sign_in(team, forge, team.dana, WRITER)
    await forge.expire_tokens()
    await opened(team, forge)
    assert forge.app.refreshes == 1 and [pull.author for pull in await forge.pulls()] == [WRITER]
    assert "and revoked" in await command(team, f"!disconnect {forge.kind}")
    assert list(forge.tokens) == [forge.token]


@once
@on_forges("github")
async def test_without_a_secret_github_signs_in_by_a_device_code(team, forge):
    await start_with_app(team, forge, has_secret=False, forge_accounts={team.dana: WRITER})
    forge.app.has_device_flow = False
    offered = await offer(team, team.dana, "github")
    assert "device_flow_disabled" in (await begin(team, team.dana, offered)).text
    forge.app.has_device_flow = True
    begun = await begin(team, team.dana, offered)
    await team.restart()
    forge.app.enter_code(WRITER, begun.text)
    await team.sees(team.chat.direct(team.dana), f"Connected github as {WRITER}")
    await forge.expire_tokens()
    await opened(team, forge)
    assert forge.app.refreshes == 1 and [pull.author for pull in await forge.pulls()] == [WRITER]


@once
@on_forges("github")
async def test_a_forwarded_device_code_binds_nothing_and_somebody_unlisted_gets_none(team, forge):
    await start_with_app(team, forge, has_secret=False, forge_accounts={team.dana: WRITER})
    forge.app.enter_code(COLLEAGUE, (await begin(team, team.dana, await offer(team, team.dana, "github"))).text)
    await team.sees(team.chat.direct(team.dana), f"The code was entered as {COLLEAGUE}")
    assert "not connected" in await command(team, "!connect")
    refusal = (await begin(team, team.sam, await offer(team, team.sam, "github"))).text
    assert "list your login in forge_accounts" in refusal and "enter the code" not in refusal


@once
@on_forges("github", slowly("gitlab"), GITEA)
async def test_a_key_is_one_persons_and_one_that_is_too_narrow_waits_until_they_disconnect(team, forge):
    await start(team, forge)
    assert (await offer(team, team.dana, forge.kind)).buttons == ["Enter a key"]
    assert "does not accept it" in await enter_key(team, forge, team.dana, "0123456789abcdef" * 2)
    await connect_key(team, forge, team.dana, WRITER, may_write=False)
    assert "belongs to one person" in await enter_key(team, forge, team.sam, await forge.personal_key(WRITER))

    thread = await asked_to_publish(team)
    await team.sees(thread, "needs more access", button="Connect")
    await command(team, f"!disconnect {forge.kind}")
    await approve(team, thread, "Open a pull request into main as the bot")
    assert [pull.author for pull in await forge.pulls()] == [OWNER]


@once
@on_forges("github")
async def test_an_account_that_cannot_open_it_or_is_among_the_reviewers_is_refused_before_the_push(team, forge):
    await start(team, forge)
    await connect_key(team, forge, team.dana, WRITER)
    forge.outsiders.add(WRITER)
    await team.turn("move the tide", CHANGE, publish(reviewers=["@Rita"]), publish(), "I could not.")
    assert "who cannot review it" in team.results[-2] and "may not open pull requests" in team.results[-1]
    assert f"connected as {WRITER}" in await command(team, "!connect")
    assert "threadhand/" not in await git(forge.clone, "ls-remote", forge.push_url)


@once
@on_forges("github", slowly("gitlab"))
async def test_somebody_who_may_only_read_the_project_is_told_the_cure(team, forge):
    await start(team, forge)
    await connect_key(team, forge, team.dana, WRITER)
    forge.only_read.add(WRITER)
    await opened(team, forge)
    assert await forge.pulls() == []
    assert re.search(rf"needs write access.*`disconnect {forge.kind}`.* said: 4\d\d \w", team.results[-1])


@once
@on_forges("github")
async def test_a_new_pull_request_is_never_opened_from_a_card_that_said_update(team, forge):
    await start(team, forge, forge_poll_seconds=3_600)
    await connect_key(team, forge, team.dana, WRITER)
    thread, _ = await opened(team, forge)
    team.model.script(shell("echo 8 > notes.txt"), publish("Eight"), "Moved.")
    await team.ask("make it eight", thread)
    card = await team.card(thread, "Update pull request #1")
    await forge.close(1)
    await team.chat.click(team.dana, card, "Approve")
    await approve(team, thread, f"Open a pull request into main as {WRITER}")
    assert (await threadhand("audit")).out.count(f"with the account of dana: github as {WRITER}") == 2

    # The forge cannot be asked before the card, nor after it, but again after the push.
    await forge.close(2)
    forge.fail("GET .*/pulls$", "500", times=2)
    team.model.script(shell("echo 9 > notes.txt"), publish("Nine"), "Moved.")
    await team.ask("make it nine", thread)
    await approve(team, thread, "Update pull request #2")
    assert "#2 is no longer open" in team.results[-1] and len(await forge.pulls()) == 2


@once
@on_forges("github")
async def test_after_a_crash_while_opening_the_next_publish_updates_the_persons_pull_request(team, forge):
    await start(team, forge, forge_poll_seconds=3_600)
    await connect_key(team, forge, team.dana, WRITER)
    await connect_key(team, forge, team.sam, COLLEAGUE)
    thread = await asked_to_publish(team)
    card = await team.card(thread, f"as {WRITER}")
    # The first is the check of the token.
    (passing := asyncio.Event()).set()
    forge.fail("POST .*/pulls$", passing)
    forge.fail("POST .*/pulls$", asyncio.Event())
    await team.chat.click(team.dana, card, "Approve")
    await team.until(lambda: forge.pull_requests)
    await team.restart()
    await team.settled(thread)

    team.model.script(shell("echo 8 > notes.txt"), publish("Eight"), "Moved.")
    await team.ask("make it eight", thread, by=team.sam)
    assert "own account" not in await approve(team, thread, "Update pull request #1")
    (pull,) = await forge.pulls()
    assert (pull.author, (await commit_of(forge, pull))[0]) == (WRITER, COLLEAGUE)


@once
@on_forges("github")
@pytest.mark.parametrize(("accounts", "author"), [([], OWNER), (["github"], WRITER)])
async def test_a_schedule_opens_as_its_owner_only_if_its_card_said_so(team, forge, accounts, author):
    await start(team, forge)
    await connect_key(team, forge, team.dana, WRITER)
    _, _, daily = await unattended.approved(team, cron="0 9 * * *", prompt="Move the tide.", accounts=accounts)
    team.model.script(CHANGE, publish(), "Published.")
    await unattended.make_due(team, daily.id)
    await approve(team, await unattended.opened(team, "dana's schedule"), "Open a pull request")
    assert [pull.author for pull in await forge.pulls()] == [author]


@once
@on_forges("github")
@pytest.mark.parametrize("way", ["a message", "an edit"])
async def test_somebody_who_steers_neither_borrows_nor_lends_an_account(team, forge, way):
    await start(team, forge)
    await connect_key(team, forge, team.dana, WRITER)
    await connect_key(team, forge, team.sam, COLLEAGUE)
    team.model.script(CHANGE, publish())
    thread = await team.ask("move the tide")
    card = await team.card(thread, f"as {WRITER}")
    if way == "a message":
        team.model.script(publish("Sam's words"), "Published.")
        await team.ask("use my title", thread, by=team.sam)
    else:
        team.model.script("Published.")
        await team.decide(card, "Edit", {"title": "Sam's words"}, by=team.sam)
    assert f"The bot opens this, not {WRITER}" in await approve(team, thread, "as the bot")

    (pull,) = await forge.pulls()
    author, _, trailers = await commit_of(forge, pull)
    assert (pull.title, pull.author, author) == ("Sam's words", OWNER, OWNER) and COLLEAGUE not in str(trailers)


@once
@on_forges("github")
async def test_commit_author_stays_the_author_and_the_person_is_a_coauthor(team, forge):
    await start(team, forge, commit_author="Release <release@example.test>")
    await connect_key(team, forge, team.dana, WRITER)
    await opened(team, forge)
    (pull,) = await forge.pulls()
    credit = ["Requested-by: dana", f"Co-authored-by: {WRITER} <2+{WRITER}@users.noreply.127.0.0.1>"]
    assert pull.author == WRITER and await commit_of(forge, pull) == ("release", "release", credit)


@once
@on_forges("github", GITEA)
async def test_a_connected_persons_mention_runs_as_them_and_uses_no_token_of_theirs(team, forge):
    issue = await forge.open_issue("Wrong tide", "It says six.")
    await start_with_trigger(team, forge, "mention", {"self_approval": False})
    await connect_key(team, forge, team.sam, WRITER)
    team.model.script(CHANGE, publish(), "It is up for review.")
    await forge.comment(issue, WRITER, "@threadhand make it *seven*", issue=True)
    thread = await unattended.opened(team, "for sam: “")
    card = await team.card(thread, "as the bot")
    assert "second person" in (await team.chat.click(team.sam, card, "Approve")).text
    await approve(team, thread)

    (pull,) = await forge.pulls()
    author, _, (requested, coauthor) = await commit_of(forge, pull)
    assert (pull.author, author, requested) == (OWNER, OWNER, "Requested-by: sam") and WRITER in coauthor
    spent = (await threadhand("usage")).out
    assert "sam" in spent and "dana" not in spent


@once
@on_forges("github")
async def test_a_connected_person_without_access_does_not_get_the_owners_rights_and_holds_nobody_up(team, forge):
    issue = await forge.open_issue("Wrong tide", "It says six.")
    await start_with_trigger(team, forge, "mention")
    await connect_key(team, forge, team.sam, WRITER)
    await team.restart(users=[team.dana])
    team.model.script("Because of the moon.")
    await forge.comment(issue, WRITER, "@threadhand delete it", issue=True)
    await forge.comment(issue, COLLEAGUE, "@threadhand why?", issue=True)
    await answers(forge, issue, "Because of the moon.", issue=True)
    assert len(await answers(forge, issue, DECLINED, issue=True)) == 1
    assert len(team.model.requests) == 1 and "delete it" not in team.prompt


@once
@on_forges("github")
async def test_an_unconnected_persons_mention_shows_their_words_and_credits_them_not_the_owner(team, forge):
    issue = await forge.open_issue("Wrong tide", "It says six.")
    await start_with_trigger(team, forge, "mention")
    await connect_key(team, forge, team.dana, COLLEAGUE)
    team.model.script(CHANGE, publish(), "It is up for review.")
    await forge.comment(issue, WRITER, f"@threadhand make it seven, with {forge.token}", issue=True)
    thread = await unattended.opened(team, "make it seven, with [masked secret]” (issue #1 of acme/app, asked by rita)")
    await approve(team, thread)
    (pull,) = await forge.pulls()
    assert await commit_of(forge, pull) == (OWNER, OWNER, ["Requested-by: rita on GitHub"])

    team.model.script(shell("echo 7 > notes.txt"), publish("Use a digit"), "Fixed.")
    await forge.set_check(forge.tip(pull.branch), "tests", "failed", "expected a digit")
    await approve(team, thread, "+7")
    assert await commit_of(forge, pull) == (OWNER, OWNER, ["Requested-by: rita on GitHub"])
    assert "Asked for by rita on GitHub. Approved by dana." in (await forge.pulls())[0].body


@once
@on_forges("github")
async def test_a_connected_reviewer_is_no_second_person_for_the_fix_that_they_dictated(team, forge):
    await start(team, forge, self_approval=False)
    await connect_key(team, forge, team.sam, COLLEAGUE)
    thread = await asked_to_publish(team)
    await approve(team, thread, by=team.sam)
    team.model.script(shell("echo 7 > notes.txt"), publish("Use a digit"), "Fixed.")
    await forge.comment(1, COLLEAGUE, "Use a digit.")
    assert "second person" in (await team.chat.click(team.sam, await team.card(thread, "+7"), "Approve")).text
