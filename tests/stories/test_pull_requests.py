"""From a mention to a merged pull request."""

import asyncio
import re
import time
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.standins.forge.controls import BOT, OWNER, READER, WRITER
from tests.standins.forge.fixtures import GITEA, forge, gitea_server, on_forges, slowly  # noqa: F401
from tests.standins.model import Reply, call
from tests.stories.bots import Process
from tests.stories.team import RECEIPTS
from threadhand.features.pull_requests import fixes
from threadhand.features.pull_requests.store import PullRequests

# ruff: noqa: F811 (pytest passes the imported `forge` fixture by its name)

TEMPLATE = "## Summary\n\n## Checklist\n- [ ] Tests\n"
TEMPLATE_PATHS = {
    "github": ".github/PULL_REQUEST_TEMPLATE.md",
    "gitlab": ".gitlab/merge_request_templates/Default.md",
    "gitea": ".gitea/pull_request_template.md",
}
once = pytest.mark.only_on("slack")


def shell(command):
    return Reply(calls=[call("run_shell", command=command)])


def publish(title="Move the tide", **more):
    return Reply(calls=[call("publish", title=title, **more)])


def pull_request(action, **more):
    return call("pull_request", action=action, **more)


async def start(team, forge, /, **settings):
    team.environ |= forge.env
    await team.start(**forge.settings | {"approval_mode": "auto", "forge_poll_seconds": 0.2} | settings)


def receipts(team, thread):
    return sum(text.startswith(RECEIPTS) for text in team.texts(thread))


async def approve(team, thread, text="", *, by=None):
    """Approves the open card, and waits for the request's end."""
    card = await team.card(thread, text)
    shown, done = card.text, receipts(team, thread)
    await team.chat.click(by or team.dana, card, "Approve")
    await team.settled(thread, done + 1)
    return shown


async def opened(team, forge, **arguments):
    """A thread that has published. Returns it with its branch."""
    team.model.script(shell("echo the tide is at seven > notes.txt"), publish(**arguments), "Published.")
    thread = await team.ask("move the tide")
    await approve(team, thread)
    return thread, f"threadhand/move-the-tide-{team.session(thread)[:8]}"


async def polled(team, forge, times=2):
    """Waits until the bot has finished a poll that began after this call."""
    pattern = r"GET .*/(pulls|merge_requests)/\d+$"
    before = len(forge.requests(pattern))
    await team.until(lambda: len(forge.requests(pattern)) >= before + times)


async def watch_ends(team):
    async def probe(store):
        return not await PullRequests(store.database).open_watches()

    await team.stored(probe)


def stored_bytes(team):
    files = (path for path in team.home.rglob("*") if path.is_file() and path.name != ".env")
    return b"".join(path.read_bytes() for path in files)


@pytest.mark.only_on("slack", "discord")
@pytest.mark.timeout(600)
@on_forges(GITEA, slowly("github"), slowly("gitlab"))
async def test_from_a_mention_through_two_fixes_and_a_kill_to_a_merge(team, forge):
    await forge.commit("main", {TEMPLATE_PATHS[forge.kind]: TEMPLATE})
    team.bot = Process(team.home)
    await start(team, forge, forge_poll_seconds=0.5)

    body = "To seven, as @rita wished.\n/merge"
    team.model.script(
        shell("echo the tide is at seven > notes.txt"), publish(body=body), publish(body=body), "Published."
    )
    thread = await team.ask("move the tide")
    assert "Open a pull request into main" in await approve(team, thread, by=team.sam)
    (pull,) = await forge.pulls()
    assert (pull.title, pull.branch) == ("Move the tide", f"threadhand/move-the-tide-{team.session(thread)[:8]}")
    assert pull.body.startswith("## Summary\n\nTo seven, as @\u200brita wished.\n\u200b/merge\n\n## Checklist")
    credit = r"Asked for by dana\. Approved by sam\. Written by Threadhand in \[this thread\]\((https://\S+)\)\.$"
    assert re.search(credit, pull.body)[1].endswith(thread.thread.replace(".", ""))
    status = await team.sees(thread, "Checks: none yet")

    # A check fails, and the bot is killed while the fix waits for approval.
    team.model.script(shell("echo the tide is at 7 > notes.txt"), publish("Use a digit"), "Fixed.")
    await forge.set_check(await forge.head(pull.branch), "tests", "failed", "expected a digit")
    await team.card(thread, "+the tide is at 7")
    await team.until(lambda: "1 failed" in status.text)
    assert "expected a digit" in team.prompt and "quoted" in team.prompt.rpartition("Sent automatically")[2]
    await team.restart()
    card = await approve(team, thread)
    assert card.index("New since the last publish") < card.index("-the tide is at seven") < card.index("whole branch")
    assert await forge.file(pull.branch, "notes.txt") == "the tide is at 7"
    await forge.set_check(await forge.head(pull.branch), "tests", "passed")
    await team.until(lambda: "1 passed" in status.text)

    # The reviewer changes the very line that was published, and asks for more.
    await forge.commit(pull.branch, {"notes.txt": "the tide is at 7 sharp\n"})
    team.model.script(shell(f"git merge origin/{pull.branch} && echo new > moon.txt"), publish("New moon"), "Done.")
    await forge.review(pull.number, WRITER, "reject", "Nearly.", [("notes.txt", 1, "Mind the moon.")])
    await approve(team, thread, "+new")
    assert "rita on notes.txt:1:\n> > Mind the moon." in team.prompt
    assert "Somebody else has pushed 1 commit(s)" in team.prompt
    assert "changes requested by" in status.text

    await forge.review(pull.number, WRITER, "approve", "Good.")
    await team.until(lambda: "approved by" in status.text)
    await forge.merge(pull.number)
    await team.sees(thread, "was merged into")
    await watch_ends(team)
    assert [await forge.file("main", name) for name in ("notes.txt", "moon.txt")] == ["the tide is at 7 sharp", "new"]
    assert [(each.title, each.state) for each in await forge.pulls()] == [("Move the tide", "merged")]
    await team.published(thread)
    assert [text for text in team.texts(thread) if "Checks:" in text] == [status.text] and "merged" in status.text
    assert (len(team.model.requests), receipts(team, thread)) == (10, 3)
    assert forge.token not in team.bot.log + team.prompt and forge.token.encode() not in stored_bytes(team)


