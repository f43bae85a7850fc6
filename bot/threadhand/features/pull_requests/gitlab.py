"""GitLab, where a pull request is called a merge request."""

import re
from typing import Literal
from urllib.parse import quote

from threadhand.features.pull_requests.api import ForgeApi
from threadhand.features.pull_requests.forge import (
    AccessProbe,
    Check,
    CheckState,
    Comment,
    FileDiff,
    Issue,
    PullRequest,
    Verdict,
)
from threadhand_tools.tool import Json

DEVELOPER = 30
"""The lowest access level that may push."""
_DRAFT = re.compile(r"\A(?:\s*(?:\[draft\]|\(draft\)|draft:))+\s*", re.IGNORECASE)
_STATES: dict[str, Literal["open", "merged", "closed"]] = {"merged": "merged", "closed": "closed"}
_JOB_STATES: dict[str, CheckState] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "skipped",
    "skipped": "skipped",
    "manual": "skipped",
}
# GitLab records a verdict as a system note.
_VERDICTS: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes requested",
}
_WITHDRAWAL = "unapproved this merge request"


class GitLab:
    needs = "the `api` and `write_repository` scopes, and the Developer role"
    git_user = "oauth2"
    templates: tuple[str, ...] = (".gitlab/merge_request_templates/default.md",)

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._project = f"/projects/{quote(api.project.path, safe='')}"

    @staticmethod
    def api_root(site: str) -> str:
        return f"{site}/api/v4"

    async def default_branch(self) -> str:
        return str((await self._api.get(self._project)).get("default_branch") or "")

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._project}/repository/branches/{quote(name, safe='')}")

    async def find(self, branch: str) -> PullRequest | None:
        found = await self._api.listed(f"{self._project}/merge_requests", {"source_branch": branch, "state": "opened"})
        # A fork may have a branch of the same name.
        own = [each for each in found if each["source_project_id"] == each["target_project_id"]]
        return _pull_request(own[0]) if own else None

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": target, **_texts(title, description, draft)}
        return _pull_request(await self._api.send("POST", f"{self._project}/merge_requests", fields))

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest:
        return _pull_request(await self._api.send("PUT", self._path_of(pull), _texts(title, description, draft)))

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._project}/merge_requests/{number}"))

    async def issue(self, number: int) -> Issue:
        found = await self._api.get(f"{self._project}/issues/{number}")
        state, author = _STATES.get(found["state"], "open"), found["author"]["username"]
        return Issue(number, found["title"], found["description"] or "", author, state, found["web_url"])

    async def checks(self, pull: PullRequest) -> list[Check]:
        if not pull.reference:
            return []
        path = f"{self._project}/pipelines/{pull.reference}"
        pipeline = await self._api.get(path)
        if pipeline["sha"] != pull.head and not await self._is_merge_of(pipeline, pull.head):
            # After a push, the head pipeline stays the earlier commit's until the new one is made.
            return []
        checks = [_job(job) for job in await self._api.listed(f"{path}/jobs")]
        # An outside CI, a child pipeline or a broken .gitlab-ci.yml shows only in the pipeline's own state.
        state = _JOB_STATES.get(pipeline["status"], "pending")
        if state not in {check.state for check in checks}:
            checks.append(Check("pipeline", state, pipeline["web_url"], pipeline.get("yaml_errors") or ""))
        return checks

    async def log(self, pull: PullRequest, check: Check) -> str:
        log = await self._api.end_of_log(f"{self._project}/jobs/{check.job}/trace") if check.job else ""
        return re.sub(r"section_(?:start|end):\d+:\S+\r", "", log)

    async def comments(self, subject: Issue) -> list[Comment]:
        discussions = await self._api.listed(f"{self._path_of(subject)}/discussions")
        notes = sorted((note for each in discussions for note in each["notes"]), key=lambda note: note["id"])
        comments: list[Comment] = []
        for note in notes:
            if note["system"] and note["body"] == _WITHDRAWAL:
                author = note["author"]["username"]
                comments = [each for each in comments if (each.author, each.verdict) != (author, "approved")]
            elif not note["system"] or note["body"] in _VERDICTS:
                comments.append(_comment(note))
        return comments

    async def is_reviewer(self, comment: Comment) -> bool:
        member = await self._api.get_if_exists(f"{self._project}/members/all/{comment.author_id}")
        if not member or member["access_level"] < DEVELOPER:
            return False
        return not (await self._api.get(f"/users/{comment.author_id}")).get("bot")

    async def diff(self, pull: PullRequest) -> list[FileDiff]:
        files = await self._api.listed(f"{self._path_of(pull)}/diffs")
        return [FileDiff(each["old_path"], each["new_path"], each["diff"]) for each in files]

    async def add_comment(self, subject: Issue, text: str) -> str:
        made = await self._api.send("POST", f"{self._path_of(subject)}/notes", {"body": text})
        return f"note-{made['id']}"

    def probes(self, default_branch: str) -> list[AccessProbe]:
        return [
            AccessProbe("open merge requests", "POST", f"{self._project}/merge_requests"),
            AccessProbe("read pipelines", "GET", f"{self._project}/pipelines", "no check is watched"),
            AccessProbe("read issues", "GET", f"{self._project}/issues", "the agent cannot read an issue"),
        ]

    def _path_of(self, subject: Issue) -> str:
        return f"{self._project}/{'merge_requests' if isinstance(subject, PullRequest) else 'issues'}/{subject.number}"

    async def _is_merge_of(self, pipeline: Json, head: str) -> bool:
        """A merged results pipeline runs on a commit that merges the head into the target."""
        if not pipeline["ref"].startswith("refs/merge-requests/"):
            return False
        commit = await self._api.get_if_exists(f"{self._project}/repository/commits/{pipeline['sha']}")
        return bool(commit) and head in commit["parent_ids"]


def _texts(title: str, description: str, draft: bool) -> Json:
    return {"title": ("Draft: " if draft else "") + _DRAFT.sub("", title), "description": description}


def _pull_request(found: Json) -> PullRequest:
    return PullRequest(
        number=found["iid"],
        title=_DRAFT.sub("", found["title"]),
        description=found["description"] or "",
        author=found["author"]["username"],
        state=_STATES.get(found["state"], "open"),
        url=found["web_url"],
        branch=found["source_branch"],
        target=found["target_branch"],
        head=found["sha"] or "",
        draft=found["draft"],
        has_conflicts=found.get("detailed_merge_status") == "conflict",
        merged_by=(found.get("merge_user") or {}).get("username", ""),
        reference=str((found.get("head_pipeline") or {}).get("id", "")),
    )


def _job(job: Json) -> Check:
    state = _JOB_STATES.get(job["status"], "pending")
    if state == "failed" and job["allow_failure"]:
        state = "skipped"
    return Check(job["name"], state, job["web_url"], job.get("failure_reason") or "", str(job["id"]))


def _comment(note: Json) -> Comment:
    position = note.get("position") or {}
    return Comment(
        id=f"note-{note['id']}",
        author=note["author"]["username"],
        text="" if note["system"] else note["body"],
        written_at=note["created_at"],
        path=position.get("new_path") or "",
        line=position.get("new_line") or position.get("old_line"),
        verdict=_VERDICTS[note["body"]] if note["system"] else "",
        resolved=bool(note.get("resolved")),
        author_id=note["author"]["id"],
    )
