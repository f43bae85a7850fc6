"""What a tool is, local or MCP alike."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Json = dict[str, Any]


class Risk(StrEnum):
    READS = "reads"
    CHANGES_FILES = "changes files"
    ACTS = "acts"


class ToolError(Exception):
    """An expected failure. The text goes to the model, so it names the cause and the cure."""


class PathDenied(ToolError):
    """A deny rule covers a path that the call names."""


@dataclass(frozen=True)
class FileChange:
    path: str
    added: int | None = None
    removed: int | None = None
    """Both count lines, and are None for a binary file."""


CHECK_FAILED = "❌ The check failed"
"""Begins a line of `Preview.evidence`, which the receipt repeats."""


@dataclass(frozen=True)
class Preview:
    """What a call will do. An approval holds only while an equal preview can be made."""

    summary: str
    """For the status, without the tool's name: `src/App.tsx +42 −7`. The agent masks it, and then cuts it."""
    body: str = ""
    """The whole command, diff or arguments, never cut. Empty for reads: the arguments are shown."""
    language: Literal["bash", "diff", "json", ""] = ""
    folder: str = ""
    """Where a command runs, relative to the workspace."""
    command: str = ""
    """The shell line that rules are matched against."""
    paths: tuple[str, ...] = ()
    """What is read or changed, after following links: relative to the workspace, or else absolute."""
    fingerprint: str = ""
    """Identifies the state that the call acts on, such as a hash of the file before the change."""
    choices: tuple[str, ...] | None = None
    """Set when the call is a question (`body`) whose answer is its result. Empty: free text only."""
    hosts: tuple[str, ...] = ()
    """Hosts that the call wants to reach, each as `name` or `name:port`. One that is not allowed yet asks."""
    warnings: tuple[str, ...] = ()
    """What the tool itself wants an approver to notice."""
    evidence: tuple[str, ...] = ()
    """Lines that the bot has established itself, such as a check's result. A card shows them first."""
    account: str = ""
    """The asker's own account that the call uses, such as `linear as dana`. The card and the audit name it."""
    changes: tuple[FileChange, ...] = field(default=(), compare=False)
    """Listed above the diff. They only sum up `body`, so an approval does not depend on them."""


@dataclass(frozen=True)
class File:
    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Pushed:
    """A commit that a call put on a remote branch."""

    repository: str
    branch: str
    commit: str


@dataclass(frozen=True)
class Output:
    text: str
    failed: bool = False
    images: tuple[File, ...] = ()
    """For the model: PNG, JPEG, GIF or WebP."""
    uploads: tuple[File, ...] = ()
    """For the thread."""
    announcement: str = ""
    """Markdown to post in the thread, such as the link that opens a pull request."""
    loads: tuple[str, ...] = ()
    """Tools that the model is offered from now on."""
    instructions: tuple[str, ...] = ()
    """The paths of the instruction files that `text` holds. A summary tells the model that they have left its view."""
    polling: bool = False
    """The call only waited for something still going on, so repeating it is not a loop."""
    hosts_reached: tuple[str, ...] = ()
    hosts_refused: tuple[str, ...] = ()
    """Both are for the audit."""
    checklist: tuple[str, ...] = ()
    """Lines that replace the checklist in the status message."""
    pushed: Pushed | None = None
    """For the audit."""
    exit_code: int | None = None
    """A command's own, in which a failure before a pipe counts. None while it runs, or if it was stopped."""
    last_line: str = ""
    """The last line that a command has printed, masked."""
    process: str = ""
    """The id of the background process that this result is about."""
    running: bool = False
    """That process has not ended."""
    notify: bool = False
    """The model asks to be woken when that process ends."""
    quotes: tuple[str, ...] = ()
    """The ids of the chat messages, people and sessions that `text` quotes. Deleting one of them erases this result."""


@dataclass(frozen=True)
class Plan:
    """A validated call. `run` does exactly what `preview` shows; cancelling it stops the work."""

    preview: Preview
    run: Callable[[], Awaitable[Output]]
    risk: Risk | None = None
    """This call's risk, where it is lower than the tool's."""
    run_read_only: Callable[[], Awaitable[Output]] | None = None
    """Runs the same command with read-only folders and no network. Only then can it run unasked as a read."""
    always_asks: bool = False
    """This call asks whatever the mode and the grants."""
    first: Callable[[], Awaitable[None]] | None = None
    """Work that the preview still lacks, such as a check. It runs without a card when the call's turn comes, and
    stores its result. The call is then planned again, unless it raises `ToolError`."""
    personal: bool = False
    """This call concerns only the person who asked, so only a rule makes it ask."""
    needs_owner: bool = False
    """The call reaches into the asker's own account. So where others read the thread, the asker must approve it,
    whatever the rules, the mode and the grants."""
    detach: Callable[[], None] | None = None
    """Makes `run` return soon and leave its work going on as a process, so that a message need not wait for it."""


@dataclass(frozen=True)
class CommandRun:
    command: str
    started_at: float
    ended_at: float
    exit_code: int | None
    last_line: str
    running: bool


@dataclass(frozen=True)
class ToolLimits:
    result_lines: int = 2_000
    result_bytes: int = 50_000
    edit_bytes: int = 10_000_000
    upload_bytes: int = 25_000_000


async def _decline(message: str, schema: Json) -> Json | None:
    return None


@dataclass(frozen=True, kw_only=True)
class CallContext:
    """What one call may use. What lasts longer, such as the workspace, is bound into the tool."""

    limits: ToolLimits = field(default_factory=ToolLimits)
    secrets: tuple[str, ...]
    """Results are masked afterwards; a tool that cuts or streams its output masks it first."""
    requesters: tuple[str, ...] = ()
    """Names, for credit in a commit."""
    progress: Callable[[str], None] = lambda newest_output: None
    may_read: Callable[[str], bool]
    """False for a path that a rule guards, so that a search of its folder leaves it out."""
    elicit: Callable[[str, Json], Awaitable[Json | None]] = _decline
    """Shows a message and a form for a flat JSON schema. None: declined. The caller bounds the wait."""
    check_path: Callable[[str], None]
    """Raises `PathDenied`. A plan calls it before it looks at a path, written as in `Preview.paths`."""
    guarded_paths: tuple[str, ...]
    """The globs behind `may_read`. While there are any, git's history may hold guarded contents."""
    allowed_hosts: tuple[str, ...] = ()
    """Host patterns from the settings and from grants. Once a plan runs, its `Preview.hosts` are allowed too."""
    asker_id: str = ""
    """The person whose request this call serves."""
    approved_by: str = ""
    """The name of whoever approved the call. Empty while it is planned for its card."""
    call_id: str = ""
    commands: Callable[[], Sequence[CommandRun]] = tuple
    written: Callable[[], Sequence[str]] = tuple
    """The commands that the thread has run, and the paths that its file tools have changed."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    risk: Risk
    plan: Callable[[Mapping[str, Any], CallContext], Awaitable[Plan]]
    """Validates and previews, without side effects: it runs before approval, and again after."""
    source: str = "built-in"
    """`built-in`, `operator`, or the name of an MCP server."""
    local: bool = True
    """Works on the thread's workspace, so its calls keep their order against file changes."""
    confined: bool = False
    """Can touch nothing but the workspace: the file tools, and commands while the sandbox is on."""
    always_asks: bool = False
    shows_files: bool = False
    """Its result can show what a file holds, so a rule that keeps a path from being read holds for it too."""