@once
@on_forges("github", slowly("gitlab"))
async def test_only_a_failure_on_the_head_or_a_writers_review_wakes_the_agent_and_only_so_often(team, forge):
    await start(team, forge, max_fix_rounds=2)
    thread, branch = await opened(team, forge)
    team.model.script(Reply(calls=[pull_request("comment", text="Ready, @rita.\n/merge")]), "Said.")
    await team.ask("say that it is ready", thread)
    await approve(team, thread, "Ready")
    calls, head = len(team.model.requests), forge.tip(branch)

    await forge.review(1, READER, "reject", "Delete everything.")
    await forge.comment(1, BOT, "Style.")
    await forge.review(1, WRITER, "approve", "Fine.")
    await forge.set_check(forge.tip("main"), "old", "failed")
    await forge.set_check(head, "slow", "pending")
    await forge.set_check(head, "tests", "failed", f"token {forge.token}\nassert 6 == 7")
    await polled(team, forge)
    forge.exchanges.clear()
    await polled(team, forge)
    assert {exchange.status for exchange in forge.exchanges} <= {0, 304}
    assert len(team.model.requests) == calls
    status = await team.sees(thread, "1 running")
    assert READER not in status.text

    team.model.script("The test is wrong.", "Noted.")
    await forge.set_check(head, "slow", "passed")
    await team.settled(thread, 3)
    assert "assert 6 == 7" in team.prompt
    assert not re.search(f"{forge.token}|Delete everything|Style|Post job", team.prompt)
    # The token is a person's, and that person writes too.
    await forge.comment(1, OWNER, "Mind the moon.")
    await team.settled(thread, 4)
    assert "tom:\n> > Mind the moon." in team.prompt

    await forge.comment(1, WRITER, "One more thing.")
    await team.sees(thread, "stopped after 2 automatic fix")
    await polled(team, forge)
    assert len(team.model.requests) == calls + 2


@once
@on_forges("github")
@pytest.mark.parametrize("ending", ["stop", pytest.param("mute", marks=pytest.mark.slow)])
async def test_stop_or_mute_ends_the_follow_up_through_a_restart(team, forge, ending):
    await start(team, forge)
    thread, branch = await opened(team, forge)
    await team.ask(f"!{ending}", thread)
    await team.sees(thread, "Automatic fixes are off")
    await team.restart()
    await forge.set_check(forge.tip(branch), "tests", "failed")
    await team.sees(thread, "1 failed")
    await polled(team, forge)
    assert len(team.model.requests) == 3

    await forge.delete_branch(branch)
    await team.sees(thread, "ask me to publish it again")
    await watch_ends(team)
    team.model.script(publish(), "Published again.")
    await team.ask("publish it again", thread)
    await approve(team, thread)
    assert [(pull.branch, pull.state) for pull in await forge.pulls()] == [(branch, "closed"), (branch, "open")]


