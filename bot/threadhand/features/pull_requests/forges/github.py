"""GitHub, including Enterprise Server and Enterprise Cloud."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from urllib.parse import quote, urlsplit

from cachetools import TTLCache

from threadhand.features.pull_requests.forge import (
    AccessProbe,
    Account,
    Check,
    CheckState,
    Comment,
    ForgeError,
    Fork,
    Issue,
    Listing,
    PullRequest,
    Verdict,
)
from threadhand.features.pull_requests.forges.api import ForgeApi, checking_replies
from threadhand.features.pull_requests.forges.credentials import InstallationToken
from threadhand.features.pull_requests.forges.github_style import GitHubStyle
from threadhand_tools.tool import Json
from threadhand_tools.workspace.git.diffs import FileDiff

_CONCLUSIONS: dict[str, CheckState] = {
    "success": "passed",
    "failure": "failed",
    "timed_out": "failed",
    "cancelled": "failed",  # This is how a job ends that runs past its `timeout-minutes`.
    "startup_failure": "failed",
    "action_required": "pending",
}
_STATUSES: dict[str, CheckState] = {"success": "passed", "failure": "failed", "error": "failed"}
_NEWEST_FIRST = {"sort": "updated", "direction": "desc"}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes requested", "COMMENTED": ""}


@checking_replies
class GitHub(GitHubStyle):
    needs = (
        "to write Contents and Pull requests, and to read Issues, Actions, Checks and Commit statuses "
        "(a classic token: the `repo` scope)"
    )
    git_user = "x-access-token"
    templates: tuple[str, ...] = tuple(f"{folder}pull_request_template.md" for folder in (".github/", "", "docs/"))

    def __init__(self, api: ForgeApi) -> None:
        super().__init__(api)
        self._forbidden: TTLCache[str, bool] = TTLCache(2, 600)
        """The lists that the token may not read. A refusal costs quota, unlike an unchanged reply."""

    @staticmethod
    def api_root(site: str) -> str:
        host = urlsplit(site).hostname or ""
        return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{site}/api/v3"

    async def account(self) -> Account:
        if isinstance(app := self._api.credentials, InstallationToken):
            await app.token()
            user = await self._api.get(f"/users/{quote(f'{app.app_name}[bot]')}")
        else:
            user = await self._api.get("/user")
        # GitHub refuses a push with an address that the account keeps private, but never this one.
        email = f"{user['id']}+{user['login']}@users.noreply.{urlsplit(self._api.project.site).hostname}"
        return Account(user["id"], user["login"], email, user.get("name") or "")

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._repo}/branches/{quote(name, safe='')}")

    async def find(self, branch: str) -> PullRequest | None:
        owner = self._api.project.path.partition("/")[0]
        found = await self._api.listed(f"{self._repo}/pulls", {"head": f"{owner}:{branch}", "state": "open"})
        return _pull_request(found[0]) if found else None

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"head": branch, "base": target, "title": title, "body": description, "draft": draft}
        try:
            return _pull_request(await self._api.send("POST", f"{self._repo}/pulls", fields))
        except ForgeError as error:
            # Some plans have no drafts in private repositories.
            if draft and "draft pull requests are not supported" in str(error).lower():
                return await self.create(branch, target, title, description, draft=False)
            raise

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"title": title, "body": description}
        updated = _pull_request(await self._api.send("PATCH", f"{self._repo}/pulls/{pull.number}", fields))
        if updated.draft == draft:
            return updated
        # The REST API cannot change whether a pull request is a draft.
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        url = self._api.root.removesuffix("/v3") + "/graphql"
        reply = await self._api.send("POST", url, {"query": query, "variables": {"id": updated.details["node_id"]}})
        return updated if reply.get("errors") else replace(updated, draft=draft)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._repo}/pulls/{number}"))

    async def recent_pulls(self, state: Listing) -> AsyncIterator[Sequence[PullRequest]]:
        async for page in self._api.pages(f"{self._repo}/pulls", {"state": state, **_NEWEST_FIRST}):
            yield [_pull_request(each) for each in page]

    async def recent_issues(self, state: Listing, since: str) -> AsyncIterator[Sequence[Issue]]:
        async for page in self._api.pages(f"{self._repo}/issues", {"state": state, **_NEWEST_FIRST}):
            yield [_issue(each) for each in page if "pull_request" not in each]

    async def fork_of(self, pull: PullRequest) -> Fork | None:
        if not (fork := pull.details["head"]["repo"]):
            return None
        is_writable = pull.details["maintainer_can_modify"] or fork["owner"]["login"] == (await self.account()).login
        return Fork(fork["full_name"], fork["default_branch"], is_writable)

    async def checks(self, pull: PullRequest) -> list[Check]:
        # The combined state says `pending` when there are no statuses at all, so only the list is used.
        statuses = await self._api.listed(f"{self._repo}/commits/{pull.head}/status", under="statuses")
        return [*await self._check_runs(pull.head), *map(_status, statuses)]

    async def log(self, pull: PullRequest, check: Check) -> str:
        if not check.job:
            return ""
        log = await self._api.end_of_log(f"{self._repo}/actions/jobs/{check.job}/logs")
        # The runner's own clean-up follows the last error, and would push the cause out of view.
        before, marker, after = log.rpartition("##[error]")
        return before + marker + after.partition("\n")[0] if marker else log

    async def comments(self, subject: Issue) -> list[Comment]:
        talk = await self._api.listed(f"{self._repo}/issues/{subject.number}/comments")
        comments = [_comment("comment", each) for each in talk]
        if isinstance(subject, PullRequest):
            reviews = await self._api.listed(f"{self._repo}/pulls/{subject.number}/reviews")
            submitted = {review["id"]: review for review in reviews if review["state"] in _VERDICTS}
            for review in submitted.values():
                comments.append(replace(_comment("review", review), verdict=_VERDICTS[review["state"]]))
            for each in await self._api.listed(f"{self._repo}/pulls/{subject.number}/comments"):
                if each["pull_request_review_id"] in (None, *submitted):
                    line = each.get("line") or each.get("original_line")
                    # A reply attaches only to a thread's first comment.
                    thread = str(each.get("in_reply_to_id") or each["id"])
                    comment = replace(_comment("line", each), path=each["path"], line=line, thread=thread)
                    # A review's comments are dated from their drafts, which nobody else could see.
                    shown_at = submitted.get(each["pull_request_review_id"], {}).get("submitted_at") or ""
                    comments.append(replace(comment, written_at=max(comment.written_at, shown_at)))
        return sorted(comments, key=lambda comment: comment.written_at)

    async def is_reviewer(self, comment: Comment) -> bool:
        # `author_association` cannot serve: a MEMBER or a COLLABORATOR may have read access only.
        if comment.by_bot or not comment.author_id:
            return False
        found = await self._api.get_if_exists(f"{self._repo}/collaborators/{quote(comment.author)}/permission")
        return bool(found) and found["permission"] in ("admin", "write")

    async def diff(self, pull: PullRequest) -> list[FileDiff]:
        files = await self._api.listed(f"{self._repo}/pulls/{pull.number}/files")
        return [
            FileDiff(each.get("previous_filename") or each["filename"], each["filename"], each.get("patch") or "")
            for each in files
        ]

    async def reply(self, subject: Issue, to: Comment, text: str) -> str:
        path = f"{self._repo}/pulls/{subject.number}/comments/{to.thread}/replies"
        return f"line-{(await self._api.send('POST', path, {'body': text}))['id']}"

    def probes(self, default_branch: str) -> list[AccessProbe]:
        commit = f"{self._repo}/commits/{quote(default_branch, safe='')}"
        return [
            AccessProbe("open pull requests", "POST", f"{self._repo}/pulls"),
            AccessProbe("read commit statuses", "GET", f"{commit}/status"),
            AccessProbe("read Actions", "GET", f"{self._repo}/actions/runs", "the agent gets no failing log"),
            AccessProbe("read check runs", "GET", f"{commit}/check-runs", "only Actions and statuses are watched"),
            AccessProbe("read issues", "GET", f"{self._repo}/issues", "the agent cannot read an issue"),
        ]

    def _as_issue(self, found: Json) -> Issue:
        return _issue(found)

    def _position(self, line: int) -> Json:
        return {"line": line, "side": "RIGHT"}

    async def _check_runs(self, head: str) -> list[Check]:
        runs = await self._if_permitted(f"{self._repo}/actions/runs", {"head_sha": head}, "workflow_runs")
        workflows = {run.get("check_suite_id"): run["workflow_id"] for run in runs or ()}
        # A workflow can run on one commit several times, each time as a suite of its own.
        newest = {(run["workflow_id"], run["event"]): run for run in sorted(runs or (), key=lambda run: run["id"])}
        outdated = workflows.keys() - {run.get("check_suite_id") for run in newest.values()}
        found: list[tuple[int, object, Check]] = []
        if (
            check_runs := await self._if_permitted(f"{self._repo}/commits/{head}/check-runs", {}, "check_runs")
        ) is None:
            # A fine-grained personal token cannot be given the Checks permission, but it can read Actions.
            if runs is None:
                raise ForgeError(f"The token may read neither check runs nor Actions. It needs {self.needs}.")
            for run in newest.values():
                for job in await self._api.listed(f"{self._repo}/actions/runs/{run['id']}/jobs", under="jobs"):
                    check = Check(job["name"], _state_of(job), job["html_url"] or "", job=str(job["id"]))
                    found.append((job["id"], run["workflow_id"], check))
        for each in check_runs or ():
            if (suite := (each["check_suite"] or {}).get("id")) not in outdated:
                found.append((each["id"], workflows.get(suite) or (each["app"] or {}).get("slug"), _check_run(each)))
        checks = {(maker, check.name): check for _, maker, check in sorted(found, key=lambda each: each[0])}
        # A workflow whose file is broken fails without a job, and so without a check run.
        with_jobs = {maker for maker, _ in checks}
        unstarted = [
            Check(run.get("name") or "workflow", "failed", run["html_url"], "The workflow could not start.")
            for run in newest.values()
            if run["conclusion"] in ("startup_failure", "failure") and run["workflow_id"] not in with_jobs
        ]
        return [*checks.values(), *unstarted]

    async def _if_permitted(self, path: str, query: dict[str, str], under: str) -> list[Json] | None:
        if under not in self._forbidden:
            try:
                return await self._api.listed(path, query, under=under)
            except ForgeError as error:
                if error.status not in (403, 404):
                    raise
                self._forbidden[under] = True
        return None


def _login(item: Json) -> str:
    """A deleted account's `user` is null."""
    return str((item.get("user") or {}).get("login", "ghost"))


