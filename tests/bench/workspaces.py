"""What a thread's copy of a project costs: the wait for the model, the disk, and the setup command's downloads."""

import asyncio
import os
import random
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench.machine import bare_environment
from tests.bench.report import Report
from tests.bench.served import served
from tests.bench.sizes import FULL
from tests.standins.model import Reply, call
from tests.stories.test_prompt import TEAMWORK_FEATURES, prompt_bytes
from tests.tools.workspace.conftest import write
from tests.tools.workspace.packages import ADDRESS, package_registry
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.workspace.project import Project, no_credentials
from threadhand_tools.workspace.working_copy import no_report
from threadhand_tools.workspace.workspace import Workspace

PAUSE_SECONDS = 0.2
EDIT = Reply(calls=[call("write_file", path="new.txt", content="new\n")])


async def workspaces(sizes):
    """A new thread with a project"""
    report = Report(table=[("Files", "First edit, cold mirror", "First edit, warm mirror")])
    few, many = (200, 50_000) if sizes == FULL else (20, 500)
    await _start_and_disk(report, few, sizes.threads, judge_disk=False)
    await _start_and_disk(report, many, sizes.threads, judge_disk=True)
    await _snapshots(report, many)
    await _downloads(report)
    await _prompt_size(report)
    return report


async def _start_and_disk(report, files, threads, *, judge_disk):
    async with served("Slack") as team:
        dice = random.Random(1)
        contents = {f"src/{number % 100}/{number}.txt": dice.randbytes(1_000).hex() for number in range(files)}
        project = _git_project(team.home.parent, "project", {**contents, "AGENTS.md": "Use tabs."})
        # A channel for each thread, so that the pace of posts does not draw the run out.
        channels = [team.chat.channel(f"c{number}") for number in range(threads)]
        await team.start(project=f"file://{project}", approval_mode="auto")

        cold, _ = await _timed_turn(team, EDIT, "Written.")
        warm, edited = await _timed_turn(team, EDIT, "Written.")
        assert (team.workspace(edited) / "new.txt").exists()
        report.table.append((f"{files:,}", f"{cold:.1f} s", f"{warm:.1f} s"))

        waits, talked = zip(*[await _wait_for_model(team, channel) for channel in channels], strict=True)
        assert "Use tabs." in team.model.requests[-1].system
        report.under_ms(f"Mention to model request, a new thread with {files:,} files", median(waits), 50)
        if judge_disk:
            mirrors = team.home / "projects"
            talking = _disk_bytes(team.workspace(talked[-1]).parent, beside=mirrors)
            editing = _disk_bytes(team.workspace(edited).parent, beside=mirrors)
            checkout = _disk_bytes(project, beside=project / ".git")
            report.at_most("Disk for a thread that only talks: under 1 MB", talking / 1e6, 1, " MB")
            report.at_most("Disk for a thread that edits: 1.3× the checkout", editing / checkout, 1.3, "×")


async def _snapshots(report, files):
    """The two snapshots of a request that edits one line, against `git status` on the same edit in the same copy."""
    with TemporaryDirectory() as name:
        scratch = Path(name)
        source = _git_project(scratch, "project", {f"src/{n % 100}/{n}.txt": f"{n}\n" for n in range(files)})
        folders, environ = Folders.under(scratch / "thread"), bare_environment(scratch)
        sandbox = Sandbox(folders, enabled=True, network=False, hide=[])
        options = {"cache": scratch / "projects", "branch": "bench", "environ": environ, "credentials": no_credentials}
        workspace = Workspace(folders, sandbox, [Project(str(source))], **options)
        await workspace.wait_for_files(no_report)
        # The paths that a file tool wrote are known. After a command, the whole copy is read.
        ours, gits = {("src/0/0.txt",): [], (): []}, []
        for number, only in enumerate([*ours] * (5 if files > 1_000 else 1)):
            await asyncio.sleep(1)  # Git reads every file that is as new as its index, to the second.
            began = time.monotonic()
            change = await workspace.snapshot()
            async with workspace.tracking(change):
                write(folders.root, {"src/0/0.txt": f"edit {number}\n"})
            assert await workspace.changed(change, may_read=lambda path: True, only=only) == ("src/0/0.txt",)
            ours[only].append(time.monotonic() - began)
            began = time.monotonic()
            # After the first run has refreshed the index, git only reads, which is its best case.
            status = ["git", *(["--no-optional-locks"] if number else []), "status"]
            subprocess.run(status, cwd=folders.root, env=environ, check=True, capture_output=True)
            gits.append(time.monotonic() - began)
    by_tool, by_command = (median(seconds) / median(gits) for seconds in ours.values())
    title = f"Snapshots of a one-line edit among {files:,} files: 3× `git status` ({by_command:.1f}× after a command)"
    report.at_most(title, by_tool, 3, "×")


