"""The `schedule` tool."""

import asyncio
import secrets
import time
from dataclasses import replace
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from threadhand.agent.calls.accounts import require_account_owner
from threadhand.agent.environment.environment import project_of, projects_in
from threadhand.agent.session import Session
from threadhand.chat.platform import Platform, PlatformError, TryLater
from threadhand.features.schedules import timing, wording
from threadhand.features.schedules.store import Schedule, Schedules
from threadhand.host import Host
from threadhand.policy.holdings import holdings_of, inherited_writers, writers_on
from threadhand.policy.projects import mcp_readers, project_label, settings_for, why_withheld
from threadhand.session.events import Person, ReadersSet
from threadhand.session.log import Thread
from threadhand.session.request import Call
from threadhand.session.state import State
from threadhand.views.text import brief, count
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.clock import zone_named
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Json, Output, Plan, Preview, Risk, Tool, ToolError

ABOUT = "Run a prompt later (at) or repeatedly (cron). A repeated run sees only its prompt."
MAX_PROMPT = 4_000
MAX_FOR_A_PERSON = 50
OWNERS_ARGUMENTS = ("action", "id", "prompt", "channel", "remind", "accounts")
"""These say what is done in the owner's name. An approver who edits one on the card acts in their own."""


class ScheduleArguments(Arguments):
    action: Literal["create", "list", "cancel"]
    prompt: str = ""
    cron: str = Field("", description="5 fields")
    at: str = Field("", description="ISO 8601, local unless it has an offset")
    timezone: str = Field("", description="Default: the asker's")
    channel: str = Field("", description="Default: here")
    budget: float = Field(0, description="USD a run")
    remind: bool = Field(False, description="Only post prompt as a reminder")
    id: str = ""


class ArgumentsWithAccounts(ScheduleArguments):
    accounts: list[str] = Field([], description="Services where a run needs the asker's own account")


def schedule_tool(host: Host, session: Session) -> Tool:
    async def plan(arguments: ScheduleArguments, context: CallContext) -> Plan:
        planner = _Planner(host, session, session.state.calls[context.call_id])
        try:
            if arguments.action == "create":
                return await planner.create(arguments)
            return await (planner.cancel(arguments.id) if arguments.action == "cancel" else planner.listing())
        except (PlatformError, TryLater) as problem:
            raise ToolError(f"Nothing was done. {problem}") from None

    # Where there is nothing to connect, the model need not read about accounts.
    arguments = ArgumentsWithAccounts if host.accounts.providers() else ScheduleArguments
    return define("schedule", ABOUT, arguments, Risk.ACTS, plan, local=False)