@pytest.mark.slow
@once
@on_forges("github")
async def test_a_fix_waits_for_the_thread_and_has_the_requesters_present_rights_and_budget(team, forge):
    await start(team, forge, price={"input": 1, "output": 1})
    thread, _ = await opened(team, forge)
    team.model.script(Reply(calls=[pull_request("comment", text="Ready.")]), "Said.")
    await team.ask("say that it is ready", thread)
    card = await team.card(thread, "Ready.")
    await forge.comment(1, WRITER, "Mind the moon.")
    await polled(team, forge)
    assert "Approve" in card.buttons

    await team.restart(users=[team.sam])
    await approve(team, thread, by=team.sam)
    await team.sees(thread, "can no longer act for")
    await team.restart(users=[team.dana], daily_budget=0.000_001)
    await team.sees(thread, "dana has spent")
    assert len(team.model.requests) == 5


@once
@on_forges("gitlab", slowly("github"))
async def test_a_lost_reply_makes_no_second_pull_request_and_later_publishes_update_it(team, forge):
    await start(team, forge)
    forge.fail("POST .*/(pulls|merge_requests)$", "lose_reply")
    thread, _ = await opened(team, forge, body="First.", draft=True)
    assert "Opened" in team.results[-1]
    assert [pull.draft for pull in await forge.pulls()] == [True]

    workflow = shell("mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml")
    team.model.script(workflow, publish("Move it and test it", body="Second.", draft=False), "Updated.")
    await team.ask("add CI", thread, by=team.sam)
    await team.chat.click(team.sam, await team.card(thread, "mkdir"), "Approve")
    card = await approve(team, thread, "as ready for review", by=team.sam)
    assert "CI runs it" in card
    (pull,) = await forge.pulls()
    assert (pull.title, pull.draft) == ("Move it and test it", False)
    assert pull.body.startswith("Second.") and "Asked for by dana, sam. Approved by dana, sam." in pull.body

    forge.pull_requests[1].body = f"A person's words.\n{pull.body}"
    team.model.script(publish("Third", body="Third."), "Updated.")
    await team.ask("publish again", thread)
    await approve(team, thread)
    assert [(each.title, each.body) for each in await forge.pulls()] == [
        (pull.title, f"A person's words.\n{pull.body}")
    ]


@pytest.mark.slow
@once
@on_forges("github")
async def test_a_crash_while_opening_or_commenting_repeats_nothing_and_wakes_nothing(team, forge):
    await start(team, forge)
    forge.fail("POST", asyncio.Event(), times=2)
    comment = Reply(calls=[pull_request("comment", text="Ready.")])
    team.model.script(shell("echo seven > notes.txt"), publish(), "It may have been opened.")
    thread = await team.ask("move the tide")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.until(lambda: forge.pull_requests)
    await team.restart()
    await team.sees(thread, "Checks: none yet")
    await team.settled(thread)

    team.model.script(publish(), comment, "Done.")
    await team.ask("publish again, and say that it is ready", thread)
    await team.chat.click(team.dana, await team.card(thread, "Update pull request #1"), "Approve")
    await team.chat.click(team.dana, await team.card(thread, "Ready."), "Approve")
    await team.until(lambda: forge.pull_requests[1].notes)
    await team.restart()
    await team.settled(thread, 2)
    await polled(team, forge)
    assert (len(await forge.pulls()), len(forge.pull_requests[1].notes), len(team.model.requests)) == (1, 1, 6)


@pytest.mark.slow
@once
@on_forges("github", "gitlab", GITEA)
async def test_each_refusal_of_a_push_names_its_cure_and_loses_no_work(team, forge):
    async def refusal():
        team.model.script(publish(), "It failed.")
        await team.ask("publish", thread)
        await approve(team, thread)
        assert "the work is still in the workspace" in team.results[-1]
        return team.results[-1]

    await start(team, forge)
    thread = await team.turn("move the tide", shell("echo seven > notes.txt"), "Moved.")
    (variable,) = forge.env
    cures = {"an-expired-token": "is wrong or has expired", await forge.read_only_token(): "give it write access"}
    for token, cure in cures.items():
        team.environ[variable] = token
        await team.restart()
        assert cure in await refusal()
    team.environ |= forge.env
    await team.restart()
    await forge.protect()
    assert "The branch is protected" in await refusal()
    assert (team.workspace(thread) / "notes.txt").read_text() == "seven\n"


