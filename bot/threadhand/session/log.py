"""What the agent needs of storage."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Literal, Protocol

from threadhand.session.events import Entry

TERMINAL = "terminal"
UNOPENED = "?"
"""Stands for the id of an unattended run's thread, which is opened only once the run has something to post."""


@dataclass(frozen=True)
class Thread:
    """Where a session takes place."""

    platform: str
    channel: str
    """In the terminal, the folder."""
    id: str = ""
    """Empty for a channel's or direct conversation's top level."""
    own_session: str = field(default="", compare=False)
    """The id of a session that began before its thread. A platform's own `Thread` lacks it: see `Sessions.at`."""

    @property
    def is_opened(self) -> bool:
        return self.id != UNOPENED

    @cached_property
    def folder(self) -> Path | None:
        """The person's own folder, for a session that works in place. None: the thread has a copy of its own."""
        return Path(self.channel) if self.platform == TERMINAL else None

    @property
    def session(self) -> str:
        """The session's id. One that works in place is named by its user, and can be resumed in any folder."""
        return self.own_session or self.place

    @property
    def place(self) -> str:
        """Identifies the thread itself, and is the id of a session that began in it."""
        if self.folder:
            return self.id
        return sha256(f"{self.platform}:{self.channel}:{self.id}".encode()).hexdigest()[:16]


Administration = Literal[
    "role",
    "mode",
    "grant",
    "revoke",
    "reload",
    "export",
    "delete",
    "forget",
    "note",
    "channel",
    "connect",
    "disconnect",
]


@dataclass(frozen=True)
class LedgerLine:
    """Spend, a decision, a call or an act of administration. It holds no messages or results, and outlives its
    session."""

    kind: Literal["spend", "decision", "call"] | Administration
    seq: int
    at: float
    asker: str
    asker_name: str
    decider: str = ""
    decider_name: str = ""
    call: str = ""
    tool: str = ""
    arguments: str = ""
    final_arguments: str = ""
    """Set only where a person edited them."""
    outcome: str = ""
    basis: str = ""
    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    estimated: bool = False
    hosts_reached: str = ""
    hosts_refused: str = ""
    """Both are separated by spaces."""
    project: str = ""
    detail: str = ""
    """For administration, what `asker` did. For a call, how its request came, if no person typed it."""
    repository: str = ""
    branch: str = ""
    commit: str = ""
    """What the call pushed."""


class Log(Protocol):
    async def read(self, session: str, after: int = 0) -> list[Entry]: ...

    async def append(self, session: str, entries: Sequence[Entry], ledger: Sequence[LedgerLine] = ()) -> bool:
        """Stores all or nothing. False if the first entry does not follow the log's last."""
        ...

    async def rest(self, session: str, seq: int, waiting_for: Sequence[str], *, runnable: bool = False) -> bool:
        """Sets the runnable marker and notes whose requests wait. False if the log is past `seq`."""
        ...

    async def spent(self, *, session: str = "", asker: str = "", since: float = 0) -> float: ...
