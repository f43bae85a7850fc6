"""What a test can do on any forge: act as people and as CI, and see what they would see."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

OWNER = "tom"
"""A person who may write, and whose token the bot has."""
WRITER = "rita"
COLLEAGUE = "carl"
"""Another person who may write."""
READER = "otto"
BOT = "lint-bot"
"""Another bot, which may write."""


async def git(folder, *arguments, env=None, stdin=None):
    identity = ("-c", "user.name=Rita", "-c", "user.email=rita@localhost")
    process = await asyncio.create_subprocess_exec(
        *("git", "-C", str(folder), *identity, *map(str, arguments)),
        env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **(env or {})},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, complaint = await process.communicate(stdin or b"")
    assert process.returncode == 0, complaint.decode()
    return output if stdin is not None else output.decode().strip()


@dataclass
class Proposed:
    """A pull request or, with no branch, an issue."""

    number: int
    title: str
    body: str
    branch: str = ""
    target: str = ""
    state: str = "open"
    draft: bool = False
    notes: list = field(default_factory=list)
    author: str = OWNER
    from_fork: bool = False
    allows_edits: bool = True
    has_conflicts: bool = False
    confidential: bool = False
    labels: list = field(default_factory=list)
    reviewers: list = field(default_factory=list)
    created: float = field(default_factory=time.time)


class TestForge(ABC):
    """One private repository. Use it with `async with`."""

    __test__ = False
    kind: str
    url: str
    token: str
    refusals: list[str]
    """Requests that no correct client makes."""
    clone: Path
    """The writer's clone."""
    push_url: str
    fork_url: str
    """Of the reader's fork, once `fork` has made it."""

    @property
    def env(self):
        return {f"{self.kind.upper()}_TOKEN": self.token}

    @property
    def settings(self):
        return {"project": self.url, "forge": self.kind}

    async def commit(self, branch, files, *, start="main", in_fork=False):
        """The writer pushes a commit on top of `branch`, which begins at `start` if it is new. Returns its id."""
        url = self.fork_url if in_fork else self.push_url
        if not self.clone.exists():
            await git(self.clone.parent, "init", "--quiet", "--initial-branch=main", self.clone)
        else:
            parent = branch if await self.head(branch, in_fork=in_fork) else start
            await git(self.clone, "fetch", "--quiet", url, parent)
            await git(self.clone, "reset", "--quiet", "--hard", "FETCH_HEAD")
        for name, text in files.items():
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / name).write_text(text)
        await git(self.clone, "add", ".")
        await git(self.clone, "commit", "--quiet", "--message=Change files")
        await git(self.clone, "push", "--quiet", url, f"HEAD:refs/heads/{branch}")
        return await git(self.clone, "rev-parse", "HEAD")

    async def head(self, branch, *, in_fork=False):
        return (
            await git(self.clone, "ls-remote", self.fork_url if in_fork else self.push_url, f"refs/heads/{branch}")
        )[:40]

    async def file(self, branch, path, *, in_fork=False):
        await git(self.clone, "fetch", "--quiet", self.fork_url if in_fork else self.push_url, branch)
        return await git(self.clone, "show", f"FETCH_HEAD:{path}")

    async def delete_branch(self, branch):
        await git(self.clone, "push", "--quiet", self.push_url, f":refs/heads/{branch}")

    @abstractmethod
    async def pulls(self) -> list[Proposed]:
        """Oldest first. A draft's title is without the forge's prefix."""

    @abstractmethod
    async def open_issue(self, title, body, by=WRITER) -> int: ...

    @abstractmethod
    async def fork(self) -> None:
        """The reader forks the repository."""

    @abstractmethod
    async def open_pull(self, branch, title, body="", *, from_fork=False, allows_edits=True) -> int:
        """By the writer, or from the fork by the reader."""

    @abstractmethod
    async def said(self, number, *, issue=False) -> list[tuple[str, str, int]]:
        """The text, path and line of each comment by the token's user."""

    @abstractmethod
    async def make_label(self, name) -> None: ...

    @abstractmethod
    async def set_check(self, commit, name, state, output="") -> None:
        """`state` is `pending`, `passed` or `failed`. `output` is the job's log, where the forge can hold one."""

    @abstractmethod
    async def comment(self, number, by, text, *, issue=False) -> None: ...

    @abstractmethod
    async def review(self, number, by, verdict, text="", lines=()) -> None:
        """`verdict` is `approve`, `reject`, `comment` or `pending`. Each of `lines` is (path, line, text)."""

    @abstractmethod
    async def merge(self, number) -> None: ...

    @abstractmethod
    async def close(self, number) -> None: ...

    @abstractmethod
    async def protect(self) -> None:
        """Nobody may push to threadhand/* any more."""

    @abstractmethod
    async def read_only_token(self) -> str: ...

    @abstractmethod
    async def personal_key(self, user, *, may_write=True) -> str: ...

    @abstractmethod
    async def register_app(self, redirect, *, has_secret) -> tuple[str, str]:
        """The id and the secret of a new OAuth application."""

    @abstractmethod
    async def consent(self, user, link) -> str:
        """The user follows a sign-in's link and agrees. Returns the address at which their browser ends."""

    @abstractmethod
    async def expire_tokens(self) -> None:
        """Every access token that a sign-in has given so far runs out."""

    @abstractmethod
    async def withdraw_consent(self, user) -> None: ...
