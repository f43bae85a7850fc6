"""What an adapter reports to."""

import asyncio
import time
from collections.abc import Awaitable, Mapping, Sequence

from bot.agent.events import Announced, Event, Said
from bot.agent.log import Thread
from bot.chat import buttons
from bot.chat.access import how_to_get_access
from bot.chat.catchup import catch_up
from bot.chat.commands.choices import project_names
from bot.chat.commands.table import COMMANDS, parse_slash, run_command, thread_picker
from bot.chat.display import Bold, Message, Response, line, say
from bot.chat.inbox import WELCOME, Inbox, check_length, request_events
from bot.chat.intake import background, unheard
from bot.chat.office import Office, Visit
from bot.chat.platform import Heard, Member, Platform
from bot.chat.views.text import brief, cut, escaped
from bot.errors import Problem
from tools.secrets import mask

QUOTED_CHARACTERS = 800


class Desk:
    def __init__(self, office: Office, platform: Platform) -> None:
        self._office, self._platform = office, platform
        self._inbox = Inbox(office, platform)
        self._catching_up: asyncio.Task[None] | None = None

    async def connected(self) -> None:
        self.close()
        self._inbox.suspect_gaps()
        self._catching_up = asyncio.create_task(catch_up(self._inbox, self._platform, self._office.store.sessions))

    def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()

    async def hear(self, message: Heard) -> None:
        await self._inbox.hear(message)

    async def press(self, member: Member, where: Thread, action: str, picked: Sequence[str] = ()) -> Response:
        return await _explained(self._act(member, action, picked, None))

    async def submit(self, member: Member, where: Thread, action: str, values: Mapping[str, str]) -> Response:
        return await _explained(self._act(member, action, (), values))

    async def slash(self, member: Member, where: Thread, text: str, *, direct: bool, task: bool) -> Response:
        return await _explained(self._slash(member, where, text.strip(), direct, task))

    async def suggest(self, member: Member, where: Thread, command: str, typed: str) -> list[str]:
        visit = await self._office.visit(self._platform, member, where)
        if not visit.roles.user or command not in COMMANDS:
            return []
        return [value for value in COMMANDS[command].values(visit) if typed.lower() in value.lower()]

    async def _act(
        self, member: Member, action: str, picked: Sequence[str], form: Mapping[str, str] | None
    ) -> Response:
        verb, _, rest = action.partition(":")
        session, _, argument = rest.partition(":")
        # A picker outside any thread names the session in what is picked.
        row = await self._office.store.sessions.get(session or next(iter(picked), ""))
        if not row or row.thread.platform != self._platform.name:
            return say("I no longer know the conversation that this belongs to.")
        visit = await self._office.visit(self._platform, member, row.thread)
        if not visit.roles.user and not (visit.roles.approver and verb in buttons.FOR_APPROVERS):
            return how_to_get_access(member, visit.settings, visit.team.state)
        if not session and not await self._platform.link(row.thread, member):
            return say("You cannot see that thread.")
        await visit.enter()
        return await buttons.press(visit, verb, argument, picked, form)

    async def _slash(self, member: Member, where: Thread, text: str, direct: bool, task: bool) -> Response:
        visit = await self._office.visit(self._platform, member, where)
        if text.lower() != "stop":
            self._inbox.check_pace(member.person.id, time.time())
        if await self._inbox.admit_first_admin(visit, text):
            return say(WELCOME.replace("`", ""))
        if not visit.roles.user:
            return how_to_get_access(member, visit.settings, visit.team.state)
        check_length(text, visit.settings.max_message_characters)
        if not (command := None if task and text else parse_slash(text, project_names(visit))):
            await self._start(visit, mask(text, visit.services.toolbox.secrets), direct)
            return None
        if command.needs_thread and not (where.id or direct or await self._office.store.sessions.get(where.session)):
            return await thread_picker(visit, command)
        return await run_command(visit, command, "/threadhand ")

    async def _start(self, visit: Visit, task: str, direct: bool) -> None:
        where, name = visit.thread, brief(visit.person.name, 40)
        is_new = not where.id and not direct
        quote = cut(task, QUOTED_CHARACTERS)
        if is_new:
            root = Message((line(Bold(name), " asked: ", quote),))
            visit.thread = await self._platform.open_thread(where.channel, root)
        await visit.enter()
        events: list[Event] = []
        if not visit.state.requests and not direct:
            events += await background(visit, self._platform, visit.thread.id if is_new else "", new_thread=is_new)
        if not is_new:
            events.append(Announced(f"**{escaped(name)}** asked: {escaped(quote)}"))
        # The time is the platform's to give, but without one nothing written here later could be caught up on.
        opens_thread = direct or (is_new and bool(visit.thread.id))
        said = Said(visit.person, task, sent=0 if visit.state.heard_until else time.time(), opens_thread=opens_thread)
        await visit.record(lambda: [*unheard(visit.state, events), *request_events(visit.state, said)])


async def _explained(work: Awaitable[Response]) -> Response:
    try:
        return await work
    except Problem as problem:
        return say(cut(str(problem), 900))
