"""Everything that can happen in a session.

Events are stored, without the fields that equal their default. So give a new field a default, and never rename a
field or change a default.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from threadhand.policy.rules import ALL_CHOICES, Choice, Rule
from threadhand.session.messages import NO_USAGE, Blob, Native, ToolCall, ToolSchema, Usage
from threadhand_tools.tool import Json, Preview, Pushed

Via = Literal["chat", "terminal", "web", "forge", "schedule", "trigger", "process"]
"""The ways in which a request comes. All but the first three are stored, as `Said.via`."""
UNATTENDED: tuple[Via, ...] = ("schedule", "trigger")


@dataclass(frozen=True)
class Person:
    id: str
    name: str


NOBODY = Person("threadhand", "Threadhand")
"""Turns a call down where no person can be asked."""


@dataclass(frozen=True)
class Said:
    """A message in the thread."""

    author: Person
    text: str
    kind: Literal["request", "context", "quoted", "answer", "command"] = "request"
    """`context` is a user's talk with others, and `quoted` is by somebody outside `users`. An `answer` to a question
    and a `command` are stored only so that each is acted on once: the model does not see them as messages."""
    key: str = ""
    """The platform's id for the message. A session takes each key once."""
    sent: float = 0
    images: tuple[Blob, ...] = ()
    opens_thread: bool = False
    """The message addresses the bot and is the root of its thread."""
    in_thread: bool = True
    """False if the author has not joined the thread by this, as with an app's post or the channel's earlier talk."""
    quoted: str = ""
    """Material from outside that comes with a request, such as the log of a failed check."""
    link: str = ""
    """The thread's address. Only the first request has it."""
    via: str = ""
    """Set when the bot asks in the author's name: `forge`, `schedule` or `trigger`."""
    heading: str = ""
    """Says what an unattended run is, ahead of its first post. Plain text."""
    budget: float = 0
    """US dollars for this request, if it has a budget of its own."""
    timezone: str = ""
    """The author's, in which the model is told the message's time. Empty: UTC."""
    coauthors: tuple[Person, ...] = ()
    """Who else directs the work: by quoted material such as a review, or in the request that a process carries on."""
    quotes: tuple[str, ...] = ()
    """The ids of the messages and people that `quoted` comes from. Deleting one erases it: see `redaction.py`."""
    answers_outside: bool = False
    """The answer is posted outside the chat without a card, so the prompt must hold nothing from the chat."""
    accounts: tuple[str, ...] = ()
    """For a schedule's run: the services at which its card let it use the author's own account."""

    @property
    def message_id(self) -> str:
        """An edit's key is the id of its message, then ` edit ` and its time."""
        return self.key.partition(" edit ")[0]


Readers = Literal["members", "guests", "outsiders", "unknown"]
"""Who reads a conversation: only full members, guests too, or another organisation too."""


@dataclass(frozen=True)
class ReadersSet:
    """Who reads the thread, as its front end last said."""

    readers: Readers = "members"
    person: str = ""
    """In a direct conversation, the id of its one reader."""


@dataclass(frozen=True)
class ContextSet:
    """Freezes what every request to the model begins with."""

    model: str
    system: str
    tools: tuple[ToolSchema, ...]
    project: str = ""
    """The project's name, under which the ledger books what follows."""


@dataclass(frozen=True)
class PromptPartSet:
    """A feature's part of the system prompt that had to be fetched. It holds until the next one of its name."""

    name: str
    text: str = ""
    quotes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Replied:
    saw: int
    """How far into the log the model had read."""
    model: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    native: Native | None = None
    usage: Usage = NO_USAGE
    cut_off: bool = False
    seconds: float = 0


@dataclass(frozen=True)
class Asked:
    """A card. Its id is its `seq` in the log."""

    call: str
    kind: Literal["approval", "question", "form", "connect"]
    arguments: Json
    """For a form, its schema."""
    preview: Preview
    warnings: tuple[str, ...] = ()
    note: str = ""
    choices: tuple[Choice, ...] = ALL_CHOICES
    rule: Rule | None = None
    """The exact rule that Always allow offers."""
    blanket: bool = False
    """Whether a grant for the whole request would cover the call."""
    hosts: tuple[str, ...] = ()
    """The hosts that the call wants and that are not allowed yet. Always allow offers to grant them."""
    hosts_only: bool = False
    """Nothing but those hosts keeps the call from running."""
    joins_previous: bool = False
    """Raised together with the card just before it in the log, so the two may share a message."""
    owner: Person | None = None
    """Whose own account the card is about. Only they can approve it, or connect."""
    readers: Readers = "members"
    """On an owner's approval card: who it says will see the result."""
    provider: str = ""
    """On a Connect card: the key of the service."""


