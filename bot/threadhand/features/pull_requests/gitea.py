"""Gitea."""

import codecs
import re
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

_DRAFT = re.compile(r"\A(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
_STATUSES: dict[str, CheckState] = {"success": "passed", "failure": "failed", "error": "failed", "pending": "pending"}
_VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes requested", "COMMENT": ""}
# Gitea's API does not say which accounts are bots, so their usual names have to do.
_BOT_NAME = re.compile(r"[-_.]bot$", re.IGNORECASE)
_ACTIONS_JOB = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_FILE_HEADER = re.compile(r'^(?:--- "?a/|\+\+\+ "?b/|rename from "?|rename to "?)(.*?)("?)\t?$', re.MULTILINE)


class Gitea:
    needs = "the `write:repository` and `write:issue` scopes, for a user who may write to the repository"
    git_user = "oauth2"
    templates: tuple[str, ...] = tuple(f"{folder}pull_request_template.md" for folder in ("", ".gitea/", ".github/"))

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._repo = f"/repos/{quote(api.project.path)}"

    @staticmethod
    def api_root(site: str) -> str:
        return f"{site}/api/v1"

    async def default_branch(self) -> str:
        return str((await self._api.get(self._repo))["default_branch"])

    async def has_branch(self, name: str) -> bool:
        return await self._api.exists(f"{self._repo}/branches/{quote(name)}")

    async def find(self, branch: str) -> PullRequest | None:
        # Gitea ignores `?head=`, and /pulls/BASE/HEAD may give a closed pull request of the same branch.
        for each in await self._api.listed(f"{self._repo}/pulls", {"state": "open"}):
            if each["head"]["ref"] == branch and each["head"]["repo_id"] == each["base"]["repo_id"]:
                return _pull_request(each)
        return None

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = {"head": branch, "base": target, **_texts(title, description, draft)}
        return _pull_request(await self._api.send("POST", f"{self._repo}/pulls", fields))

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest:
        fields = _texts(title, description, draft)
        return _pull_request(await self._api.send("PATCH", f"{self._repo}/pulls/{pull.number}", fields))

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._api.get(f"{self._repo}/pulls/{number}"))

    async def issue(self, number: int) -> Issue:
        found = await self._api.get(f"{self._repo}/issues/{number}")
        return Issue(number, found["title"], found["body"], found["user"]["login"], found["state"], found["html_url"])

    async def checks(self, pull: PullRequest) -> list[Check]:
        statuses = await self._api.listed(f"{self._repo}/commits/{pull.head}/status", under="statuses")
        return [self._check(status) for status in statuses]

    async def log(self, pull: PullRequest, check: Check) -> str:
        if not check.job:
            return ""
        # A status names its job only by the address of the job's page.
        try:
            runs = await self._api.listed(f"{self._repo}/actions/runs", {"head_sha": pull.head}, under="workflow_runs")
        except ForgeError as error:
            if error.status != 403:
                raise
            cure = "For logs, the bot needs a token of the owner, or of a member of the organisation's Owners team."
            raise ForgeError(f"Gitea lists a repository's jobs only for its owner. {cure}", status=403) from None
        for run in runs:
            for job in await self._api.listed(f"{self._repo}/actions/runs/{run['id']}/jobs", under="jobs"):
                if job["html_url"].endswith(check.job):
                    return await self._api.end_of_log(f"{self._repo}/actions/jobs/{job['id']}/logs")
        return ""

    async def comments(self, subject: Issue) -> list[Comment]:
        # Gitea gives a conversation's comments, and a review's, without pages.
        talk = await self._api.get(f"{self._repo}/issues/{subject.number}/comments")
        comments = [_comment("comment", each) for each in talk]
        reviews = f"{self._repo}/pulls/{subject.number}/reviews"
        for review in await self._api.listed(reviews) if isinstance(subject, PullRequest) else ():
            if review["state"] not in _VERDICTS or review["dismissed"]:
                continue
            official = review["official"]
            comments.append(replace(_comment("review", review), verdict=_VERDICTS[review["state"]], by_writer=official))
            for each in await self._api.get(f"{reviews}/{review['id']}/comments") if review["comments_count"] else ():
                line = each["position"] or each["original_position"] or None
                place = replace(_comment("line", each), path=each["path"], line=line)
                comments.append(replace(place, resolved=bool(each["resolver"]), by_writer=official))
        return sorted(comments, key=lambda comment: comment.written_at)

    async def is_reviewer(self, comment: Comment) -> bool:
        if comment.by_bot:
            return False
        if comment.by_writer:
            return True
        try:
            found = await self._api.get_if_exists(f"{self._repo}/collaborators/{quote(comment.author)}/permission")
        except ForgeError as error:
            if error.status != 403:
                raise
            return await self._is_writing_collaborator(comment.author)
        return bool(found) and found["permission"] in ("write", "admin", "owner")

    async def diff(self, pull: PullRequest) -> list[FileDiff]:
        whole = await self._api.text(f"{self._repo}/pulls/{pull.number}.diff")
        return [_file_diff(section) for section in re.split("^diff --git ", whole, flags=re.MULTILINE)[1:]]

    async def add_comment(self, subject: Issue, text: str) -> str:
        made = await self._api.send("POST", f"{self._repo}/issues/{subject.number}/comments", {"body": text})
        return f"comment-{made['id']}"

    def probes(self, default_branch: str) -> list[AccessProbe]:
        owner = quote(self._api.project.path.partition("/")[0])
        without_admin = "people who write through a team are heeded only when they approve or request changes"
        return [
            AccessProbe("open pull requests", "POST", f"{self._repo}/pulls"),
            AccessProbe("comment", "POST", f"{self._repo}/issues/0/comments"),
            AccessProbe("act as an admin", "GET", f"{self._repo}/collaborators/{owner}/permission", without_admin),
            AccessProbe("list jobs as an owner", "GET", f"{self._repo}/actions/runs", "Gitea Actions give no log"),
        ]

    async def _is_writing_collaborator(self, login: str) -> bool:
        """Only a repository's admin may ask for somebody's permission. Any writer may read these two lists.

        Assignees are the writers, but also the members of teams that can only read. Hence the second list.
        """
        if login not in [user["login"] for user in await self._api.get(f"{self._repo}/assignees")]:
            return False
        collaborators = [user["login"] for user in await self._api.listed(f"{self._repo}/collaborators")]
        return login in collaborators or login.lower() == self._api.project.path.partition("/")[0].lower()

    def _check(self, status: Json) -> Check:
        url = status["target_url"]
        job = _ACTIONS_JOB.search(url)
        if url.startswith("/"):
            site = urlsplit(self._api.project.site)
            url = f"{site.scheme}://{site.netloc}{url}"
        state = _STATUSES.get(status["status"], "skipped")
        return Check(status["context"], state, url, status["description"], job[0] if job else "")


