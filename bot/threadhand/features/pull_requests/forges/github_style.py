"""The calls that Gitea has taken over from GitHub unchanged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from urllib.parse import quote

from threadhand.features.pull_requests.forge import Issue, LineComment, PullRequest
from threadhand.features.pull_requests.forges.api import ForgeApi, checking_replies
from threadhand_tools.tool import Json


@checking_replies
class GitHubStyle(ABC):
    pull_ref = "refs/pull/{}/head"

    def __init__(self, api: ForgeApi) -> None:
        self._api = api
        self._repo = f"/repos/{quote(api.project.path)}"

    @abstractmethod
    def _as_issue(self, found: Json) -> Issue: ...

    @abstractmethod
    def _position(self, line: int) -> Json:
        """The fields that put a review's comment on a line of the new file."""

    async def default_branch(self) -> str:
        return str((await self._api.get(self._repo))["default_branch"])

    async def issue(self, number: int) -> Issue:
        return self._as_issue(await self._api.get(f"{self._repo}/issues/{number}"))

    async def add_comment(self, subject: Issue, text: str) -> str:
        made = await self._api.send("POST", f"{self._repo}/issues/{subject.number}/comments", {"body": text})
        return f"comment-{made['id']}"

    async def review(
        self, pull: PullRequest, text: str, comments: Sequence[LineComment], *, request_changes: bool
    ) -> str:
        lines = [{"path": each.path, **self._position(each.line), "body": each.text} for each in comments]
        event = "REQUEST_CHANGES" if request_changes else "COMMENT"
        fields = {"commit_id": pull.head, "event": event, "body": text, "comments": lines}
        await self._api.send("POST", f"{self._repo}/pulls/{pull.number}/reviews", fields)
        return ""

    async def create_issue(self, title: str, description: str) -> Issue:
        made = await self._api.send("POST", f"{self._repo}/issues", {"title": title, "body": description})
        return self._as_issue(made)

    async def labels(self) -> list[str]:
        return [label["name"] for label in await self._api.listed(f"{self._repo}/labels")]

    async def add_labels(self, pull: PullRequest, names: Sequence[str]) -> None:
        await self._api.send("POST", f"{self._repo}/issues/{pull.number}/labels", {"labels": list(names)})

    async def request_reviews(self, pull: PullRequest, logins: Sequence[str]) -> None:
        people = [login for login in logins if "/" not in login]
        teams = [login.partition("/")[2] for login in logins if "/" in login]
        path = f"{self._repo}/pulls/{pull.number}/requested_reviewers"
        await self._api.send("POST", path, {"reviewers": people, "team_reviewers": teams})