@dataclass(frozen=True)
class Decided:
    card: int
    by: Person
    verdict: Literal["approve", "edit", "reject", "reply"]
    text: str = ""
    arguments: Json | None = None
    only_as_owner: bool = False
    """An account's owner has agreed, but could not approve the call under the usual rules. So those still apply."""


@dataclass(frozen=True)
class KeptWaiting:
    """The messages that came while a card waited have been answered, and change nothing. So the card stays open."""

    saw: int
    """How far into the log the model had read."""
    answer: str


@dataclass(frozen=True)
class Granted:
    by: Person
    rule: Rule | None
    """None: every confined edit and command, until the request ends."""
    channel: str = ""
    """Set on a channel's grant, which stands in the team's log."""


EVERY_CHANNEL = "*"


@dataclass(frozen=True)
class HostsGranted:
    by: Person
    hosts: tuple[str, ...]
    channel: str = ""
    """Empty in a thread's log. In the team's log, a channel's id or `EVERY_CHANNEL`."""


@dataclass(frozen=True)
class Revoked:
    grant: int
    by: Person


@dataclass(frozen=True)
class RoleSet:
    """In the team's log: somebody was given a role from chat, or lost it."""

    id: str
    role: Literal["user", "approver", "admin"] | None
    by: Person


ChannelKey = Literal["project", "model", "mode", "instructions", "tools_off"]


@dataclass(frozen=True)
class ChannelSet:
    """In the team's log: an admin has set something for a channel from chat."""

    channel: str
    key: ChannelKey
    value: str
    """Empty: back to the operator's settings."""
    by: Person


@dataclass(frozen=True)
class Started:
    """Written before a side effect. With no result after it, the outcome is unknown."""

    call: str
    summary: str = ""
    basis: str = ""
    """Why the call may run without a card of its own."""
    granted_by: Person | None = None
    account: str = ""
    """As in `Preview`."""


Outcome = Literal["ok", "failed", "invalid", "denied", "rejected", "replied", "cancelled", "postponed", "unknown"]


@dataclass(frozen=True)
class Finished:
    call: str
    outcome: Outcome
    text: str
    summary: str = ""
    seconds: float = 0
    folder: str = ""
    images: tuple[Blob, ...] = ()
    loads: tuple[str, ...] = ()
    polling: bool = False
    hosts_reached: tuple[str, ...] = ()
    hosts_refused: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
    """The folders' instruction files that `text` includes, so that each is sent once."""
    checklist: tuple[str, ...] = ()
    """Replaces the checklist in the status message."""
    pushed: Pushed | None = None
    written: tuple[str, ...] = ()
    """The paths that a file tool has changed."""
    exit_code: int | None = None
    last_line: str = ""
    process: str = ""
    running: bool = False
    """These four are those of `Output`."""
    notify: bool = False
    """The end of `process` wakes the thread."""
    detached: bool = False
    """A message ended the wait for `process`, sooner than the model had asked."""
    quotes: tuple[str, ...] = ()
    """As in `Said`, for `text`. It may also name sessions."""
    reason: str = ""
    """For the audit: the limit that failed the call, in fixed words."""


@dataclass(frozen=True)
class ProcessEnded:
    """A background process has ended, and no call's result has said so."""

    process: str
    state: str
    """How it ended, such as `Exit code 1 after 60.0 s`."""
    output: str = ""
    """The end of what it printed."""
    exit_code: int | None = None
    last_line: str = ""
    hosts_reached: tuple[str, ...] = ()
    hosts_refused: tuple[str, ...] = ()


@dataclass(frozen=True)
class Spent:
    """A model call that left no `Replied`: a summary, a helper's round, or a reply that was stopped or broke off."""

    model: str
    usage: Usage
    payer: Person


@dataclass(frozen=True)
class HelperCalled:
    """A call that a helper made, for Details, the export and the audit. The thread's own model never sees it."""

    call: str
    """The call that started the helper."""
    tool: str
    arguments: str
    result: Finished


@dataclass(frozen=True)
class Snapshotted:
    """The workspace before the request's first change."""

    tree: str
    """The workspace's name for the request's change. Empty: it could not be read, so this request cannot be undone."""


@dataclass(frozen=True)
class Stopped:
    by: Person


Ending = Literal["answered", "stopped", "failed", "rounds", "time", "loop", "budget"]


@dataclass(frozen=True)
class Ended:
    reason: Ending
    detail: str = ""
    files: tuple[str, ...] = ()
    extension: float = 0
    """At a budget: the dollars that an approver is offered to add."""
    budget: str = ""
    ceiling: float = 0
    """The budget that ran out, and the spend up to which the extension lifts it in this thread."""
    seconds: float = 0
    """Work that was cut short, which no reply or result accounts for."""


@dataclass(frozen=True)
class Resumed:
    """Retry, Continue, or a budget's extension."""

    by: Person
    allowance: float = 0


@dataclass(frozen=True)
class Recovered:
    """Work was picked up after its process had ended."""


