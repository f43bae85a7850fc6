"""The fold: all that is known about a session follows from its entries."""

from dataclasses import dataclass, field, fields
from typing import assert_never

from threadhand.session import events as ev
from threadhand.session.history import History
from threadhand.session.messages import NO_USAGE, ToolResult, Usage
from threadhand.session.processes import Processes
from threadhand.session.request import Call, Card, Pause, Request, Round
from threadhand_tools.folders import FIRST_COPY

_STARTS_NEW_WORK = (ev.Replied, ev.Finished, ev.Decided, ev.Resumed)


@dataclass(frozen=True)
class Undo:
    seq: int
    """That of the command."""
    snapshots: dict[Request, str]
    """The requests that were undone, oldest first, each with the snapshot that it had."""


@dataclass(eq=False)
class State:
    seq: int = 0
    history: History = field(default_factory=History)
    context: ev.ContextSet | None = None
    prompt_parts: dict[str, str] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    cards: dict[int, Card] = field(default_factory=dict)
    processes: Processes = field(default_factory=Processes)
    grants: dict[int, ev.Granted] = field(default_factory=dict)
    host_grants: dict[int, ev.HostsGranted] = field(default_factory=dict)
    choices: dict[str, ev.SettingChanged] = field(default_factory=dict)
    opened: dict[int, ev.ProjectOpened] = field(default_factory=dict)
    left_projects: list[str] = field(default_factory=list)
    """The choices that an older version's switch left. Their files were moved to the scratch folder."""
    undos: list[Undo] = field(default_factory=list)
    """Those that `redo` can reverse, oldest first."""
    queued_commands: dict[int, ev.CommandQueued] = field(default_factory=dict)
    announcements: dict[int, ev.ThreadNotice] = field(default_factory=dict)
    notice_keys: dict[str, int] = field(default_factory=dict)
    """Where in `announcements` each keyed notice stands."""
    revised: list[int] = field(default_factory=list)
    """The seqs of earlier requests and notices whose messages a later entry changed, in the order of the changes.
    The updater looks again only at these, at `latest` and at `undoable`."""
    last_stop: int = 0
    """The newest Stop that came while no request was active. It ends the posting of an answer in many pieces."""
    loaded_tools: dict[str, None] = field(default_factory=dict)
    """The tools that `find_tools` has loaded, oldest first."""
    instructions_read: set[str] = field(default_factory=set)
    """The folders' instruction files that are in the model's view."""
    windows: dict[str, int] = field(default_factory=dict)
    """Context windows that overflows have shown, by model."""
    extended_budgets: dict[str, float] = field(default_factory=dict)
    """Budgets that approvers have extended."""
    last_note: int = 0
    message_keys: set[str] = field(default_factory=set)
    """The keys of the stored messages."""
    message_kinds: dict[str, str] = field(default_factory=dict)
    """By the platform's id, each message's `Said.kind`. An edit can make it a request."""
    last_message_at: float = 0
    """When the newest stored message was sent."""
    erased_at: float = 0
    last_redaction: int = 0
    speakers: set[str] = field(default_factory=set)
    readers: ev.ReadersSet = field(default_factory=ev.ReadersSet)
    shared_with: set[ev.Readers] = field(default_factory=set)
    """The readers to whom people have agreed to show results from their own accounts."""
    began_with_bot: bool = False
    """The thread's root addressed the bot, so a lone speaker needs no further mention."""
    link: str = ""
    worker: str = ""
    last_claim: int = 0
    last_move: int = 0
    """The claim that brought the session to this worker."""
    _with_snapshots: list[Request] = field(default_factory=list)
    """The requests that took a snapshot, so that finding one does not walk a long thread."""
    _cleared_requests: int = 0
    """How many requests an earlier fresh start has marked as forgotten."""

    @property
    def latest(self) -> Request | None:
        return self.requests[-1] if self.requests else None

    @property
    def active(self) -> Request | None:
        return self.latest if self.latest and not self.latest.ended else None

    @property
    def undoable(self) -> Request | None:
        """The newest request whose changes can be taken back."""
        return next((request for request in reversed(self._with_snapshots) if request.snapshot and request.files), None)

    @property
    def copies(self) -> dict[str, ev.ProjectOpened]:
        """The thread's copies of projects, by folder."""
        return {opened.folder: opened for opened in self.opened.values()}

    @property
    def folder(self) -> str:
        """The folder of the current project's copy."""
        return next(reversed(self.opened.values())).folder if self.opened else FIRST_COPY

    @property
    def has_unhandled_stop(self) -> bool:
        """Somebody has stopped the active request or, with none, the thread's commands and processes."""
        is_queued = any(command.name == "stop" for command in self.queued_commands.values())
        return is_queued or bool(self.active and self.active.stopped_by)

    @property
    def lasting_grants(self) -> dict[int, ev.Granted]:
        """The grants that outlast a request, which is all but the blanket one."""
        return {seq: grant for seq, grant in self.grants.items() if grant.rule}

    def choice(self, key: str) -> str:
        return self.choices[key].value if key in self.choices else ""

    def apply(self, entry: ev.Entry) -> None:
        self.seq = entry.seq
        self._fold(entry.seq, entry.at, entry.event)
        latest = self.latest
        if latest:
            latest.keep_time(entry)
        if latest and (not latest.busy_since or isinstance(entry.event, _STARTS_NEW_WORK)):
            latest.busy_since = entry.at

    def _fold(self, seq: int, at: float, event: ev.Event) -> None:  # noqa: C901 (one case an event)
        match event:
            case ev.Said():
                self._hear(seq, at, event)
            case ev.ReadersSet():
                self.readers = event
            case ev.Replied():
                self._reply(seq, at, event)
            case ev.Ended():
                self._end(seq, event)
            case ev.ContextSet():
                self.context = event
                self.history.change_context()
            case ev.PromptPartSet():
                self.prompt_parts[event.name] = event.text
            case ev.Asked():
                self._ask(seq, event)
            case ev.Decided():
                self._decide(event)
            case ev.KeptWaiting():
                self.requests[-1].keep_waiting(event.saw, answer=seq + 1)  # Its notice is stored with it.
                self.history.note(seq, f"The card stayed open, and you answered: {event.answer}")
            case ev.Started():
                self._start(at, event)
            case ev.Finished():
                self._finish(seq, at, event)
            case ev.ProcessEnded():
                self.history.end_process(seq, self.processes.running[event.process].summary, event)
                self.processes.end(event)
            case ev.Snapshotted():
                self._snapshot(event.tree)
            case ev.Stopped():
                self.requests[-1].stopped_by, self.requests[-1].stopped_at = event.by, seq
                self.processes.stop_awaiting()
            case ev.Resumed():
                ended = self.requests[-1].pauses[-1].ended
                self.extended_budgets[ended.budget] = ended.ceiling
                self.requests[-1].resume(event.by)
            case ev.Recovered():
                self.requests[-1].recoveries += 1
                self.requests[-1].undecided.clear()
            case ev.Claimed():
                self.last_move = self.last_move if event.worker == self.worker else seq
                self.worker, self.last_claim = event.worker, seq
            case ev.Reloaded() | ev.RoleSet() | ev.ChannelSet():
                pass  # These belong to the team's log.
            case ev.Granted():
                self.grants[seq] = event
            case ev.HostsGranted():
                self.host_grants[seq] = event
            case ev.Revoked():
                self.grants.pop(event.grant, None)
                self.host_grants.pop(event.grant, None)
            case ev.Spent():
                self._spend(event.usage)
            case ev.HelperCalled():
                self.calls[event.call].helper_calls.append(event)
            case ev.OverheardCut():
                self.history.cut_overheard(seq, event.through)
            case ev.ModelNote():
                self._note(seq, event)
            case ev.ThreadNotice():
                self._notice(seq, event)
            case ev.Compacted():
                self._compact(seq, event)
            case ev.Rewound():
                self._rewind(event.to)
            case ev.Cleared():
                self._clear()
            case ev.Erased():
                self._erase(at)
            case ev.Redacted():
                self._redact(seq, event.since)
            case ev.SettingChanged():
                if event.key == "project":
                    self._leave_project()
                self.choices[event.key] = event
            case ev.ProjectOpened():
                self._open_project(seq, event)
            case ev.CommandQueued():
                self.queued_commands[seq] = event
                if event.name == "stop":
                    self.last_stop = seq
                    self.processes.stop_awaiting()
            case ev.CommandDone():
                self._command_done(event)
            case _:
                assert_never(event)

    def _hear(self, seq: int, at: float, said: ev.Said) -> None:
        self.began_with_bot |= said.opens_thread
        self.link = said.link or self.link
        self.message_keys.add(said.key)
        if said.kind == "request" or said.message_id not in self.message_kinds:
            self.message_kinds[said.message_id] = said.kind
        self.last_message_at = max(self.last_message_at, said.sent)
        if said.in_thread:
            self.speakers.add(said.author.id)
        if said.kind in ("request", "context", "quoted"):
            self.history.hear(seq, at, said)
        if said.kind == "request":
            self._request(seq, said)

    def _request(self, seq: int, said: ev.Said) -> None:
        if request := self.active:
            request.steer(seq, said)
        else:
            self.grants = self.lasting_grants
            self.requests.append(Request(seq, {seq: said}, {said.author.id: said.author}, self.seq))

    def _note(self, seq: int, note: ev.ModelNote) -> None:
        self.history.note(seq, note.text)
        self.last_note = seq
        if note.returns_answer:
            self.requests[-1].answer_returned_at = len(self.requests[-1].rounds)

    def _spend(self, usage: Usage) -> None:
        if self.active:
            self.active.usage.append(usage)

    def _reply(self, seq: int, at: float, reply: ev.Replied) -> None:
        request = self.requests[-1]
        calls = [
            Call(f"{seq}.{position}", request, reply, made, self.folder) for position, made in enumerate(reply.calls)
        ]
        self.calls.update((call.id, call) for call in calls)
        request.rounds.append(Round(seq, reply, calls))
        request.add_work(reply.seconds, at)
        request.recoveries = 0
        self._spend(reply.usage)
        request.overheard_bytes += self.history.overheard_bytes(through=reply.saw)
        self.history.reply(seq, reply)

    def _ask(self, seq: int, asked: ev.Asked) -> None:
        call = self.calls[asked.call]
        self.cards[seq] = Card(seq, call, asked, not call.request.open_cards)
        call.cards.append(self.cards[seq])
        if asked.kind == "approval":
            call.edited = None if asked.arguments == call.original else asked.arguments
        elif asked.kind == "connect":
            call.started = None  # Its token was refused, so it has yet to run.

    def _decide(self, decision: ev.Decided) -> None:
        card = self.cards[decision.card]
        card.decision = decision
        if decision.verdict == "edit":
            card.call.edited = decision.arguments
            card.call.editors.append(decision.by)

    def _start(self, at: float, started: ev.Started) -> None:
        call = self.calls[started.call]
        call.started, call.started_at = started, at
        if started.account and (card := call.owners_card):
            self.shared_with.add(card.asked.readers)

    def _finish(self, seq: int, at: float, result: ev.Finished) -> None:
        call = self.calls[result.call]
        call.result = result
        self.processes.follow(call, result)
        request = call.request
        request.add_work(result.seconds, at)
        if result.outcome == "cancelled" or not request.open_cards:
            request.undecided.clear()
        self.loaded_tools.update(dict.fromkeys(result.loads))
        self.instructions_read.update(result.instructions)
        request.checklist = result.checklist or request.checklist
        if result.outcome != "unknown":
            request.recoveries = 0
        if not request.open_calls:
            request.count_repeats()
            results = [call.result for call in request.rounds[-1].calls if call.result]
            self.history.answer_calls(seq, [for_model(each) for each in results])

    def _snapshot(self, tree: str) -> None:
        request = self.requests[-1]
        request.snapshot = tree
        request.irreversible = not tree
        request.undone = False
        if tree and request not in self._with_snapshots[-1:]:
            self._with_snapshots.append(request)

    def _leave_project(self) -> None:
        self.instructions_read.clear()  # Their paths start at the current copy.
        if not self.opened:
            # An older version replaced the copy at each switch.
            self.left_projects += [self.choice("project")] if self.calls else []
            self._forget_snapshots()

    def _open_project(self, seq: int, opened: ev.ProjectOpened) -> None:
        if self.copies.get(opened.folder, opened).copy != opened.copy:
            self._forget_snapshots()  # They were lost with the files.
        self.opened[seq] = opened

    def _forget_snapshots(self) -> None:
        for request in self._with_snapshots:
            request.snapshot = ""
        self._with_snapshots.clear()
        self.undos.clear()

    def _notice(self, seq: int, notice: ev.ThreadNotice) -> None:
        first = self.notice_keys.setdefault(notice.key, seq) if notice.key else seq
        self.announcements[first] = notice
        if first != seq:
            self.revised.append(first)

    def _end(self, seq: int, ended: ev.Ended) -> None:
        request = self.requests[-1]
        request.undecided.clear()
        request.pauses.append(Pause(seq, ended, len(request.rounds)))
        request.files = ended.files
        request.seconds += ended.seconds
        if ended.reason not in ("answered", "stopped"):
            return
        self.grants = self.lasting_grants
        # A message that the answer never saw, or that came after Stop, becomes the next request.
        handled_through = request.rounds[-1].reply.saw if ended.reason == "answered" else 0
        if request.stopped_by:
            handled_through = max(handled_through, request.stopped_at)
        late = [message_seq for message_seq in request.messages if message_seq > handled_through]
        for message_seq in late:
            self._request(message_seq, request.messages.pop(message_seq))

    def _compact(self, seq: int, compacted: ev.Compacted) -> None:
        request = self.latest
        is_done = bool(request and request.ended and request.ended.reason in ("answered", "stopped"))
        verbatim = request.messages if request else ()
        if compacted.summary:
            self.history.compact(seq, compacted.summary, compacted.through, verbatim, is_done=is_done)
        self.instructions_read.clear()
        if compacted.usage != NO_USAGE:
            self._spend(compacted.usage)
        if compacted.window and self.context:
            self.windows[self.context.model] = compacted.window

    def _rewind(self, to: int) -> None:
        queued_at = min(self.queued_commands)
        self.history.rewind(to, keep_after=queued_at)
        self.instructions_read.clear()
        for request in self.requests:
            if to <= request.seq < queued_at:
                request.forgotten = True

    def _clear(self) -> None:
        self.history = History()
        self.grants = {}
        self.host_grants = {}
        self.loaded_tools = {}
        self.instructions_read = set()
        # A fresh start ends a mode that lets calls run unasked. Whoever chose `manual` keeps it.
        if self.choice("mode") in ("auto", "contained"):
            del self.choices["mode"]
        for request in self.requests[self._cleared_requests :]:
            request.forgotten = True
        self._cleared_requests = len(self.requests)

    def _erase(self, at: float) -> None:
        """Resets every field in place, because the runner and the views hold this very object."""
        blank = State(self.seq, erased_at=at, last_message_at=at)
        for each in fields(self):
            setattr(self, each.name, getattr(blank, each.name))

    def _redact(self, seq: int, since: int) -> None:
        """The journal puts in the new texts."""
        self.last_redaction = seq
        self.history.change_context()
        first = max(0, sum(request.seq <= since for request in self.requests) - 1)
        self.revised += [request.seq for request in self.requests[first:]]
        self.revised += [notice for notice in self.announcements if notice >= since]

    def _command_done(self, done: ev.CommandDone) -> None:
        self.queued_commands.pop(done.order, None)
        if done.redone and self.undos:
            for request, snapshot in (self.undos[-1] if done.in_part else self.undos.pop()).snapshots.items():
                request.snapshot, request.undone = request.snapshot or snapshot, False
                self.revised.append(request.seq)
        undone = [each for each in self._with_snapshots if each.snapshot and 0 < done.restored <= each.seq]
        if undone:
            self.undos.append(Undo(done.order, {request: request.snapshot for request in undone}))
        for request in undone:
            request.snapshot, request.undone, request.undone_in_part = "", True, done.in_part
            self.revised.append(request.seq)


def for_model(result: ev.Finished) -> ToolResult:
    return ToolResult("", result.text, failed=result.outcome not in ("ok", "replied"), images=result.images)
