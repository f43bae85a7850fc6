"""The projects that the threads of a run work on and publish to."""

import os
import subprocess
from typing import NamedTuple

from tests.chaos.agent import EFFECTS, REPORTS


def content_of(name):
    """What a report, or a file that somebody attaches, holds."""
    return f"This is {name}.\n".encode() * 50


def git(folder, *arguments):
    identity = ("-c", "user.name=Threadhand", "-c", "user.email=threadhand@localhost")
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.check_output(command, env={"PATH": os.environ["PATH"]}, text=True)


def make_origin(origin):
    seed = origin.with_suffix(".seed")
    (seed / "reports").mkdir(parents=True)
    (seed / ".gitignore").write_text(f"{EFFECTS}\n")
    for name in REPORTS:
        (seed / "reports" / name).write_bytes(content_of(name))
    git(seed, "init", "--quiet", "--initial-branch=main")
    git(seed, "add", ".")
    git(seed, "commit", "--quiet", "--message=Start")
    git(seed, "clone", "--quiet", "--bare", ".", origin)


def add_commit(origin, number):
    """Somebody else's work on the project, for threads to merge."""
    seed = origin.with_suffix(".seed")
    (seed / f"upstream-{number}").write_text("theirs\n")
    git(seed, "add", ".")
    git(seed, "commit", "--quiet", "--message=Theirs")
    git(seed, "push", "--quiet", origin, "main")


class Commit(NamedTuple):
    title: str
    files: set[str]
    changes: set[str]
    """What a pull request of it would show."""
    is_merge: bool


def published(origin, session):
    """Each commit on the session's branch."""
    branch = f"threadhand/{session}"
    if not git(origin, "branch", "--list", branch):
        return []
    commits = []
    for line in git(origin, "log", "--format=%H|%P|%s", f"main..{branch}").splitlines():
        id, parents, title = line.split("|", 2)
        files, changes = git(origin, "ls-tree", "--name-only", id), git(origin, "diff", "--name-only", f"main...{id}")
        commits.append(Commit(title, set(files.split()), set(changes.split()), " " in parents))
    return commits