@dataclass(frozen=True)
class Claimed:
    """In a cluster: a worker has taken over the session, and the worker before it may write no more."""

    worker: str


@dataclass(frozen=True)
class Reloaded:
    """In the team's log: a cluster's workers must read the settings and tools again."""


@dataclass(frozen=True)
class ModelNote:
    """Something that the model must be told."""

    text: str
    returns_answer: bool = False
    """The answer just before this is not posted, and the model gets another round."""
    quotes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ThreadNotice:
    """Something that the thread must be shown."""

    text: str = ""
    """Markdown."""
    files: tuple[Blob, ...] = ()
    verbatim: str = ""
    failed: bool = False
    """The notice reports a command that could not be carried out."""
    key: str = ""
    """A later notice with the same key replaces this one, in the same message."""
    pings: tuple[str, ...] = ()
    """Ids of the users, groups and roles to notify."""
    quotes: tuple[str, ...] = ()


@dataclass(frozen=True)
class OverheardCut:
    """Too much was overheard, so the model is not shown the unread talk up to and including `through`."""

    through: int


@dataclass(frozen=True)
class Compacted:
    summary: str
    """Empty once a message that it stood for was deleted. The history is then whole again, until the next summary."""
    through: int
    """The last message or result that the summary stands in for."""
    model: str
    usage: Usage = NO_USAGE
    window: int | None = None
    """The model's window, where an overflow showed it."""


@dataclass(frozen=True)
class Rewound:
    to: int
    """The first message that is dropped."""


@dataclass(frozen=True)
class Cleared:
    """A fresh start: no history and no grants."""


@dataclass(frozen=True)
class Erased:
    """All that is left of a deleted conversation, so that catching up never brings it back."""


@dataclass(frozen=True)
class Redacted:
    """Storing this takes the text of these sources out of the entries before it. See `redaction.py`."""

    sources: tuple[str, ...]
    since: int
    """The first entry that changes."""


@dataclass(frozen=True)
class SettingChanged:
    """A setting of this thread."""

    key: Literal["model", "mode", "project", "tools_off", "muted", "title", "pinned", "foreign_code"]
    value: str
    by: Person


@dataclass(frozen=True)
class ProjectOpened:
    """The thread has a lasting copy of a project, which is now its current one."""

    folder: str
    """The copy's folder among the thread's: `work` for the first, then `work-NAME`."""
    choice: str
    """`NAME [REF]`, or empty for the channel's own project."""
    source: str
    """The folder or URL that was copied, without credentials. Empty for a workspace with no project."""
    copy: str
    """Changes if the files were lost and copied afresh."""


@dataclass(frozen=True)
class CommandQueued:
    """A command that needs the workspace or the model, so the session's runner carries it out."""

    errand: Literal["diff", "undo", "redo", "rewind", "compact", "project", "delete", "stop"]
    """The command's name. Read it as `name`: the field is called as it is stored."""
    by: Person
    argument: str = ""

    @property
    def name(self) -> str:
        return self.errand


@dataclass(frozen=True)
class CommandDone:
    order: int
    """The `seq` of the `CommandQueued`."""
    restored: int = 0
    """The request whose changes were taken back, with those of all later ones."""
    in_part: bool = False
    """Some of those changes could not be taken back."""
    redone: bool = False
    """The newest undo was reversed."""


Event = (
    Said
    | ReadersSet
    | ContextSet
    | PromptPartSet
    | Replied
    | Asked
    | Decided
    | KeptWaiting
    | Granted
    | HostsGranted
    | Revoked
    | RoleSet
    | ChannelSet
    | Started
    | Finished
    | ProcessEnded
    | Spent
    | HelperCalled
    | Snapshotted
    | Stopped
    | Ended
    | Resumed
    | Recovered
    | Claimed
    | Reloaded
    | ModelNote
    | ThreadNotice
    | OverheardCut
    | Compacted
    | Rewound
    | Cleared
    | Erased
    | Redacted
    | SettingChanged
    | ProjectOpened
    | CommandQueued
    | CommandDone
)

TAGS: dict[type, str] = {kind: kind.__name__ for kind in get_args(Event)} | {
    ModelNote: "Noted",
    ThreadNotice: "Announced",
    CommandQueued: "Ordered",
    CommandDone: "Handled",
    SettingChanged: "Chose",
    RoleSet: "Admitted",
}
"""Each event's name in the database and in exports. To rename a class, list its stored name here."""


@dataclass(frozen=True)
class Entry:
    seq: int
    """Counts from 1. It never goes back, even when the session is erased."""
    at: float
    event: Event


def wakes(event: Event) -> bool:
    """Whether the agent has work to do after this event."""
    if isinstance(event, Said):
        return event.kind == "request"
    return isinstance(event, Decided | Stopped | Resumed | CommandQueued)
