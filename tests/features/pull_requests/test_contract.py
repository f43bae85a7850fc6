"""What every forge's client must do: against the two stand-ins, and against a real Gitea."""

import asyncio

import pytest

from tests.standins.forge.controls import BOT, OWNER, READER, WRITER
from tests.standins.forge.fixtures import DESCRIBED_GITHUB, GITEA, on_forges
from threadhand.features.pull_requests.checks import check as check_forges
from threadhand.features.pull_requests.forge import ForgeError, LineComment

pytestmark = [on_forges("github", "gitlab", DESCRIBED_GITHUB, GITEA), pytest.mark.needs("git")]


async def test_a_pull_request_is_opened_found_updated_and_merged(forge, client):
    assert await client.default_branch() == "main"
    head = await forge.commit("threadhand/a-1", {"a.txt": "a\n"})
    assert [await client.has_branch(name) for name in ("threadhand/a-1", "gone")] == [True, False]
    assert await client.find("threadhand/a-1") is None

    made = await client.create("threadhand/a-1", "main", "Add a", "Why.", draft=True)
    assert (made.title, made.description, made.draft, made.state) == ("Add a", "Why.", True, "open")
    assert (made.branch, made.target, made.head, made.author) == ("threadhand/a-1", "main", head, OWNER)
    assert (await client.find("threadhand/a-1")).number == made.number
    assert await client.find("threadhand/other") is None
    with pytest.raises(ForgeError) as duplicate:
        await client.create("threadhand/a-1", "main", "Add a", "Why.", draft=False)
    assert duplicate.value.status in (409, 422)

    assert not (await client.update(made, "Add an a", "Because.", draft=False)).draft
    assert [(each.title, each.body, each.draft) for each in await forge.pulls()] == [("Add an a", "Because.", False)]
    await forge.merge(made.number)
    merged = await client.pull_request(made.number)
    assert (merged.state, merged.merged_by) == ("merged", WRITER)
    assert await client.find("threadhand/a-1") is None


async def test_a_branch_whose_pull_request_was_closed_gets_a_new_one(forge, client, pull):
    await forge.close(pull.number)
    assert (await client.pull_request(pull.number)).state == "closed"
    again = await client.create(pull.branch, "main", "Again", "", draft=False)
    assert (await client.find(pull.branch)).number == again.number != pull.number


async def test_checks_are_the_newest_runs_on_the_head(forge, client, pull):
    async def checks():
        return await client.checks(await client.pull_request(pull.number))

    assert await checks() == []
    await forge.set_check(pull.head, "tests", "pending")
    await forge.set_check(pull.head, "lint", "passed")
    assert {check.name: check.state for check in await checks()} == {"tests": "pending", "lint": "passed"}
    await forge.set_check(pull.head, "tests", "failed", "assert 6 == 7")
    (failed,) = [check for check in await checks() if check.state != "passed"]
    assert (failed.name, failed.state) == ("tests", "failed")
    assert "assert 6 == 7" in failed.summary + (await client.log(pull, failed))[-200:]

    head = await forge.commit(pull.branch, {"notes.txt": "eight\n"})
    async with asyncio.timeout(60):
        while (await client.pull_request(pull.number)).head != head:
            await asyncio.sleep(0.1)
    assert await checks() == []


async def test_comments_come_with_their_lines_and_only_writers_are_reviewers(forge, client, pull):
    own = await client.add_comment(pull, "Mine.")
    await forge.review(pull.number, WRITER, "reject", "Not yet.", [("notes.txt", 1, "Why seven?")])
    await forge.comment(pull.number, WRITER, "And the moon?")
    await forge.review(pull.number, READER, "reject", "From outside.")
    await forge.comment(pull.number, BOT, "Style.")
    await forge.review(pull.number, OWNER, "pending", "Unsent.", [("notes.txt", 1, "Unsent line.")])

    comments = await client.comments(pull)

    by_text = {comment.text: comment for comment in comments if comment.text}
    assert {text: await client.is_reviewer(comment) for text, comment in by_text.items()} == {
        "Mine.": True,
        "Not yet.": True,
        "Why seven?": True,
        "And the moon?": True,
        "From outside.": False,
        "Style.": False,
    }
    assert by_text["Mine."].id == own
    assert (by_text["Why seven?"].path, by_text["Why seven?"].line) == ("notes.txt", 1)
    assert [each.verdict for each in comments if each.verdict and each.author == WRITER] == ["changes requested"]
    assert len({comment.id for comment in comments}) == len(comments)

    await forge.review(pull.number, WRITER, "approve")
    assert [each.verdict for each in await client.comments(pull) if each.author == WRITER and each.verdict][
        -1
    ] == "approved"