async def _downloads(report):
    async with package_registry() as registry, served("Slack") as team:
        channels = {manager: team.chat.channel(manager) for manager in registry.examples}
        settings = {place.channel: {"project": manager} for manager, place in channels.items()}
        projects = {
            manager: {
                "source": str(_git_project(team.home.parent, manager, example.files)),
                "setup_command": example.setup_command,
            }
            for manager, example in registry.examples.items()
        }
        reach = {"allowed_hosts": [registry.host], "private_networks": [ADDRESS]}
        await team.start(channels=settings, projects=projects, approval_mode="auto", **reach)
        for manager, example in registry.examples.items():
            downloads = []
            for _ in range(2):
                registry.downloads.clear()
                check = Reply(calls=[call("run_shell", command=example.check)])
                await _timed_turn(team, check, "Checked.", channel=channels[manager])
                assert team.results[-1].startswith("six"), team.prompt
                downloads.append(len(registry.downloads))
            assert downloads[0], "The first thread downloaded nothing, so the second proves nothing."
            report.at_most(f"A second thread's setup with {manager}: no download", downloads[1], 0, " files")


async def _prompt_size(report):
    for features, features_off, most in (("the coding tools", TEAMWORK_FEATURES, 11), ("every feature", [], 13)):
        async with served("Slack") as team:
            size = await prompt_bytes(team, features_off)
        report.at_most(f"Prompt and schemas with {features}: under {most} KB", size / 1_000, most, " KB")


def _git_project(scratch, name, files):
    write(project := scratch / name, files)
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
    add_as_one_pack = ("-c", "core.bigFileThreshold=1", "add", ".")
    for arguments in (("init", "-q"), add_as_one_pack, (*identity, "commit", "-qm", "Begin")):
        subprocess.run(["git", *arguments], cwd=project, env=bare_environment(scratch), check=True)
    return project


async def _timed_turn(team, *replies, channel=None):
    """From the mention to the last reply's request."""
    team.model.script(*replies)
    requests, began = len(team.model.requests) + len(replies), time.monotonic()
    thread = await team.ask("Go on.", channel)
    await team.until(lambda: len(team.model.requests) >= requests, 600)
    seconds = time.monotonic() - began
    await team.settled(thread)
    return seconds, thread


async def _wait_for_model(team, channel):
    arrivals = []

    def respond(request):
        arrivals.append(time.monotonic())
        return "Hello."

    team.model.respond = respond
    await asyncio.sleep(PAUSE_SECONDS)
    began = time.monotonic()
    thread = await team.ask("Hello?", channel)
    await team.settled(thread)
    return arrivals[0] - began, thread


def _disk_bytes(folder, *, beside):
    """The blocks that `folder` takes, less those that it shares with `beside` through hard links."""
    shared = _blocks(beside)
    return 512 * sum(blocks for inode, blocks in _blocks(folder).items() if inode not in shared)


def _blocks(folder):
    paths = (os.path.join(parent, name) for parent, _, files in os.walk(folder) for name in (".", *files))
    return {status.st_ino: status.st_blocks for status in map(os.lstat, paths)}