class _Planner:
    def __init__(self, host: Host, session: Session, call: Call) -> None:
        self._host, self._session, self._call = host, session, call
        self._store = Schedules(host.store.database)

    @property
    def _last_writer(self) -> Person:
        return next(reversed(self._call.request.messages.values())).author

    @property
    def _person(self) -> Person:
        """Whose call it is. Nobody gets another's rights by steering their request, or by editing their card."""
        task = _task(self._call.arguments)
        if task != _task(self._call.original):
            for card in reversed(self._call.cards):
                edit = card.decision
                if edit and edit.verdict == "edit" and _task(card.asked.arguments) != _task(edit.arguments) == task:
                    return edit.by
        return self._last_writer

    @property
    def _platform(self) -> Platform:
        name = self._session.thread.platform
        if not (platform := self._host.platforms.get(name)):
            raise ToolError(f"This process cannot reach {name}. The operator must give it that platform's token.")
        return platform

    def _require_one_person(self) -> None:
        """Words since the last message, in a question or on a card, may have asked for this call, or may not."""
        request = self._call.request
        last = max(request.messages)
        since = [said.author for seq, said in request.heeded_asides.items() if seq > last]
        since += inherited_writers(self._session.state) if last == request.seq else ()
        for round in request.rounds:
            if round.seq > last and self._call not in round.calls:
                since += (person for call in round.calls for person in writers_on(call))
        if other := next((person for person in since if person.id != self._last_writer.id), None):
            raise ToolError(f"{other.name} has written too, so it is unclear whose this is. Ask afresh.")

    async def create(self, arguments: ScheduleArguments) -> Plan:
        self._require_one_person()
        schedule = await self._draft(arguments)
        await self._check_room(schedule.owner)
        kind = "reminder" if schedule.remind else "run"
        timing_words = wording.when(schedule) if schedule.cron else timing.in_words(schedule.due, schedule.timezone)
        # A changed fingerprint brings an edited call back on a card, so that its new times or owner are seen.
        fingerprint = f"{schedule.cron} {schedule.due} {schedule.timezone} {schedule.channel} {schedule.owner.id}"
        preview = Preview(f"{kind}: {timing_words}", await self._describe(schedule), fingerprint=fingerprint)

        async def run() -> Output:
            # Times that passed while the card waited are not made up for. A one-off runs late instead.
            due = timing.next_time(schedule.cron, schedule.timezone, time.time()) or schedule.due
            added = await self._add(replace(schedule, due=due, wake=due))
            return Output(f"Scheduled as {added.id}: {wording.one_line(added)}. The schedules command manages it.")

        is_own = self._is_own_reminder(schedule)
        return Plan(preview, run, always_asks=not is_own, personal=is_own, needs_owner=bool(schedule.accounts))

    async def cancel(self, id: str) -> Plan:
        self._require_one_person()
        id = id.strip().lower()
        schedule = next((each for each in await self._visible() if each.id == id), None)
        if not schedule:
            raise ToolError(f"There is no schedule {brief(id, 20)!r} here. The action list gives the ids.")
        if schedule.owner.id != self._person.id:
            raise ToolError(f"Only {schedule.owner.name} can cancel it, or an admin with the schedules command.")

        async def run() -> Output:
            await self._store.delete(id)
            return Output(f"Cancelled {id}.")

        preview = Preview(f"cancel {id}", f"Cancel {id}: {wording.when(schedule)}\n\n{schedule.prompt}")
        return Plan(preview, run, always_asks=bool(self._call.request.via), personal=self._is_own_reminder(schedule))

    async def listing(self) -> Plan:
        async def run() -> Output:
            visible = await self._visible()
            lines = [f"{each.id} · {wording.one_line(each)} · {brief(each.prompt, 200)}" for each in visible]
            if others := [each for each in await self._store.of_owner(self._person.id) if each not in visible]:
                lines.append(f"{count(len(others), 'more schedule')} elsewhere: the schedules command shows them.")
            return Output("\n".join(lines) or "There are no schedules here.")

        return Plan(Preview("list"), run, Risk.READS)

    def _is_own_reminder(self, schedule: Schedule) -> bool:
        """It notifies only whoever asked for it: once in this thread, or in their direct conversation."""
        session, request = self._session, self._call.request
        is_direct = session.holdings.readers.person == schedule.owner.id and schedule.channel == session.thread.channel
        is_asked_for = not request.via and not request.has_outside_text
        return schedule.remind and (schedule.continues or is_direct) and is_asked_for

    async def _check_room(self, owner: Person) -> None:
        if len(await self._store.of_owner(owner.id)) >= MAX_FOR_A_PERSON:
            raise ToolError(f"{owner.name} has {MAX_FOR_A_PERSON} schedules, the most. Cancel one first.")

    async def _add(self, draft: Schedule) -> Schedule:
        """Gives it a free id. The limit is checked again, since the calls of one reply are planned together."""
        while not await self._store.add_within(MAX_FOR_A_PERSON, added := replace(draft, id=secrets.token_hex(3))):
            await self._check_room(draft.owner)
        return added

    async def _visible(self) -> list[Schedule]:
        """Everybody in the thread may read the result, so a prompt from another conversation stays out of it."""
        session = self._session
        found = [*await self._store.in_channel(session.thread.channel), *await self._store.of_owner(self._person.id)]
        here = (each for each in found if each.origin == session.id or is_public_in(each, session.thread.channel))
        return list({each.id: each for each in here}.values())

    async def _draft(self, arguments: ScheduleArguments) -> Schedule:
        session, prompt = self._session, mask(arguments.prompt.strip(), self._session.secrets)
        if not 0 < len(prompt) <= MAX_PROMPT:
            raise ToolError(f"Give a prompt of 1 to {MAX_PROMPT:,} characters.")
        if bool(arguments.cron.strip()) == bool(arguments.at.strip()):
            raise ToolError("Give either cron, to repeat, or at, for one time.")
        zone, asked_at = await self._zone(arguments.timezone), await self._time_of_reply()
        cron = arguments.cron.strip() and timing.checked_cron(arguments.cron, asked_at)
        is_here = arguments.channel.strip().lower() in ("", "here")
        channel = session.thread.channel if is_here else await self._channel(arguments.channel.strip())
        continues = is_here and not cron
        return Schedule(
            id="",
            owner=self._person,
            platform=session.thread.platform,
            channel=channel,
            origin=session.id,
            prompt=prompt,
            timezone=zone,
            due=timing.next_time(cron, zone, asked_at) or timing.checked_time(arguments.at, zone, asked_at),
            cron=cron,
            continues=continues,
            remind=arguments.remind,
            budget=0 if arguments.remind else self._budget(arguments.budget),
            project="" if arguments.remind or continues else await self._project(channel),
            accounts=self._accounts(arguments),
        )

    def _accounts(self, arguments: ScheduleArguments) -> tuple[str, ...]:
        """A request can pass on only the accounts that it may use itself."""
        if not isinstance(arguments, ArgumentsWithAccounts) or arguments.remind:
            return ()
        readers = mcp_readers(self._session.thread, self._session.holdings)
        known = [name for name, provider in self._host.accounts.providers().items() if provider.is_open_to(readers)]
        for name in arguments.accounts:
            if name not in known:
                raise ToolError(
                    f"There is no service {brief(name, 40)!r} here. There is: {', '.join(known) or 'none'}."
                )
            require_account_owner(self._session, name)
        return tuple(sorted(set(arguments.accounts)))

    async def _time_of_reply(self) -> float:
        """The card's times count from here. Counted from now, the preview would change while the card waits."""
        seq = next(round.seq for round in reversed(self._call.request.rounds) if self._call in round.calls)
        return (await self._host.store.log.read(self._session.id, after=seq - 1))[0].at

    async def _zone(self, given: str) -> str:
        name = given.strip() or await self._platform.time_zone(self._last_writer) or self._session.settings.timezone
        zone = await asyncio.to_thread(zone_named, name[:100])
        if not isinstance(zone, ZoneInfo) and str(zone) != "UTC":
            raise ToolError("An offset does not follow summer time. Use an IANA name, such as Europe/Paris.")
        return str(zone)

    async def _channel(self, given: str) -> str:
        near = replace(self._session.thread, id="")
        found = await self._platform.locate(given[:200], await self._platform.member(self._person, near), near)
        if not found or found.thread.id:
            raise ToolError(f"{brief(given, 80)} is no channel that both {self._person.name} and the bot are in.")
        return found.thread.channel

    def _budget(self, dollars: float) -> float:
        if not 0 <= dollars < 1e6:
            raise ToolError("A budget is a number of US dollars above 0.")
        if dollars and self._call.reply.usage.cost is None:
            raise ToolError("The model's price is unknown, so a budget cannot be kept. The operator can set price.")
        return dollars

    async def _project(self, channel: str) -> str:
        """This thread's project, as it is to be chosen in that channel. A thread with none leaves it to the channel."""
        here, choice = self._session.settings, self._session.state.choice("project")
        project = project_of(here, choice)
        if channel == self._session.thread.channel or not project or not project.source.strip():
            return choice
        place = Thread(self._session.thread.platform, channel)
        readers = ReadersSet(await self._platform.readers(place))
        if readers.readers == "unknown":
            raise ToolError("I cannot tell just now who reads that channel. Try again in a minute.")
        holdings = replace(holdings_of(State()), readers=readers)
        there, label = settings_for(self._host.settings, place, holdings), project_label(here, choice)
        named = here.named_project(choice)
        if named and label.partition(" ")[0] in projects_in(there, channel):
            return label
        if not named and there.project == here.project:
            return choice
        cure = "" if named else "The operator can give it a name under projects."
        raise ToolError(
            f"This thread's project, {label}, may not be used in that channel. "
            f"{why_withheld(place, holdings) or cure}".strip()
        )

    async def _describe(self, schedule: Schedule) -> str:
        name = "" if schedule.continues else await self._platform.channel_name(schedule.channel)
        is_here = schedule.channel == self._session.thread.channel
        settings = self._session.settings if is_here else self._host.settings.for_channel(schedule.channel)
        return wording.description(schedule, name, settings)


def _task(arguments: Json | None) -> list[str]:
    """What is done in the owner's name. An edit may fill in a default, or trim a text."""
    return [str((arguments or {}).get(name) or "").strip() for name in OWNERS_ARGUMENTS]


def is_public_in(schedule: Schedule, channel: str) -> bool:
    """Whether the channel's people may see it. One that continues a thread may belong to a private thread."""
    return schedule.channel == channel and not schedule.continues
