"""What the feature needs of a forge, in words that GitHub, GitLab and Gitea share."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from threadhand_tools.tool import Json, ToolError
from threadhand_tools.workspace.git.diffs import FileDiff

CheckState = Literal["pending", "passed", "failed", "skipped"]
Verdict = Literal["", "approved", "changes requested"]
Listing = Literal["open", "closed", "all"]
"""`closed` includes what is merged."""


class ForgeError(ToolError):
    """The text names the cause and the cure."""

    def __init__(self, text: str, *, status: int = 0, complaint: str = "", is_temporary: bool = False) -> None:
        super().__init__(text)
        self.status = status
        self.complaint = complaint
        """The forge's own words."""
        self.is_temporary = is_temporary
        """An outage or a rate limit, which ends without anybody's help."""


@dataclass(frozen=True)
class Issue:
    """An issue, or the part of a pull request that is like one."""

    number: int
    title: str
    description: str
    author: str
    state: Literal["open", "merged", "closed"]
    url: str
    author_id: int
    by_bot: bool
    created_at: str
    updated_at: str


@dataclass(frozen=True)
class PullRequest(Issue):
    branch: str
    target: str
    head: str
    draft: bool
    has_conflicts: bool = False
    merged_by: str = ""
    from_fork: bool = False
    details: Json = field(default_factory=dict, compare=False)
    """The forge's own reply, for the client's further calls."""


@dataclass(frozen=True)
class Fork:
    path: str
    default_branch: str
    is_writable: bool


@dataclass(frozen=True)
class Account:
    id: int
    login: str
    email: str
    name: str = ""

    @property
    def author(self) -> str:
        """As git writes it."""
        return f"{self.name.replace('<', '').replace('>', '').strip() or self.login} <{self.email}>"


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    url: str = ""
    summary: str = ""
    job: str = ""
    """Identifies the log, where the forge holds one."""


@dataclass(frozen=True)
class Comment:
    """A comment in the conversation, a comment on a line, or a review's own text."""

    id: str
    author: str
    text: str
    written_at: str
    path: str = ""
    line: int | None = None
    verdict: Verdict = ""
    resolved: bool = False
    author_id: int = 0
    by_bot: bool = False
    by_writer: bool = False
    """True where the comment itself proves write access. Otherwise `ForgeClient.is_reviewer` decides."""
    thread: str = ""
    """What a reply is attached to. Empty where the forge has only the conversation."""


@dataclass(frozen=True)
class LineComment:
    old_path: str
    path: str
    line: int
    """In the new file."""
    old_line: int | None
    """None for a line that was added."""
    text: str


@dataclass(frozen=True)
class AccessProbe:
    """A request that tells whether the token has a permission. A POST is sent empty, so it makes nothing."""

    ability: str
    method: Literal["GET", "POST"]
    path: str
    without: str = ""
    """What is lost without it. Empty: pull requests do not work at all."""


class ForgeClient(Protocol):
    """One project on one forge. Any method may raise `ForgeError`. None approves or merges."""

    templates: tuple[str, ...]
    """Where a repository keeps its pull request template, in order of precedence."""

    pull_ref: str
    """The git ref of a pull request's head, with `{}` for its number."""

    async def account(self) -> Account:
        """Whose token it is."""
        ...

    async def default_branch(self) -> str: ...

    async def has_branch(self, name: str) -> bool: ...

    async def find(self, branch: str) -> PullRequest | None:
        """The open pull request from this branch of the project itself."""
        ...

    async def create(self, branch: str, target: str, title: str, description: str, *, draft: bool) -> PullRequest: ...

    async def update(self, pull: PullRequest, title: str, description: str, *, draft: bool) -> PullRequest: ...

    async def pull_request(self, number: int) -> PullRequest: ...

    async def issue(self, number: int) -> Issue: ...

    def recent_pulls(self, state: Listing) -> AsyncIterator[Sequence[PullRequest]]:
        """A page at a time, the most recently changed first."""
        ...

    def recent_issues(self, state: Listing, since: str) -> AsyncIterator[Sequence[Issue]]:
        """Like `recent_pulls`. A forge that cannot sort them so leaves out those last changed before `since`."""
        ...

    async def fork_of(self, pull: PullRequest) -> Fork | None:
        """None if the fork is deleted, or hidden from the token."""
        ...

    async def checks(self, pull: PullRequest) -> list[Check]:
        """The newest run of each check on the pull request's head."""
        ...

    async def log(self, pull: PullRequest, check: Check) -> str:
        """The log's last lines. Empty if the forge has no log for the check."""
        ...

    async def comments(self, subject: Issue) -> list[Comment]:
        """Oldest first. Reviews that are not submitted yet, or were dismissed, are left out."""
        ...

    async def is_reviewer(self, comment: Comment) -> bool:
        """Whether the author is a person who may push to the project."""
        ...

    async def diff(self, pull: PullRequest) -> list[FileDiff]: ...

    async def add_comment(self, subject: Issue, text: str) -> str:
        """Returns the new `Comment.id`."""
        ...

    async def reply(self, subject: Issue, to: Comment, text: str) -> str:
        """Under a comment that has a `thread`. Returns the new `Comment.id`, if the forge tells it."""
        ...

    async def review(
        self, pull: PullRequest, text: str, comments: Sequence[LineComment], *, request_changes: bool
    ) -> str:
        """Returns a sentence on whatever the forge would not do."""
        ...

    async def create_issue(self, title: str, description: str) -> Issue: ...

    async def labels(self) -> list[str]: ...

    async def add_labels(self, pull: PullRequest, names: Sequence[str]) -> None: ...

    async def request_reviews(self, pull: PullRequest, logins: Sequence[str]) -> None: ...

    def probes(self, default_branch: str) -> list[AccessProbe]:
        """The first is for opening a pull request."""
        ...
