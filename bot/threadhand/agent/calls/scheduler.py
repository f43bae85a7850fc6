"""Which calls of a reply may go on now, and which must wait their turn."""

import asyncio
import math
from dataclasses import replace
from functools import partial

from threadhand.agent.calls.authorize import AuthorizedCall, authorize, result_of
from threadhand.agent.calls.execution import execute
from threadhand.agent.calls.workspace_waits import WorkspaceWaits
from threadhand.agent.session import Session
from threadhand.agent.steps import ToolStep
from threadhand.session.events import Asked, Finished
from threadhand.session.request import Call, Request
from threadhand_tools.shell.locking import locks_used
from threadhand_tools.tool import Risk, Tool

MAX_CALLS = 100
MAX_RUNNING = 16
COMMAND_TOOLS = ("run_shell", "process")
TOO_MANY = f"Not run: a reply may make {MAX_CALLS} calls. Make the rest in your next reply."
UNKNOWN = (
    "Threadhand was interrupted while this ran, so the outcome is unknown. "
    "Check what took effect before you think of repeating it."
)
OVERTAKEN = "Not run: a new message closed its card. Read the message, and call again only if it still applies."
POSTPONED = "Not run: postponed, because a new message arrived first. Read it, and call again if this still applies."
TOO_EARLY = "Not run: postponed, because it must follow the process {process}. Wait for that, and call again."


def _raised_together(to_ask: list[tuple[Call, int, Asked]]) -> list[Asked]:
    """One append for all, so that they can share a message. The number is how many cards the call had when planned."""
    current = [asked for call, cards, asked in to_ask if not call.result and len(call.cards) == cards]
    return [replace(asked, joins_previous=index > 0) for index, asked in enumerate(current)]


