"""A whole run: a calm start, the kills and faults, and a calm end in which everything must come right."""

import asyncio
import json
import random
import sys
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit

from tests.chaos.agent import MCP_TOOL, Agent, weighted
from tests.chaos.checks import is_stale
from tests.chaos.database_faults import silence
from tests.chaos.evidence import keep_failed, read_trails
from tests.chaos.mutations import copy_source
from tests.chaos.node import Node
from tests.chaos.people import PROJECTS, Diary, Newcomer, Person
from tests.chaos.platform_faults import WRITE_STALL_SECONDS, PlatformFaults
from tests.chaos.project import add_commit, make_origin
from tests.chaos.report import Kill, report_on
from tests.chaos.unattended import SECRET, SECRET_NAME, AlertOwner, ScheduleOwner, WebhookOwner
from tests.standins.discord import DiscordStandIn
from tests.standins.model import PROVIDERS, ModelStandIn
from tests.standins.slack import SlackStandIn
from tests.store.relay import relay_to
from tests.store.servers import free_port
from threadhand.chat.incoming.catch_up.backlog import Backlog
from threadhand.store.store import open_store

CHANNELS, PEOPLE_IN_A_CHANNEL = 2, 2
CLUSTER = {"gateway": "serve", "worker-1": "worker", "worker-2": "worker"}
MOMENTS = {"any": 9, "start": 2, "click": 4, "message": 2, "post": 3}
MAX_LIFE = 3
AIM_SECONDS = 10
START_SECONDS = 180
PATIENCE = 75
"""How long the threads may stand still at the end. Slack's allowance of edits can take a minute to return."""
CATCH_UP_SECONDS = 1200
"""Enough for the bot to read 100 threads at its usual pace, and then to look for edits and deletions in 300."""
AFTERMATH_SECONDS = 6
"""Time for the rest of an answer, or for a message too many, to arrive."""
SETTINGS = {"model_retries": 2, "model_stall_seconds": 2, "context_window": 5_000, "max_messages_per_minute": 10**4}
MCP_SERVER = Path(__file__).with_name("slow_server.py")
QUICK_START_SECONDS, SLOW_START_SECONDS = 0.2, 7
"""The slow one is longer than the 5 s for which a starting bot holds requests back."""
KILLS_FOR_A_SLOW_START, KILLS_FOR_A_SILENCE, KILLS_FOR_A_COMMIT = 10, 25, 4
QUIET_CHANNELS = 6


