"""GitHub, including Enterprise Server and Enterprise Cloud."""

from dataclasses import replace
from urllib.parse import quote, urlsplit

from threadhand.features.pull_requests.api import ForgeApi
from threadhand.features.pull_requests.forge import (
    AccessProbe,
    Check,
    CheckState,
    Comment,
    FileDiff,
    ForgeError,
    Issue,
    PullRequest,
    Verdict,
)
from threadhand_tools.tool import Json

_CONCLUSIONS: dict[str, CheckState] = {
    "success": "passed",
    "failure": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
    "action_required": "pending",
}
_STATUSES: dict[str, CheckState] = {"success": "passed", "failure": "failed", "error": "failed"}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes requested", "COMMENTED": ""}


class GitHub:
    needs = (
        "to write Contents and Pull requests, and to read Issues, Actions, Checks and Commit statuses "
        "(a classic token: the `repo` scope)"
    )
    git_user = "x-access-token"
    templates: tuple[str, ...] = tuple(f"{folder}pull_request_template.md" for folder in (".github/", "", "docs/"))

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._repo = f"/repos/{quote(api.project.path)}"
        self._may_read_check_runs = True

    @staticmethod
    def api_root(site: str) -> str:
        host = urlsplit(site).hostname or ""
        return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{site}/api/v3"

    async def default_branch(self) -> str:
        return str((await self._api.get(self._repo))["default_branch"])

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._repo}/branches/{quote(name, safe='')}")

    async def find(self, branch: str) -> PullRequest | None:
        owner = self._api.project.path.partition("/")[0]
        found = await self._api.get(f"{self._repo}/pulls", {"head": f"{owner}:{branch}", "state": "open"})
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
        reply = await self._api.send("POST", url, {"query": query, "variables": {"id": updated.reference}})
        return updated if reply.get("errors") else replace(updated, draft=draft)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._repo}/pulls/{number}"))

    async def issue(self, number: int) -> Issue:
        found = await self._api.get(f"{self._repo}/issues/{number}")
        return Issue(number, found["title"], found.get("body") or "", _login(found), found["state"], found["html_url"])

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
                    comments.append(replace(_comment("line", each), path=each["path"], line=line))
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

    async def add_comment(self, subject: Issue, text: str) -> str:
        made = await self._api.send("POST", f"{self._repo}/issues/{subject.number}/comments", {"body": text})
        return f"comment-{made['id']}"

    def probes(self, default_branch: str) -> list[AccessProbe]:
        commit = f"{self._repo}/commits/{quote(default_branch, safe='')}"
        return [
            AccessProbe("open pull requests", "POST", f"{self._repo}/pulls"),
            AccessProbe("read commit statuses", "GET", f"{commit}/status"),
            AccessProbe("read Actions", "GET", f"{self._repo}/actions/runs", "the agent gets no failing log"),
            AccessProbe("read check runs", "GET", f"{commit}/check-runs", "only Actions and statuses are watched"),
            AccessProbe("read issues", "GET", f"{self._repo}/issues", "the agent cannot read an issue"),
        ]

    async def _check_runs(self, head: str) -> list[Check]:
        if self._may_read_check_runs:
            try:
                runs = await self._api.listed(f"{self._repo}/commits/{head}/check-runs", under="check_runs")
                return [_check_run(run) for run in runs]
            except ForgeError as error:
                if error.status != 403:
                    raise
        # A fine-grained personal token cannot be given the Checks permission, but it can read Actions.
        jobs = []
        for run in await self._api.listed(f"{self._repo}/actions/runs", {"head_sha": head}, under="workflow_runs"):
            jobs += await self._api.listed(f"{self._repo}/actions/runs/{run['id']}/jobs", under="jobs")
        self._may_read_check_runs = False
        return [Check(job["name"], _state_of(job), job["html_url"] or "", job=str(job["id"])) for job in jobs]


def _login(item: Json) -> str:
    """A deleted account's `user` is null."""
    return str((item.get("user") or {}).get("login", "ghost"))


def _pull_request(found: Json) -> PullRequest:
    return PullRequest(
        number=found["number"],
        title=found["title"],
        description=found["body"] or "",
        author=_login(found),
        state="merged" if found["merged_at"] else found["state"],
        url=found["html_url"],
        branch=found["head"]["ref"],
        target=found["base"]["ref"],
        head=found["head"]["sha"],
        draft=bool(found.get("draft")),
        has_conflicts=found.get("mergeable_state") == "dirty",
        merged_by=(found.get("merged_by") or {}).get("login", ""),
        reference=found["node_id"],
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
