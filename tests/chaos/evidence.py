"""What a run leaves to be judged: for each thread, what people did, what they saw, the log and the workspace."""

import json
from dataclasses import dataclass
from functools import cached_property

from tests.chaos.agent import EFFECTS, JOB
from tests.chaos.people import PROJECTS
from tests.chaos.project import published
from threadhand.session.events import Replied
from threadhand.session.log import Thread
from threadhand.session.state import State


def job_of(call):
    """An upload has no job, and is known by its call."""
    found = JOB.search(json.dumps(call.original))
    return found[0] if found else f"call {call.id}"


@dataclass
class Trail:
    session: str
    written: list
    clicks: list
    shown: list
    entries: list
    commands: list[str]
    """The lines that commands wrote: a job's name, with EDITED after it if a person's version ran."""
    files: set[str]
    """The names at the top of each project's copy."""
    mcp_calls: list[str]
    commits: list
    silences: list
    edits: list
    deleted: list

    @cached_property
    def effects(self):
        """A job's name for each time that it took effect, as a command, an MCP call or a commit."""
        titles = [commit.title for commit in self.commits]
        return [*(JOB.match(line)[0] for line in self.commands), *self.mcp_calls, *titles]

    def calls(self, tool):
        return [call for call in self.state.calls.values() if call.name == tool]

    @cached_property
    def state(self):
        return self.state_at(float("inf"))

    def state_at(self, time):
        state = State()
        for entry in self.entries:
            if entry.at > time:
                break
            state.apply(entry)
        return state

    def events(self, kind):
        return [entry.event for entry in self.entries if isinstance(entry.event, kind)]


def _words(file):
    return file.read_text().split() if file.exists() else []


async def read_trails(folder, store, chats, diary, silences):
    chats, trails = {chat.name: chat for chat in chats}, []
    mcp_calls = _words(folder / "mcp-effects")
    for platform, place in dict.fromkeys((each.platform, each.place) for each in diary.written):
        session = (await store.sessions.at(Thread(platform, place.channel, place.thread))).session
        copies, entries = list((folder / "home/workspaces" / session).glob("work*")), await store.log.read(session)
        replies = [entry.event for entry in entries if isinstance(entry.event, Replied)]
        jobs = {job for reply in replies for call in reply.calls for job in JOB.findall(call.arguments)}
        trail = Trail(
            session,
            written=[each for each in diary.written if each.place == place],
            clicks=[each for each in diary.clicks if each.place == place],
            shown=chats[platform].shown(place),
            entries=entries,
            commands=[line for copy in copies for line in _words(copy / EFFECTS)],
            files={path.name for copy in copies for path in copy.glob("*")},
            mcp_calls=[job for job in mcp_calls if job in jobs],
            commits=[commit for name in PROJECTS for commit in published(folder / f"{name}.git", session)],
            silences=silences,
            edits=[each for each in diary.edits if each.place == place],
            deleted=[each for each in diary.deleted if each.place == place],
        )
        trails.append(trail)
    return trails


def keep_failed(folder, trails, report):
    """Writes down each thread with a breach, since the stand-ins and a cluster's database end with the run."""
    breaches = "\n".join(breach for found in report.failed.values() for breach in found)
    for trail in trails:
        if trail.session in breaches:
            records = [*trail.written, *trail.clicks, *trail.shown, *trail.entries]
            (folder / f"thread-{trail.session}.txt").write_text("".join(f"{record!r}\n" for record in records))