async def test_an_issue_and_a_diff_are_read(forge, client):
    issue = await client.issue(await forge.open_issue("Wrong tide", "It says six."))
    await client.add_comment(issue, "Seen.")
    assert (issue.title, issue.description, issue.state) == ("Wrong tide", "It says six.", "open")
    assert [comment.text for comment in await client.comments(issue)] == ["Seen."]

    await forge.commit("topic", {"notes.txt": "seven\n", "my dir/é.txt": "diff --git a/x b/x\n"})
    files = await client.diff(await client.create("topic", "main", "Topic", "", draft=False))
    assert {file.path: file.hunks.strip().splitlines()[-1] for file in files} == {
        "my dir/é.txt": "+diff --git a/x b/x",
        "notes.txt": "+seven",
    }
    with pytest.raises(ForgeError) as missing:
        await client.pull_request(77)
    assert missing.value.status == 404


async def test_a_bad_token_and_a_missing_permission_name_their_cure(forge, client_for, settings_for):
    (variable,) = forge.env
    for token, cure in {"not-the-token": "is wrong or has expired", " ": "is not set", "a\nb": "holds a space"}.items():
        with pytest.raises(ForgeError, match=f"{variable} {cure}"):
            await client_for(token).default_branch()
        (finding,) = await check_forges(settings_for(token))
        assert finding.state == "failed" and cure in finding.detail

    read_only = await forge.read_only_token()
    with pytest.raises(ForgeError, match=r"The token lacks a permission on \S+ It needs .*write"):
        await client_for(read_only).create("topic", "main", "Topic", "", draft=False)
    (finding,) = await check_forges(settings_for(read_only))
    assert finding.state == "failed" and "may not push or open" in finding.detail


async def test_doctor_passes_a_good_token_and_changes_nothing(forge, settings_for):
    findings = await check_forges(settings_for(f" {forge.token}\r\n"))
    assert findings[0].state == "ok" and "may read, push, open" in findings[0].detail
    assert [finding.state for finding in findings[1:]] == (["warning", "warning"] if forge.kind == "gitea" else [])
    assert await forge.pulls() == []
    (finding,) = await check_forges(settings_for(project=f"{forge.site}/acme/other.git"))
    assert finding.state == "failed" and "did not find that in acme/other" in finding.detail


async def test_a_review_a_reply_an_issue_labels_and_reviewers(forge, client):
    await forge.commit("main", {"notes.txt": "one\ntwo\n"})
    await forge.commit("topic", {"notes.txt": "zero\none\ntwo\n"})
    pull = await client.pull_request(await forge.open_pull("topic", "Count from zero"))
    await forge.make_label("bug")
    assert await client.labels() == ["bug"]
    await client.add_labels(pull, ["bug"])
    await client.request_reviews(pull, [OWNER])
    assert [(each.labels, each.reviewers) for each in await forge.pulls()] == [(["bug"], [OWNER])]

    lines = [
        LineComment("notes.txt", "notes.txt", 1, None, "Added."),
        LineComment("notes.txt", "notes.txt", 2, 1, "Kept."),
    ]
    assert await client.review(pull, "Nearly.", lines, request_changes=True) == ""
    comments = await client.comments(pull)
    assert [each.verdict for each in comments if each.verdict] == ["changes requested"]
    await client.reply(pull, next(each for each in comments if each.text == "Added."), "Again.")
    await client.reply(pull, next(each for each in await client.comments(pull) if each.text == "Again."), "More.")
    assert sorted(await forge.said(pull.number)) == [
        *[(text, "notes.txt", line) for text, line in (("Added.", 1), ("Again.", 1), ("Kept.", 2), ("More.", 1))],
        ("Nearly.", "", 0),
    ]

    issue = await client.create_issue("Wrong tide", "It says six.")
    assert [each.number async for page in client.recent_issues("open", "") for each in page] == [issue.number]
    assert [each.author async for page in client.recent_pulls("open") for each in page] == [WRITER]
    assert [each async for page in client.recent_pulls("closed") for each in page] == []
    assert (await client.account()).login == issue.author == OWNER
