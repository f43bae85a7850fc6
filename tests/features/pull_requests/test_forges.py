"""What only one forge has, and how the clients treat rate limits, ETags and outages."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.standins.forge import openapi
from tests.standins.forge.controls import OWNER, READER, WRITER
from tests.standins.forge.fixtures import DESCRIBED_GITHUB, GITEA, on_forges
from tests.standins.forge.gitea import ADMIN
from tests.standins.forge.server import Exchange
from threadhand.features.pull_requests import wording
from threadhand.features.pull_requests.checks import check as check_forges
from threadhand.features.pull_requests.forge import Check, Comment, ForgeError
from threadhand.features.pull_requests.forges import api
from threadhand.settings.schema import Settings

pytestmark = pytest.mark.needs("git")


@on_forges("github", "gitlab")
async def test_an_unchanged_list_costs_only_304s_and_a_new_page_is_still_found(forge, client, pull):
    # GitLab's list begins with a system note.
    for index in range(api.PAGE_SIZE - (forge.kind == "gitlab")):
        await forge.comment(pull.number, WRITER, f"Remark {index}")
    first = await client.comments(pull)
    forge.exchanges.clear()
    assert await client.comments(pull) == first
    assert {exchange.status for exchange in forge.exchanges} == {304}
    await forge.comment(pull.number, WRITER, "On the next page")
    assert (await client.comments(pull))[-1].text == "On the next page"


@on_forges("github", "gitlab")
async def test_after_a_rate_limit_nothing_is_sent_until_it_ends(forge, client, monkeypatch):
    forge.limited_until = time.time() + 600
    for _ in range(3):
        with pytest.raises(ForgeError, match=r"rate limit is used up. Try again after \d\d:\d\d UTC"):
            await client.default_branch()
    assert len(forge.exchanges) == 1
    monkeypatch.setattr(time, "time", lambda: forge.limited_until - 30)
    with pytest.raises(ForgeError, match="rate limit"):
        await client.default_branch()
    assert len(forge.exchanges) == 1
    monkeypatch.setattr(time, "time", lambda: forge.limited_until + 30)
    assert await client.default_branch() == "main"


@on_forges("github")
async def test_an_outage_a_silence_a_flood_and_a_wrong_address_are_explained(forge, client, client_for, monkeypatch):
    forge.fail("GET", "500")
    with pytest.raises(ForgeError, match="GitHub is failing") as outage:
        await client.default_branch()
    assert outage.value.is_temporary

    async def login_page(request):
        return web.Response(text="<html>Sign in</html>")

    with pytest.raises(ForgeError, match="does not answer as GitHub does"):
        await client_for(forge_url=await forge.listen(login_page)).default_branch()
    monkeypatch.setattr(api, "MAX_REPLY_BYTES", 10)
    with pytest.raises(ForgeError, match="The reply is over"):
        await client.default_branch()
    monkeypatch.setattr(api, "REQUEST_SECONDS", 0.05)
    forge.fail("GET", asyncio.Event())
    with pytest.raises(ForgeError, match="no answer in"):
        await client.default_branch()


@on_forges("github", DESCRIBED_GITHUB)
async def test_github_without_check_runs_or_drafts(forge, client, settings_for):
    forge.fine_grained, forge.has_drafts = True, False
    head = await forge.commit("topic", {"a.txt": "a\n"})
    pull = await client.create("topic", "main", "Topic", "", draft=True)
    assert not pull.draft and not (await client.update(pull, "Topic", "", draft=True)).draft

    await forge.set_check(head, "tests", "failed", "noise\n" * 50_000 + "assert 6 == 7")
    forge.statuses[head] = [("deploy", "error", "No such bucket")]
    job, status = await client.checks(pull)
    assert (job.name, job.state, status) == ("tests", "failed", Check("deploy", "failed", "", "No such bucket"))
    log = await client.log(pull, job)
    assert len(log) < api.LOG_END_BYTES and "assert 6 == 7" in log[-200:]
    assert [(each.state, "check runs" in each.detail) for each in await check_forges(settings_for())] == [
        ("ok", False),
        ("warning", True),
    ]


@on_forges("github", DESCRIBED_GITHUB)
async def test_a_github_app_signs_in_and_renews_and_masks_its_tokens(forge, client_for, masked, tmp_path):
    key, file = rsa.generate_private_key(65_537, 2_048), tmp_path / "app.pem"
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    forge.app_public_key = key.public_key()
    client = client_for("", github_app_id=forge.app_id, github_app_key_file=file)
    with pytest.raises(ForgeError, match=r"Cannot read .*app\.pem"):
        await client.default_branch()
    file.write_text("not a key")
    with pytest.raises(ForgeError, match="holds no RSA private key"):
        await client.default_branch()
    file.write_bytes(key.private_bytes(*pem))
    with pytest.raises(ForgeError, match="Check `github_app_id`"):
        await client_for("", github_app_id="1", github_app_key_file=file).default_branch()

    for _ in range(2):
        await client.default_branch()
    assert len(forge.app_tokens) == 1
    del forge.tokens[forge.app_tokens[0]]
    forge.app_token_seconds = 60
    for _ in range(2):
        await client.default_branch()
    assert len(forge.app_tokens) == 3
    assert masked == forge.app_tokens


@on_forges("gitlab")
async def test_gitlab_merged_results_allowed_failures_and_withdrawn_approvals(forge, client, pull):
    forge.merged_results, forge.may_fail = True, {"audit"}
    await forge.set_check(pull.head, "audit", "failed")
    await forge.set_check(pull.head, "tests", "passed")
    checks = await client.checks(await client.pull_request(pull.number))
    assert {check.name: check.state for check in checks} == {"audit": "skipped", "tests": "passed"}
    await forge.commit(pull.branch, {"a.txt": "a\n"})
    assert await client.checks(await client.pull_request(pull.number)) == []

    await forge.review(pull.number, WRITER, "approve")
    assert [comment.verdict for comment in await client.comments(pull)] == ["approved"]
    forge.add_note(forge.pull_requests[pull.number], OWNER, "reset approvals from @rita by pushing", "system")
    assert await client.comments(pull) == []


@on_forges("gitlab")
async def test_gitlab_keeps_what_is_internal_to_itself(forge, client, pull):
    forge.add_note(forge.pull_requests[pull.number], WRITER, "The customer is Acme.", internal=True)
    forge.issues[await forge.open_issue("A hole", "In the login.")].confidential = True
    assert await client.comments(pull) == []
    assert [page async for page in client.recent_issues("all", "")] == [[]]
    with pytest.raises(ForgeError, match="confidential"):
        await client.issue(1)


@on_forges("gitlab")
async def test_gitlab_a_forks_log_a_long_diff_and_a_conflict_behind_another_obstacle(forge, client):
    await forge.fork()
    head = await forge.commit("topic", {f"{n}.txt": "x\n" for n in range(31)}, in_fork=True)
    number = await forge.open_pull("topic", "Many", from_fork=True)
    forge.pull_requests[number].has_conflicts = True
    await forge.set_check(head, "tests", "failed", "one\ntwo")
    pull = await client.pull_request(number)
    (check,) = await client.checks(pull)
    assert wording.end_of(await client.log(pull, check), 100) == "one\ntwo\nERROR: Job failed"
    assert pull.has_conflicts and len(await client.diff(pull)) == 31


@on_forges("github", DESCRIBED_GITHUB)
@pytest.mark.parametrize("fine_grained", [False, True])
async def test_github_timeouts_reruns_and_workflows_that_never_start(forge, client, pull, fine_grained):
    forge.fine_grained = fine_grained
    forge.suites[pull.head] = [
        (2, "push", "cancelled", {"slow": "cancelled"}),
        (3, "push", "failure", {"lint": "failure"}),
        (3, "pull_request", "success", {"lint": "success"}),
        (4, "push", "failure", {"build": "failure"}),
        (5, "push", "success", {"build": "success"}),
        (6, "push", "startup_failure", {}),
    ]
    assert [(check.name, check.state) for check in await client.checks(pull)] == [
        *[("slow", "failed"), ("lint", "passed"), ("build", "failed"), ("build", "passed"), ("Workflow 6", "failed")]
    ]


@on_forges("github", "gitlab")
@pytest.mark.parametrize("reply", ["{}", "null"])
async def test_an_empty_reply_is_an_error_of_the_forge(forge, client, pull, reply):
    forge.fail("", reply, times=9)
    for ask in (client.pull_request(1), client.comments(pull), client.find("a"), client.add_comment(pull, "A")):
        with pytest.raises(ForgeError, match="lacks what its API promises"):
            await ask


@on_forges("github")
async def test_forgejo_has_no_job_logs_and_a_reply_may_have_another_shape(forge, clients, tmp_path):
    async def forgejo(request):
        found = request.path.endswith(("/actions/runs", "/pulls/1"))
        return web.json_response({"workflow_runs": [{"id": 1}]}, status=200 if found else 404)

    project = f"{await forge.listen(forgejo)}/acme/app.git"
    settings = Settings(home=tmp_path, environ={"GITEA_TOKEN": "token"}, project=project, forge="gitea")
    client = clients.for_source(settings, project).client
    with pytest.raises(ForgeError, match="no API for a job's log"):
        await client.log(SimpleNamespace(head="abc"), Check("tests", "failed", job="/actions/runs/1/jobs/0"))
    with pytest.raises(ForgeError, match="lacks what its API promises"):
        await client.pull_request(1)


@on_forges(GITEA)
async def test_gitea_tells_its_owner_of_jobs_and_permissions(forge, client, client_for, clients, settings_for):
    job = "{runs-on: none, steps: [{run: 'true'}]}"
    workflow = f"on: [push]\njobs:\n  lint: {job}\n  tests: {job}\n"
    await forge.commit("topic", {".gitea/workflows/ci.yml": workflow})
    pull = await client.create("topic", "main", "Topic", "", draft=False)
    async with asyncio.timeout(60):
        while len(checks := await client.checks(pull)) < 2:
            await asyncio.sleep(0.2)
    (check,) = [check for check in checks if "tests" in check.name]
    assert check.state == "pending" and check.url.startswith(f"{forge.site}/{forge.path}/actions/runs/")
    with pytest.raises(ForgeError, match="only for its owner"):
        await client.log(pull, check)

    owners_token = forge.server.new_token(ADMIN, ["write:repository", "write:issue", "read:user"])
    client = client_for(owners_token)
    assert [finding.state for finding in await check_forges(settings_for(owners_token))] == ["ok"]
    people = {WRITER: True, READER: False}
    assert {name: await client.is_reviewer(Comment("1", name, "", "")) for name in people} == people
    asked = []

    async def note(request):
        asked.append(request.url.path)

    clients.http.event_hooks["request"].append(note)
    # No runner has started the job, so it has no log yet.
    assert await client.log(pull, check) == ""
    (job,) = [job for job in (await forge.call(ADMIN, "GET", "/actions/jobs"))["jobs"] if job["name"] == "tests"]
    assert asked[-1].endswith(f"/actions/jobs/{job['id']}/logs")


@pytest.mark.slow
def test_the_openapi_check_finds_what_github_would_not_take_or_send():
    wrong = Exchange("POST", "/repos/a/b/pulls", {"x": "1"}, {"head": "h"}, 201, {"number": "1", "iid": 1})
    assert len(openapi.departures(wrong)) == 4


@on_forges(DESCRIBED_GITHUB)
async def test_the_github_client_needs_no_field_that_the_description_leaves_optional(forge, client_for):
    async def barest_reply(request):
        responses = openapi.operation(request.method, request.path.removeprefix("/api/v3"))["responses"]
        reply = openapi.barest(openapi.content(responses.get("200") or responses["201"])["schema"])
        if request.path.endswith("/reviews"):
            reply[0]["state"] = "APPROVED"
        if request.path.endswith("/check-runs") and forge.fine_grained:
            return web.json_response({}, status=403)
        return web.json_response(reply)

    client = client_for(forge_url=await forge.listen(barest_reply))
    pull = await client.create("topic", "main", "Topic", "", draft=False)
    assert (await client.find("topic")).number == (await client.pull_request(1)).number == pull.number
    assert (await client.issue(1)).description == ""
    assert len(await client.checks(pull)) == 2
    forge.fine_grained = True
    assert len(await client.checks(pull)) == 2
    assert len(await client.comments(pull)) == 3
    assert len(await client.diff(pull)) == 1
    assert await client.add_comment(pull, "Text") == "comment-1"


@on_forges("github")
async def test_a_line_comment_on_github_is_as_new_as_its_review(forge, client, pull):
    await forge.review(pull.number, WRITER, "comment", "See below.", [("notes.txt", 1, "Why?")])
    forge.pull_requests[pull.number].notes[-1].written -= 3_600
    assert len({comment.written_at for comment in await client.comments(pull)}) == 1


@on_forges(GITEA)
async def test_a_review_on_gitea_is_dated_from_when_it_was_submitted(forge, client, pull):
    await forge.review(pull.number, WRITER, "pending", "Draft.", [("notes.txt", 1, "Why?")])
    (draft,) = await forge.call(WRITER, "GET", f"/pulls/{pull.number}/reviews")
    await asyncio.sleep(1.1)  # Gitea's times are in whole seconds.
    await forge.review(pull.number, WRITER, "comment", "See below.")
    review, line = await client.comments(pull)
    assert line.text == "Why?" and line.written_at == review.written_at > draft["submitted_at"]


@on_forges("github")
async def test_many_requests_that_hang_leave_connections_for_another_forge(forge, clients, client):
    held, waiting = asyncio.Queue(), 101
    async with await asyncio.start_server(
        lambda _, writer: held.put_nowait(writer), "127.0.0.1", backlog=200
    ) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        hanging = [asyncio.create_task(clients.http.get(url)) for _ in range(waiting)]
        writers = [await held.get() for _ in range(waiting)]
        assert await client.default_branch() == "main"
        for writer in writers:
            writer.close()
        await asyncio.gather(*hanging, return_exceptions=True)