def _issue(found: Json) -> Issue:
    user = found.get("user") or {}
    return Issue(
        number=found["number"],
        title=found["title"],
        description=found.get("body") or "",
        author=_login(found),
        state="merged" if found.get("merged_at") else found["state"],
        url=found["html_url"],
        author_id=user.get("id", 0),
        by_bot=user.get("type") == "Bot",
        created_at=found["created_at"],
        updated_at=found["updated_at"],
    )


def _pull_request(found: Json) -> PullRequest:
    return PullRequest(
        **vars(_issue(found)),
        branch=found["head"]["ref"],
        target=found["base"]["ref"],
        head=found["head"]["sha"],
        draft=bool(found.get("draft")),
        has_conflicts=found.get("mergeable_state") == "dirty",
        merged_by=(found.get("merged_by") or {}).get("login", ""),
        from_fork=(found["head"]["repo"] or {}).get("id") != found["base"]["repo"]["id"],
        details=found,
    )


def _comment(kind: str, found: Json) -> Comment:
    user = found.get("user") or {}
    return Comment(
        id=f"{kind}-{found['id']}",
        author=_login(found),
        text=found.get("body") or "",
        written_at=found.get("submitted_at") or found.get("created_at") or "",
        author_id=user.get("id", 0),
        by_bot=user.get("type") == "Bot",
    )


def _state_of(run: Json) -> CheckState:
    return _CONCLUSIONS.get(run["conclusion"], "skipped") if run["status"] == "completed" else "pending"


def _check_run(run: Json) -> Check:
    summary = "\n".join(filter(None, (run["output"][key] for key in ("title", "summary", "text"))))
    # An Actions job and its check run have the same id.
    is_job = (run["app"] or {}).get("slug") == "github-actions"
    return Check(run["name"], _state_of(run), run["html_url"] or "", summary, str(run["id"]) if is_job else "")


def _status(found: Json) -> Check:
    state = _STATUSES.get(found["state"], "pending")
    return Check(found["context"], state, found["target_url"] or "", found["description"] or "")