class Run:
    def __init__(self, folder, seed, *, cluster=None, mutation=None, say=lambda news: None):
        """`cluster` holds the settings that name PostgreSQL and Temporal."""
        self._folder, self._seed, self._mutation, self._say = folder, seed, mutation, say
        self._home, self._chance = folder / "home", self._dice("kills")
        self._victims = []
        self.model, self.agent, self.diary = ModelStandIn(), Agent(seed), Diary()
        self.chats = [SlackStandIn(), DiscordStandIn()]
        self.platform_faults = PlatformFaults(self.chats, self._dice("platforms"))
        self.nodes, self.kills, self.silences, self.slow_starts = [], [], [], []
        self._relays, self.owners, self.newcomers = {}, [], []
        self._settings, self._people = SETTINGS | (cluster or {}), []
        self._commands = CLUSTER if cluster else {"serve": "serve"}

    def _dice(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    async def play(self, kills, patience=PATIENCE):
        async with AsyncExitStack() as stack:
            await self._set_up(stack)
            await self._warm_up()
            self._store = await open_store(self._home, self._settings.get("database_url"))
            stack.push_async_callback(self._store.close)
            for person in (*self._people, *self.owners):
                person.store, person.port = self._store, self._settings["webhook_port"]
            ending = asyncio.Event()
            async with asyncio.TaskGroup() as group:
                people = [group.create_task(person.work(ending)) for person in (*self._people, *self.owners)]
                platform_faults = group.create_task(self.platform_faults.rage())
                self.agent.is_faulty = True
                while len(self.kills) < kills and not self.is_lost:
                    await self._kill_one(starts_slowly=len(self.kills) % KILLS_FOR_A_SLOW_START == 5)
                    if self._relays and len(self.kills) % KILLS_FOR_A_SILENCE == 3:
                        await self._silence_a_worker()
                    if len(self.kills) % KILLS_FOR_A_COMMIT == 1:
                        for name in PROJECTS:
                            await asyncio.to_thread(add_commit, self._folder / f"{name}.git", len(self.kills))
                    self._say(f"{len(self.kills)} kills, {len(self.diary.written)} messages")
                self.agent.is_faulty = False
                platform_faults.cancel()
                ending.set()
                await self._calm_down(people, patience)
                for person in people:
                    person.cancel()
            for node in self.nodes:
                await node.kill()
            trails = await read_trails(self._folder, self._store, self.chats, self.diary, self.silences)
        report = report_on(self, trails)
        keep_failed(self._folder, trails, report)
        return report

    async def _set_up(self, stack):
        self._home.mkdir()
        await stack.enter_async_context(self.model)
        self.model.respond = self.agent.respond
        users, environ = [], {SECRET_NAME: SECRET}
        for chat in self.chats:
            await stack.enter_async_context(chat)
            # A restarted bot cannot know how much of a rate it has used, so the only 429s are those that the run sets.
            chat.rate_limited = False
            users += self._hire(chat)
            environ |= chat.env
        self.chats[0].sockets.retry_seconds = (0, 5, 15)
        self._settings |= {"users": users, **self.model.settings_for(PROVIDERS[self._seed % len(PROVIDERS)])}
        triggers = {name: trigger for owner in self.owners for name, trigger in owner.triggers.items()}
        self._settings |= {"triggers": triggers, "webhook_port": free_port()}
        for name in PROJECTS:
            make_origin(self._folder / f"{name}.git")
        projects = {name: {"source": str(self._folder / f"{name}.git")} for name in PROJECTS}
        self._settings |= {"project": PROJECTS[0], "projects": projects, "rules": [{"action": "allow", "tool": "sync"}]}
        server = {"command": sys.executable, "args": ["-I", "-S", str(MCP_SERVER), str(self._folder)]}
        (self._home / "mcp.json").write_text(json.dumps({"mcpServers": {"slow": server}}))
        self._set_mcp_delay(QUICK_START_SECONDS)
        (self._home / "config.toml").write_text(tomlkit.dumps(self._settings))
        (self._home / ".env").write_text("".join(f"{name}={value}\n" for name, value in environ.items()))
        source = copy_source(self._folder / "source", self._mutation)
        url = self._settings.get("database_url")
        for name, command in self._commands.items():
            variables = {}
            if command == "worker":
                self._relays[name] = await stack.enter_async_context(relay_to(urlsplit(url).port))
                variables["THREADHAND_DATABASE_URL"] = self._relays[name].url(url)
            self.nodes.append(await stack.enter_async_context(Node(name, command, self._home, source, variables)))

    def _set_mcp_delay(self, seconds):
        (self._folder / "mcp-delay").write_text(str(seconds))

    def _hire(self, chat):
        homes = [chat.channel(f"channel-{number}") for number in range(CHANNELS)] * PEOPLE_IN_A_CHANNEL
        colleague, *ids = (chat.person(f"person-{number}") for number in range(len(homes) + 2))
        for number, (id, home) in enumerate(zip(ids, [*homes, chat.direct(ids[-1])], strict=True)):
            self._people.append(Person(chat, id, colleague, home, self.diary, self._dice(f"{chat.name} {number}")))
        ids.append(chat.person("newcomer"))
        quiet = [chat.channel(f"quiet-{number}") for number in range(QUIET_CHANNELS)]
        self.newcomers.append(Newcomer(chat, ids[-1], colleague, quiet, self.diary, self._dice(f"{chat.name} new")))
        self._people.append(self.newcomers[-1])
        for kind in (ScheduleOwner, WebhookOwner, AlertOwner):
            ids.append(chat.person(kind.kind))
            home, chance = chat.channel(kind.kind), self._dice(f"{chat.name} {kind.kind}")
            self.owners.append(kind(chat, ids[-1], colleague, home, self.diary, chance))
        return [colleague, *ids]

    async def _warm_up(self):
        await asyncio.gather(*(node.start() for node in self.nodes))
        await self._until(lambda: all(chat.connected for chat in self.chats))
        await asyncio.gather(*(person.begin() for person in self._people))
        await self._until(lambda: all(person.messages for person in self._people))

    async def _until(self, probe):
        deadline = time.monotonic() + START_SECONDS
        while not probe():
            for node in self.nodes:
                assert node.is_running and time.monotonic() < deadline, node.log.read_text()[-3000:]
            await asyncio.sleep(0.01)

    @property
    def is_lost(self):
        """Going on could not change the verdict."""
        return self.model.refusals or any(node.orphans or node.exits for node in self.nodes)

    async def _kill_one(self, *, starts_slowly):
        if not self._victims:
            # Each process has its turn, and the gateway has as many as both workers together.
            self._victims = self._chance.sample([self.nodes[0], *self.nodes], len(self.nodes) + 1)
        node = self._victims.pop()
        if starts_slowly:
            # Only a process that runs the agent calls MCP servers.
            node = self._chance.choice(self.nodes[1:] or self.nodes)
        await self._await_moment(weighted(self._chance, MOMENTS))
        if starts_slowly:
            await self._await_mcp_card()
        is_streaming = any(not request.ended.is_set() for request in self.model.requests[-50:])
        is_starting = node is self.nodes[0] and not any(chat.connected for chat in self.chats)
        during = {"a model's reply": is_streaming, "a start": is_starting}
        self.kills.append(
            Kill(node.name, node.pid, node.started_at, time.time(), {name for name, holds in during.items() if holds})
        )
        await asyncio.gather(node.kill(), asyncio.sleep(WRITE_STALL_SECONDS))
        self._set_mcp_delay(SLOW_START_SECONDS if starts_slowly else QUICK_START_SECONDS)
        await node.start()
        if starts_slowly:
            # No kill until the server is up and the calls that waited for it have run.
            await asyncio.sleep(SLOW_START_SECONDS + MAX_LIFE + 1)
            self.slow_starts.append((node.started_at, time.time()))

    async def _silence_a_worker(self):
        """No process is killed meanwhile, since the other worker must be there to take over."""
        node = self._chance.choice(self.nodes[1:])
        self.silences.append(await silence(node, self._relays[node.name], self._store))

    async def _await_moment(self, moment):
        """A click or a post is over in milliseconds, so some kills are aimed at one."""
        life, delay = self._chance.uniform(0, MAX_LIFE), self._chance.uniform(0, 0.03)
        if moment == "start":
            await asyncio.sleep(life / 5)
            return
        await self._until(lambda: any(chat.connected for chat in self.chats))
        await asyncio.sleep(life)
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                if moment == "post":
                    posted = len(self._shown())
                    await self._until(lambda: len(self._shown()) > posted)
                elif event := {"click": self.diary.clicking, "message": self.diary.writing}.get(moment):
                    event.clear()
                    await event.wait()
                    await asyncio.sleep(delay)

    async def _await_mcp_card(self):
        """The call that matters is one that was asked for before the kill, and is approved after it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(AIM_SECONDS):
                await self._until(
                    lambda: any(MCP_TOOL in each.text and "Approve" in each.buttons for each in self._shown())
                )

    def _shown(self):
        return [shown for chat in self.chats for shown in chat.shown()]

    async def _calm_down(self, people, patience):
        """Until all is answered and tidy, or nothing but a spinner's clock has moved for `patience` seconds.

        A bot that is still reading threads for missed messages is moving, for up to CATCH_UP_SECONDS.
        """
        seen, moved_at, deadline = None, time.monotonic(), time.monotonic() + 5 * patience
        unread_before, read_at, read_until = None, moved_at, moved_at + CATCH_UP_SECONDS
        while time.monotonic() < max(min(moved_at + patience, deadline), read_at + patience) and not self.is_lost:
            if (unread := [(await Backlog.load(self._store, chat.name)).steps for chat in self.chats]) != unread_before:
                unread_before, read_at = unread, min(time.monotonic(), read_until)
            if (texts := [shown.text for shown in self._shown() if not shown.text.startswith("⏳")]) != seen:
                seen, moved_at = texts, time.monotonic()
            is_tidy = all(person.done() for person in people) and not any(map(is_stale, self._shown()))
            if is_tidy and not any(unread) and time.monotonic() > moved_at + AFTERMATH_SECONDS:
                return
            await asyncio.sleep(0.2)