class CallScheduler:
    """Takes a reply's calls as far as they can go without a person."""

    def __init__(self, session: Session, request: Request, tools: dict[str, Tool]) -> None:
        self._session = session
        self._request = request
        self._tools = tools
        self._waits = WorkspaceWaits(session)
        self._running: dict[Call, asyncio.Task[None]] = {}
        self._looked_ahead: dict[Call, int] = {}
        self._paths: dict[Call, tuple[str, ...]] = {}
        self._locks: dict[str, frozenset[str]] = {}

    async def settle(self) -> None:
        state = self._session.state
        try:
            while self._request.open_calls:
                seen = state.seq
                to_ask: list[tuple[Call, int, Asked]] = []
                for call in self._request.open_calls:
                    if call not in self._running and not call.result and len(self._running) < MAX_RUNNING:
                        cards = len(call.cards)
                        if asked := await self._consider(call):
                            to_ask.append((call, cards, asked))
                if to_ask:
                    await self._session.journal.record(partial(_raised_together, to_ask))
                if self._running:
                    await self._wait(seen)
                elif state.seq == seen:
                    return
        finally:
            for call, task in self._running.items():
                if not call.result:
                    task.cancel()
            await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _wait(self, seen: int) -> None:
        journal = self._session.journal
        moved = asyncio.create_task(journal.until(lambda: journal.state.seq != seen))
        try:
            await asyncio.wait([moved, *self._running.values()], return_when=asyncio.FIRST_COMPLETED)
        finally:
            moved.cancel()
        for call in [call for call, task in self._running.items() if task.done()]:
            self._running.pop(call).result()

    async def _consider(self, call: Call) -> Asked | None:
        """Starts or finishes the call, or returns the card that it needs."""
        cards = len(call.cards)
        verdict = self._result_without_running(call) or await self._verdict_on(call)
        if isinstance(verdict, AuthorizedCall):
            self._running[call] = asyncio.create_task(self._execute(call, verdict))
        elif isinstance(verdict, Asked):
            self._paths[call] = verdict.preview.paths
            return verdict
        elif verdict:
            event = verdict
            with self._session.observed(ToolStep(call, self._tools.get(call.name))):
                await self._session.journal.record(lambda: [] if call.result or len(call.cards) != cards else [event])
        return None

    async def _execute(self, call: Call, authorized: AuthorizedCall) -> None:
        with self._session.observed(ToolStep(call, self._tools.get(call.name))):
            await execute(self._session, call, authorized)

    async def _verdict_on(self, call: Call) -> Finished | Asked | AuthorizedCall | None:
        if self._request.undecided or (call.card and not call.decision):
            return None
        tool = self._tools.get(call.name)
        if not tool or not tool.local or tool.risk is Risk.READS:
            return await self._prepare(call, tool)
        # A message never cuts short the wait for the files, which is all that a read waits for: the copy would have
        # to begin again. It does end the wait for the setup command, which goes on, and a plan's first step.
        await self._waits.before_planning(replace(tool, risk=Risk.READS))
        preparing = asyncio.create_task(self._prepare(call, tool))
        await self._session.journal.run_until(preparing, lambda: call.is_overtaken, seconds=math.inf)
        # The message has moved the log on, so `settle` looks at the call again.
        return None if preparing.cancelled() else preparing.result()

    async def _prepare(self, call: Call, tool: Tool | None) -> Finished | Asked | AuthorizedCall | None:
        await self._waits.before_planning(tool)
        return await (self._look_ahead(call) if self._earlier(call) else self._examine(call, its_turn=True))

    def _result_without_running(self, call: Call) -> Finished | None:
        decision = call.decision
        if call.position >= MAX_CALLS:
            return result_of(self._session, call, "invalid", TOO_MANY)
        if call.started:
            return result_of(self._session, call, "unknown", UNKNOWN)
        if decision and decision.verdict == "reject":
            reason = f" Reason: {decision.text}" if decision.text else ""
            return result_of(self._session, call, "rejected", f"Not run: {decision.by.name} rejected it.{reason}")
        if decision and decision.verdict == "reply":
            how = "answered" if call.card and call.card.asked.kind == "question" else "did not run it, and replied"
            return result_of(self._session, call, "replied", f"{decision.by.name} {how}: {decision.text}")
        if self._request.undecided:
            return None
        if call.is_overtaken and call.card:
            return result_of(self._session, call, "cancelled", OVERTAKEN)
        if call.is_overtaken and not self._may_pass_a_message(call):
            return result_of(self._session, call, "postponed", POSTPONED)
        if (decision or not call.card) and (process := self._detached_before(call)):
            return result_of(self._session, call, "postponed", TOO_EARLY.format(process=process))
        return None

    def _detached_before(self, call: Call) -> str:
        """The process of an earlier command that this call must follow, if a mere question detached it."""
        shell, tool = self._session.environment.shell, self._tools.get(call.name)
        for earlier in self._request.rounds[-1].calls[: call.position] if tool and tool.local else ():
            if earlier.result and earlier.result.detached and earlier.name in self._tools:
                job = shell.process(earlier.result.process)
                if (job is None or job.running) and not self._may_overlap(earlier, call):
                    return earlier.result.process
        return ""

    def _may_pass_a_message(self, call: Call) -> bool:
        """A read may, unless it would read what an earlier call has yet to make."""
        if not (tool := self._tools.get(call.name)):
            return True
        earlier = [each.result for each in self._request.rounds[-1].calls[: call.position] if each.result]
        is_too_early = tool.local and any(result.running or result.outcome == "postponed" for result in earlier)
        return tool.risk is Risk.READS and not is_too_early

    async def _examine(self, call: Call, *, its_turn: bool) -> Finished | Asked | AuthorizedCall:
        return await authorize(self._session, call, self._tools, may_prepare=its_turn)

    async def _look_ahead(self, call: Call) -> Asked | None:
        """Raises the card of a call that must wait its turn, so that people can decide a reply's calls in one go."""
        if self._looked_ahead.get(call) == len(call.cards) or (call.decision and call.decision.verdict == "approve"):
            return None
        self._looked_ahead[call] = len(call.cards)
        verdict = await self._examine(call, its_turn=False)
        if isinstance(verdict, Finished):
            return None  # Do not fail the call yet: an earlier call may create the file that it needs.
        self._paths[call] = verdict.preview.paths
        changes = [earlier for earlier in self._earlier(call) if self._tools[earlier.name].risk is Risk.CHANGES_FILES]
        if any(path in verdict.preview.paths for earlier in changes for path in self._paths_of(earlier)):
            return None
        # A tool that always asks, such as publish, previews the whole workspace, which earlier calls may change.
        if isinstance(verdict, AuthorizedCall) or self._tools[call.name].always_asks:
            return None
        return verdict

    def _paths_of(self, call: Call) -> tuple[str, ...]:
        if call.card:
            return call.card.asked.preview.paths
        return self._paths.get(call) or (str((call.arguments or {}).get("path")),)

    def _earlier(self, call: Call) -> list[Call]:
        """The reply's earlier calls on the workspace that must finish before this one starts."""
        tool = self._tools.get(call.name)
        waiting = self._request.open_calls
        if not tool or not tool.local or call not in waiting:
            return []
        return [
            earlier
            for earlier in waiting[: waiting.index(call)]
            if (other := self._tools.get(earlier.name)) and other.local
            # A call that has not started may be waiting for a decision, and nothing passes that.
            if earlier not in self._running or not self._may_overlap(earlier, call)
        ]

    def _may_overlap(self, first: Call, second: Call) -> bool:
        """Reads run together, and so do commands. A read or an edit waits for what a command makes."""
        tools = [self._tools[first.name], self._tools[second.name]]
        if all(tool.risk is Risk.READS for tool in tools):
            return True
        if not all(tool.name in COMMAND_TOOLS or tool.source != "built-in" for tool in tools):
            return False
        return self._locks_of(first).isdisjoint(self._locks_of(second))

    def _locks_of(self, call: Call) -> frozenset[str]:
        line = (call.arguments or {}).get("command")
        if call.name != "run_shell" or not isinstance(line, str):
            return frozenset()
        if line not in self._locks:
            self._locks[line] = locks_used(line)
        return self._locks[line]