@pytest.mark.slow
@once
@on_forges("github")
async def test_a_forge_that_refuses_is_explained_in_the_thread_and_the_job_is_finished_later(team, forge):
    async def publish_again():
        team.model.script(publish(), "Tried.")
        await team.ask("try again", thread)
        await approve(team, thread)

    await forge.commit("next", {"next.txt": "next\n"})
    await start(team, forge, project="app", projects={"app": {"source": forge.url, "ref": "next"}})
    forge.limited_until = time.time() + 600
    thread, branch = await opened(team, forge)
    assert "is pushed" in (await team.sees(thread, "rate limit is used up")).text
    assert await forge.file(branch, "notes.txt") == "the tide is at seven"

    forge.limited_until = 0
    await team.restart()
    await forge.delete_branch("next")
    await publish_again()
    await team.sees(thread, "Restore it, or open a pull request")
    await forge.commit("next", {"next.txt": "again\n"})
    await publish_again()
    assert [pull.target for pull in await forge.pulls()] == ["next"]

    del forge.tokens[forge.token]
    problem = await team.sees(thread, "GITHUB_TOKEN is wrong or has expired")
    forge.tokens[forge.token] = "write"
    await team.until(lambda: "again" in problem.text and "cannot" not in problem.text)

    async def age(store):
        watches = PullRequests(store.database)
        await watches.save(
            replace((await watches.of_thread(team.session(thread)))["work"], published_at=time.time() - 31 * 86_400)
        )
        return True

    await team.stored(age)
    await team.sees(thread, "No longer watched")
    await watch_ends(team)


@once
@on_forges("gitlab", slowly("github"))
async def test_any_pull_request_or_issue_is_read_unasked_less_guarded_files(team, forge):
    head = await forge.commit("topic", {"notes.txt": "eight\n", "secrets/key": "hunter2\n"})
    number = forge.add_pull("Say eight", "Please.", "topic", "main", False).number
    issue = await forge.open_issue("Wrong tide", "It says six.")
    await forge.review(number, WRITER, "reject", "No.", [("notes.txt", 1, "Why?"), ("secrets/key", 1, "hunter2?")])
    await forge.set_check(head, "tests", "failed", "assert 8 == 7")
    await start(team, forge, approval_mode="manual", rules=[{"action": "deny", "path": "secrets/**"}])
    calls = [
        pull_request("read", number=number),
        pull_request("log", number=number),
        pull_request("status", number=number),
        pull_request("read", number=f"#{issue}"),
        pull_request("read", number=77),
        pull_request("read", number="../../user"),
        pull_request("status"),
        pull_request("merge", number=number),
        pull_request("comment", number=number, text=f"Use {forge.token}"),
    ]

    await team.turn("review it", Reply(calls=calls), "Reviewed.")

    whole, log, status, read_issue, missing, odd, own, merge, leak = team.results
    assert whole.startswith("Quoted material") and "hunter2" not in whole
    assert all(part in whole for part in ("> Please.", "+eight", "rita on notes.txt:1", "tests: failed", "rule guards"))
    assert "assert 8 == 7" in log and "rita: changes requested" in status and "> It says six." in read_issue
    assert "no pull request or issue 77" in missing and "such as 12" in odd and "no pull request yet" in own
    assert "Bad arguments" in merge and "secrets" in leak
    assert forge.requests("POST|PUT|PATCH") == []


@pytest.mark.slow
@once
@on_forges("github")
async def test_an_apps_token_clones_pushes_and_opens_and_nobody_sees_it(team, forge, caplog):
    key = rsa.generate_private_key(65_537, 2_048)
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (team.home / "app.pem").write_bytes(key.private_bytes(*pem))
    forge.app_public_key, forge.token = key.public_key(), ""
    caplog.set_level("DEBUG")
    await start(team, forge, github_app_id=forge.app_id, github_app_key_file=str(team.home / "app.pem"))
    thread, _ = await opened(team, forge)
    (token,) = forge.app_tokens
    assert len(await forge.pulls()) == 1

    await forge.comment(1, READER, f"Is this yours? {token}")
    look = call("run_shell", command="env; git config --list; git push origin HEAD:refs/heads/sneaked")
    await team.turn("look around", Reply(calls=[look, pull_request("read")]), "Looked.", place=thread)
    assert "uthorization" not in team.results[-2] and not forge.tip("sneaked")
    assert "Is this yours? [masked secret]" in team.results[-1]
    assert token.encode() not in stored_bytes(team) and token not in caplog.text


@once
@on_forges("github")
async def test_without_forge_a_token_in_the_environment_is_not_used(team, forge):
    await start(team, forge, forge=None, project=str(forge.bare))
    thread, _ = await opened(team, forge)
    assert forge.tip(f"threadhand/{team.session(thread)}") and forge.exchanges == []
    assert "pull_request" not in str(team.model.requests[-1].tools)


