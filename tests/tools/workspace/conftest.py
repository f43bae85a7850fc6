import asyncio
import os
import secrets
import subprocess
from dataclasses import dataclass, replace

import pytest

from tests.tools.contexts import call_context
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.shell import Shell
from threadhand_tools.workspace.project import Project, no_credentials
from threadhand_tools.workspace.working_copy import no_report
from threadhand_tools.workspace.workspace import Workspace


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", folder, *identity, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    return {
        str(path.relative_to(folder)): str(path.readlink()) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if ".git" not in path.relative_to(folder).parts and (path.is_symlink() or path.is_file())
    }


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def guard(*names):
    """A `may_read` that closes these files and folders."""
    return lambda path: not any(path == name or path.startswith(f"{name}/") for name in names)


ANY_PATH = guard()


class Upstream:
    """A bare repository, and a colleague's clone of it."""

    def __init__(self, folder):
        self.bare, self.clone = folder / "origin.git", folder / "colleague"
        git(folder, "init", "--bare", "-b", "trunk", self.bare)
        git(folder, "clone", self.bare, self.clone)
        self.project = Project(str(self.bare))

    def commit(self, files, branch="trunk"):
        write(self.clone, files)
        git(self.clone, "add", "--force", ".")
        git(self.clone, "commit", "-m", "Change files")
        git(self.clone, "push", "origin", f"HEAD:refs/heads/{branch}")

    def refs(self):
        return dict(line.split()[::-1] for line in git(self.bare, "show-ref").splitlines())


@dataclass
class Thread:
    workspace: Workspace
    folders: Folders
    shell: Shell

    @property
    def root(self):
        return self.folders.root

    async def prepare(self):
        return (await self.workspace.wait_for_setup(no_report)).note

    async def overview(self, may_read=ANY_PATH):
        return await self.workspace.overview(may_read=may_read)

    async def diff(self, may_read=ANY_PATH):
        return await self.workspace.current.diff(may_read)

    async def changed(self, since, may_read=ANY_PATH):
        return await self.workspace.changed(since, may_read=may_read)

    async def undo(self, *changes, name="", may_read=ANY_PATH):
        return await self.workspace.undo(changes, name=name or secrets.token_hex(4), may_read=may_read)

    async def restore(self, since):
        return (await self.undo(since)).files

    async def plan(self, name, context=None, **arguments):
        tool = next(tool for tool in (*self.workspace.tools(), *self.shell.tools()) if tool.name == name)
        return await tool.plan(arguments, context or call_context(requesters=("Dana",)))

    async def call(self, name, **arguments):
        return await (await self.plan(name, **arguments)).run()

    async def sh(self, command):
        output = await self.call("run_shell", command=command, timeout=120)
        assert not output.failed, output.text
        return output.text.rpartition("\n[")[0]


@pytest.fixture
def upstream(tmp_path):
    upstream = Upstream(tmp_path)
    upstream.commit({"app.py": "one\n", "docs/guide.md": "guide\n", ".gitignore": ".env\ndist/\n"})
    return upstream


@pytest.fixture
def home(tmp_path):
    return tmp_path / "bot"


@pytest.fixture
def thread(home):
    """Calling it twice with one name is a restart."""

    def make(project=None, name="a", *, in_place=None, sandboxed=True, branch="", environ={}, bot=home, copies=None):  # noqa: B006
        """`copies` gives the projects by folder, the current one first."""
        folders = Folders.under(bot / "workspaces" / name, in_place=in_place)
        if copies:
            root, *others = map(folders.root.with_name, copies)
            folders = replace(folders, root=root, others=tuple(others))
        sandbox = Sandbox(folders, enabled=sandboxed, network=True, hide=[bot])
        workspace = Workspace(
            folders,
            sandbox,
            list(copies.values()) if copies else [project or Project()],
            cache=bot / "projects",
            branch=branch or f"threadhand/{name}",
            environ={"PATH": os.environ["PATH"], **environ},
            credentials=no_credentials,
        )
        return Thread(workspace, folders, Shell(folders, sandbox, max_processes=2, idle_seconds=60))

    return make