def _texts(title: str, description: str, draft: bool) -> Json:
    return {"title": ("WIP: " if draft else "") + _DRAFT.sub("", title), "body": description}


def _pull_request(found: Json) -> PullRequest:
    return PullRequest(
        number=found["number"],
        title=_DRAFT.sub("", found["title"]),
        description=found["body"],
        author=found["user"]["login"],
        state="merged" if found["merged"] else found["state"],
        url=found["html_url"],
        branch=found["head"]["label"],
        target=found["base"]["ref"],
        head=found["head"]["sha"],
        draft=bool(_DRAFT.match(found["title"])),
        merged_by=(found["merged_by"] or {}).get("login", ""),
    )


def _comment(kind: str, found: Json) -> Comment:
    user = found["user"] or {"login": "Ghost", "id": -1}
    return Comment(
        id=f"{kind}-{found['id']}",
        author=user["login"],
        text=found["body"],
        written_at=found.get("submitted_at") or found["created_at"],
        author_id=user["id"],
        # Gitea's own accounts, such as the one for Actions, have negative ids.
        by_bot=user["id"] < 0 or bool(_BOT_NAME.search(user["login"])),
    )


def _file_diff(section: str) -> FileDiff:
    """`section` follows `diff --git `."""
    header, marker, hunks = section.partition("\n@@")
    paths = [_unquoted(name) if quoted else name for name, quoted in _FILE_HEADER.findall(header)]
    if not paths:
        # A binary or empty file is named only in the first line: `a/NAME b/NAME`.
        names = header.partition("\n")[0]
        second = names[len(names) // 2 + 1 :]
        paths = [_unquoted(second[3:-1]) if second.startswith('"') else second[2:]]
    return FileDiff(paths[0], paths[-1], f"@@{hunks}" if marker else "")


def _unquoted(name: str) -> str:
    """Git writes a name's unusual bytes as C escapes."""
    return codecs.decode(name.encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