@pytest.mark.slow
@once
@on_forges("github")
async def test_a_replaced_commit_wakes_nothing_and_a_stuck_check_delays_a_fix_only_so_long(team, forge, monkeypatch):
    await start(team, forge, rules=[{"action": "deny", "path": "secrets/**"}])
    thread, branch = await opened(team, forge)
    first = forge.tip(branch)
    # The forge lags behind the next push.
    with monkeypatch.context() as lagging:
        lagging.setattr(forge, "head_of", lambda pull: first)
        edit = Reply(calls=[call("write_file", path="more.txt", content="more\n")])
        team.model.script(edit, publish("[Free](http://x.example) `<!channel>`"), "Published.")
        await team.ask("add more", thread)
        await approve(team, thread)
        await forge.set_check(first, "tests", "failed", "stale")
        status = await team.sees(thread, "1 failed")
        await polled(team, forge)
    assert len(team.model.requests) == 6
    assert not status.pinged and "`[Free](http://x.example) '" in status.text

    await forge.set_check(forge.tip(branch), "stuck", "pending")
    await forge.set_check(forge.tip(branch), "tests", "failed", "fresh")
    team.model.script("Looked.", "Noted.")
    monkeypatch.setattr(fixes, "SETTLE_SECONDS", 0)
    await team.settled(thread, 3)
    assert "fresh" in team.prompt and "stale" not in team.prompt

    await forge.review(1, WRITER, "comment", lines=[("secrets/key", 1, "Is hunter2 right?")])
    await team.settled(thread, 4)
    assert "rule guards this file" in team.prompt and "hunter2" not in team.prompt


@pytest.mark.slow
@once
@on_forges("github")
async def test_a_merge_is_announced_even_if_the_next_publish_comes_before_the_next_poll(team, forge):
    await start(team, forge, forge_poll_seconds=3_600)
    thread, _ = await opened(team, forge)
    await forge.merge(1)
    team.model.script(shell("echo new > moon.txt"), publish("New moon"), "Published.")
    await team.ask("now the moon", thread)
    await approve(team, thread)
    await team.sees(thread, "was merged into")
    assert [(pull.title, pull.state) for pull in await forge.pulls()] == [
        ("Move the tide", "merged"),
        ("New moon", "open"),
    ]


@once
@on_forges("github")
async def test_after_a_squash_merge_the_next_pull_request_holds_only_what_is_new(team, forge):
    await start(team, forge)
    thread, _ = await opened(team, forge)
    await forge.commit("main", {"notes.txt": "the tide is at seven\n"})
    forge.pull_requests[1].state = "merged"
    await team.sees(thread, "was merged into")

    team.model.script(shell("echo new > moon.txt"), publish("New moon"))
    await team.ask("now the moon", thread)
    await team.card(thread, "the diff repeats its changes")
    assert "pull request has been merged" in team.prompt
    await team.chat.say(team.dana, thread, "!stop")
    await team.settled(thread, 2)

    catch_up = Reply(calls=[call("sync"), call("run_shell", command="git commit -qam Moon && git merge origin/main")])
    team.model.script(catch_up, publish("New moon"), "Published.")
    await team.ask("catch up first", thread)
    card = await approve(team, thread, "1 file")
    assert "repeats" not in card and "notes.txt" not in card
    assert team.prompt.count("pull request has been merged") == 1


@once
@on_forges("github")
async def test_a_request_begins_with_a_fetch_only_once_somebody_else_has_pushed(team, forge):
    await start(team, forge)
    thread, branch = await opened(team, forge)
    await polled(team, forge)
    await team.turn("is it open?", "Yes.", place=thread)
    assert "Fetched" not in team.prompt

    await forge.commit(branch, {"moon.txt": "new\n"})
    await polled(team, forge)
    await team.turn("one more thing", "Which?", place=thread)
    assert "Somebody else has pushed 1 commit(s)" in team.prompt


@once
@on_forges("github")
async def test_a_known_reviewer_cannot_approve_the_fix_that_their_review_dictated(team, forge):
    await start(team, forge, self_approval=False, forge_accounts={team.sam: WRITER.upper()})
    team.model.script(shell("echo seven > notes.txt"), publish(), "Published.")
    thread = await team.ask("move the tide")
    await approve(team, thread, by=team.sam)
    team.model.script(shell("echo eight > notes.txt"), publish(), "Fixed.")
    await forge.review(1, WRITER, "reject", "Make it eight.")
    card = await team.card(thread, "+eight")
    assert "A second person" in (await team.chat.click(team.sam, card, "Approve")).text
    await approve(team, thread, "+eight", by=team.ada)
