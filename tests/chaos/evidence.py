"""What a run leaves to be judged: for each thread, what people did, what they saw, the log and the workspace."""

import json
from dataclasses import dataclass
from functools import cached_property

from bot.agent.log import Thread
from bot.agent.state import State
from bot.store.store import open_store
from tests.chaos.agent import EFFECTS, JOB


def job_of(call):
    return JOB.search(json.dumps(call.original))[0]


@dataclass
class Trail:
    session: str
    written: list
    clicks: list
    shown: list
    entries: list
    effects: list[str]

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


async def read_trails(home, database_url, chats, diary):
    chats, trails = {chat.name: chat for chat in chats}, []
    store = await open_store(home, database_url)
    try:
        for platform, place in dict.fromkeys((each.platform, each.place) for each in diary.written):
            session = Thread(platform, place.channel, place.thread).session
            written, clicks = ([act for act in acts if act.place == place] for acts in (diary.written, diary.clicks))
            effects = home / "workspaces" / session / "work" / EFFECTS
            lines = effects.read_text().split() if effects.exists() else []
            shown, entries = chats[platform].shown(place), await store.log.read(session)
            trails.append(Trail(session, written, clicks, shown, entries, lines))
    finally:
        await store.close()
    return trails
