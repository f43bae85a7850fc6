"""What has yet to be read for missed messages. It is stored after each step, so that a new start goes on with it."""

import json
import time
from dataclasses import astuple, dataclass, field
from typing import Literal, Self

from threadhand.store.store import Store

Kind = Literal["known", "mentions", "channels", "threads", "person", "review"]
Gap = Literal["too long", "refused", "too many", "old threads", "strangers", "restored"]


@dataclass
class Step:
    kind: Kind
    """`known` reads on in one of the bot's conversations, and `mentions` looks for requests anywhere else. `channels`,
    `threads` and `person` find such places. `review` looks for deletions and edits."""
    channel: str = ""
    """For `person`, their id."""
    thread: str = ""
    since: float = 0
    before: str = ""
    pages: int = 0
    """With `before`: where a long channel goes on, and how much of it has been read."""
    failures: int = 0

    @property
    def key(self) -> tuple[str, ...]:
        return self.kind, self.channel, self.thread, self.before


@dataclass
class Backlog:
    first_start: float
    """Nothing from before this is looked for: another installation may have answered it. A restore moves it."""
    heard_until: float
    absences: int
    """Counts starts and connections. The first connection of the first start has nothing to look for."""
    steps: list[Step] = field(default_factory=list)
    gaps: list[tuple[Gap, str]] = field(default_factory=list)
    """What could not be read, with its channel, until the admins have been told."""
    away_since: float = 0
    """The start of the earliest absence that is still being read."""
    told: dict[str, float] = field(default_factory=dict)
    """When the admins last heard of each lasting gap."""

    @classmethod
    async def load(cls, store: Store, platform: str) -> Self:
        if stored := await store.properties.get(f"catch-up-{platform}"):
            fields = json.loads(stored)
            steps, gaps = [Step(*step) for step in fields["steps"]], list(map(tuple, fields["gaps"]))
            return cls(**fields | {"steps": steps, "gaps": gaps})
        # A home from an earlier release shows when it last ran, and may have left places unread.
        newest = await store.sessions.recent([platform], limit=1)
        backlog = cls(0, newest[0].updated, 1) if newest else cls(time.time(), time.time(), 0)
        unread = json.loads(await store.properties.get(f"unread-{platform}") or "{}")
        rows = [await store.sessions.get(session) for session in unread.get("threads", ())]
        backlog.add([Step("known", row.thread.channel, row.thread.id) for row in rows if row])
        backlog.add([Step("mentions", channel, since=since) for channel, since in unread.get("channels", {}).items()])
        return backlog

    async def save(self, store: Store, platform: str) -> None:
        name, fields = f"catch-up-{platform}", vars(self) | {"steps": list(map(astuple, self.steps))}
        await store.properties.replace(name, await store.properties.get(name), json.dumps(fields))

    def add(self, steps: list[Step], *, first: bool = False) -> None:
        """A step that is there already keeps the better place, and the earlier time."""
        merged: dict[tuple[str, ...], Step] = {}
        for step in [*steps, *self.steps] if first else [*self.steps, *steps]:
            kept = merged.setdefault(step.key, step)
            kept.since = min(kept.since, step.since)
        # Requests come before reviews.
        self.steps = sorted(merged.values(), key=lambda step: step.kind == "review")

    def skip_to(self, restored_at: float) -> None:
        if self.first_start < restored_at:
            self.first_start = restored_at
            for step in self.steps:
                step.since = max(step.since, restored_at)
            self.note("restored")

    def note(self, gap: Gap, channel: str = "") -> None:
        if (gap, channel) not in self.gaps:
            self.gaps.append((gap, channel))
