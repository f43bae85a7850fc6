"""What the bot knows of a thread's copy, kept where no command can see it."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from typing import Self

from threadhand_tools.atomic import write_atomically
from threadhand_tools.tool import Json
from threadhand_tools.workspace.git.repository import Repository

FORK_MARK = "held-a-fork"
"""A file in the thread's private folder. It stays, since a fork's code may leave files in any of its copies."""
_UPSTREAM = ("pull", "target", "own_target", "base", "tip", "branch", "published", "pushed")
_RETIRED = ("undo_key", "undo_files")
"""Fields of older records."""


@dataclass(frozen=True)
class PullHead:
    """The branch of a pull request that a copy has checked out."""

    number: int
    branch: str
    target: str
    ref: str
    """The project's own ref for the pull request's newest commit."""
    fork: str = ""
    """The git URL of the branch's repository, unless that is the project."""
    commit: str = ""
    """What was checked out."""


@dataclass
class Record:
    """Stored in the private repository, so that a new copy gets both at once."""

    source: str = ""
    target: str = ""
    """The branch that the copy started from. Empty for a tag or a commit."""
    base: str = ""
    """The commit that changes are measured from; in the terminal, the first snapshot."""
    sparse: str = ""
    """In the terminal: `Sparse.left_off` at the first snapshot."""
    tip: str = ""
    """The newest commit fetched of `target`."""
    pushed: list[str] = field(default_factory=list)
    """Each commit is noted before it is pushed."""
    positions: dict[str, str] = field(default_factory=dict)
    """For each snapshot of an older version, the commit and branch that the workspace's own repository was on."""
    setup_due: str = ""
    """The setup command, until it has run to its end."""
    note: str = ""
    """For the model, once."""
    notice: str = ""
    """For the people in the thread, once."""
    branch: str = ""
    """The branch that the copy publishes to, fixed at the first publish. Empty until then, and in older records."""
    published: str = ""
    """The newest commit that this copy is known to have pushed."""
    merged: str = ""
    """The newest commit of `target` that the newest snapshot includes, if that is later than `base`."""
    history: str = ""
    """The folder from which both repositories borrow the project's objects. Empty: they hold their own."""
    may_share_downloads: bool = False
    """The copy is of the configured branch, and no setup command has started in it yet."""
    installed: list[str] = field(default_factory=list)
    """The ignored paths that the setup command left, which a check needs too."""
    pull: PullHead | None = None
    own_target: str = ""
    """What `target` was before the first checkout of a pull request."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    """Tells this copy from one that was made again after its files were lost. Empty in older records."""

    @classmethod
    def load(cls, repository: Repository) -> Self | None:
        try:
            stored = json.loads((repository.path / "record.json").read_bytes())
        except FileNotFoundError:
            return None
        if "published" not in stored and stored["pushed"]:
            stored["published"] = stored["pushed"][-1]  # Older records do not say which pushes succeeded.
        if stored.get("pull"):
            stored["pull"] = PullHead(**stored["pull"])
        stored.setdefault("id", "")
        return cls(**{name: value for name, value in stored.items() if name not in _RETIRED})

    def save(self, repository: Repository) -> None:
        repository.path.mkdir(parents=True, exist_ok=True)
        write_atomically(repository.path / "record.json", json.dumps(asdict(self)), durable=True)

    @property
    def destination(self) -> str:
        """The repository that the copy publishes to."""
        return (self.pull and self.pull.fork) or self.source

    @property
    def upstream(self) -> Json:
        """What the copy's changes are measured from, and where they are published."""
        return {name: value for name, value in asdict(self).items() if name in _UPSTREAM}

    def return_to(self, upstream: Json) -> bool:
        """Takes back the checkout of a pull request, if there has been one since."""
        pull = PullHead(**upstream["pull"]) if upstream.get("pull") else None
        if not upstream or pull == self.pull:
            return False
        for name, value in (upstream | {"pull": pull}).items():
            setattr(self, name, value)
        return True

    def add_note(self, text: str) -> None:
        self.note = f"{self.note} {text}".strip()

    @property
    def commits(self) -> list[str]:
        return [self.base, self.tip] if self.base and self.tip else []
