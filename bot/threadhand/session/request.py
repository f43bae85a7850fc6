"""A request and its rounds, calls and cards, as folded from the log."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from threadhand.session.events import (
    NOBODY,
    UNATTENDED,
    Asked,
    Decided,
    Ended,
    Entry,
    Finished,
    HelperCalled,
    Person,
    ProcessEnded,
    Recovered,
    Replied,
    Said,
    Started,
)
from threadhand.session.messages import ToolCall, Usage
from threadhand_tools.aliases import usual_call
from threadhand_tools.silence import STAY_SILENT
from threadhand_tools.tool import Json

STEP_MARKS = {"completed": "☑", "in_progress": "▹", "pending": "☐"}
_TARGETS = {"publish": (), "write_file": ("path",)}
"""The tools that replace their target whole, with the arguments that name it."""
_DURATION = re.compile(r"(?<![\d.])[\d.]+ ?m?s\b")


def _outcome(made: ToolCall, result: str) -> int:
    """Identifies a call with its result. Durations in the last lines are left out, since they differ each time."""
    lines = result.rsplit("\n", 3)
    return hash((made.name, made.arguments, *lines[:-3], *(_DURATION.sub("", line) for line in lines[-3:])))


@dataclass(eq=False)
class Card:
    seq: int
    call: "Call"
    asked: Asked
    opens_batch: bool
    """No other card was open when this one was raised, so this one notifies people."""
    decision: Decided | None = None

    @property
    def decides_call(self) -> bool:
        """A form that a running call shows does not, nor does a Connect card once its wait is over."""
        is_connected = self.asked.kind == "connect" and self.decision and self.decision.verdict == "approve"
        return self.asked.kind != "form" and not is_connected

    @property
    def is_open(self) -> bool:
        call = self.call
        if self.decision or call.result or call.cards[-1] is not self or call.request.stopped_by:
            return False
        return self.asked.kind == "form" or not call.is_overtaken or bool(call.request.undecided)


@dataclass(eq=False)
class Call:
    id: str
    """`SEQ.POSITION`: the reply's place in the log, and the call's place in that reply."""
    request: "Request"
    reply: Replied
    made: ToolCall
    folder: str = ""
    """The copy of the project that was current when the model made the call."""
    cards: list[Card] = field(default_factory=list)
    edited: Json | None = None
    editors: list[Person] = field(default_factory=list)
    started: Started | None = None
    started_at: float = 0
    result: Finished | None = None
    process_end: Finished | ProcessEnded | None = None
    """For a command that went on as a process: how that ended, once the log knows."""
    helper_calls: list[HelperCalled] = field(default_factory=list)

    @cached_property
    def _parsed(self) -> tuple[str, Json | None]:
        try:
            arguments = json.loads(self.made.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            arguments = None
        return usual_call(self.made.name, arguments) if isinstance(arguments, dict) else (self.made.name, None)

    @property
    def position(self) -> int:
        return int(self.id.partition(".")[2])

    @property
    def name(self) -> str:
        return self._parsed[0]

    @property
    def original(self) -> Json | None:
        """None if the model did not write a JSON object."""
        return self._parsed[1]

    @property
    def arguments(self) -> Json | None:
        return self.original if self.edited is None else self.edited

    @property
    def purpose(self) -> tuple[str, str, str]:
        """The same for two calls if the later leaves nothing for the earlier to do."""
        arguments = self.original or {}
        target = [arguments.get(name) for name in _TARGETS[self.name]] if self.name in _TARGETS else arguments
        return self.name, self.folder, json.dumps(target, sort_keys=True)

    @property
    def card(self) -> Card | None:
        """The newest card that decides the call."""
        return next((card for card in reversed(self.cards) if card.decides_call), None)

    @property
    def owners_card(self) -> Card | None:
        """The newest card on which an account's owner was asked to approve the call."""
        return next((card for card in reversed(self.cards) if card.asked.owner and card.asked.kind == "approval"), None)

    @property
    def decision(self) -> Decided | None:
        return self.card.decision if self.card else None

    @property
    def decider(self) -> Person | None:
        """Who decided its card, or gave the grant that it ran under."""
        return self.decision.by if self.decision else self.started.granted_by if self.started else None

    @property
    def is_overtaken(self) -> bool:
        """Somebody has steered, and the reply that made this call never saw it."""
        return max(self.request.messages) > self.reply.saw


@dataclass(eq=False)
class Round:
    seq: int
    reply: Replied
    calls: list[Call]


@dataclass(eq=False)
class Pause:
    """An end of a request, which Retry, Continue or more budget may lift."""

    seq: int
    ended: Ended
    rounds: int
    lifted_by: Person | None = None


@dataclass(eq=False)
class Request:
    seq: int
    messages: dict[int, Said]
    """The request itself, then whatever steered it."""
    requesters: dict[str, Person]
    taken_up: int
    """Where in the log work on the request began. Later than `seq` if it came while the one before was ending."""
    undecided: list[int] = field(default_factory=list)
    """The messages that came while a card waited, until the model has shown whether they steer. Meanwhile the card
    is open, but nothing starts and no decision is taken."""
    questions: set[str] = field(default_factory=set)
    """The ids of the messages that left a card open. An edit of one may still steer."""
    asides: dict[int, Said] = field(default_factory=dict)
    """Those messages by `seq`."""
    answers: set[int] = field(default_factory=set)
    """The `seq` of each notice that is the model's answer to them."""
    answer_returned_at: int = 0
    """The round whose answer went back to the model, if one did."""
    rounds: list[Round] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    stopped_by: Person | None = None
    stopped_at: int = 0
    snapshot: str = ""
    files: tuple[str, ...] = ()
    undone: bool = False
    undone_in_part: bool = False
    irreversible: bool = False
    forgotten: bool = False
    """No longer in the model's view."""
    seconds: float = 0
    """The time of the model's replies and of the calls, which `max_run_minutes` limits."""
    last_work_at: float = 0
    busy_since: float = 0
    """When the work that `seconds` does not count yet began."""
    rounds_before: int = 0
    seconds_before: float = 0
    """The rounds and seconds that had been used when the request was last resumed."""
    checklist: tuple[str, ...] = ()
    overheard_bytes: int = 0
    """How much talk that was not addressed to the bot the model has read for this request."""
    recoveries: int = 0
    repeats: int = 0
    began_at: float = 0
    _outcomes: Counter[int] = field(default_factory=Counter)
    _elapsed: float = 0
    _clock_started: float = 0

    @property
    def asker(self) -> Person:
        return self.messages[self.seq].author

    @property
    def via(self) -> str:
        """How the bot came to ask in somebody's name. Empty if the person asked."""
        return self.messages[self.seq].via

    @property
    def budget(self) -> float:
        return self.messages[self.seq].budget

    @property
    def is_unattended(self) -> bool:
        """A schedule or a trigger began it, and nobody has written since."""
        return self.via in UNATTENDED and len(self.messages) == 1

    @property
    def outside_text_at(self) -> int:
        """Where in the log the newest text from outside the bot's users began it or was handed over. Else 0."""
        handed_over = (seq for seq, said in self.messages.items() if said.quoted and said.via != "process")
        return max(handed_over, default=self.seq if self.via == "trigger" else 0)

    @property
    def has_outside_text(self) -> bool:
        return bool(self.outside_text_at)

    @property
    def chose_silence(self) -> bool:
        """The last reply called `stay_silent`, and every call of that reply went well."""
        calls = self.rounds[-1].calls if self.rounds and self.is_unattended else []
        went_well = all(call.result and call.result.outcome == "ok" for call in calls)
        return went_well and any(call.name == STAY_SILENT for call in calls)

    @property
    def is_hidden(self) -> bool:
        """An unattended run shows nothing until it has a card, an answer, or an ending that it did not choose."""
        if not self.is_unattended or any(call.cards for round in self.rounds for call in round.calls):
            return False
        if not self.pauses:
            return True
        # Outside text must not be able to act and then hide that it did.
        results = (call.result for round in self.rounds for call in round.calls if call.result)
        has_left_a_trace = any(each.hosts_reached or each.hosts_refused or each.running for each in results)
        has_acted = self.files or self.irreversible or has_left_a_trace
        is_silent = self.pauses[0].ended.reason == "answered" and self.chose_silence
        return is_silent and not (self.has_outside_text and has_acted)

    @property
    def ended(self) -> Ended | None:
        return self.pauses[-1].ended if self.pauses and not self.pauses[-1].lifted_by else None

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self.rounds[-1].calls if not call.result] if self.rounds else []

    @property
    def open_cards(self) -> list[Card]:
        return [call.cards[-1] for call in self.open_calls if call.cards and call.cards[-1].is_open]

    @property
    def heeded_asides(self) -> dict[int, Said]:
        """Those that can direct the work. They stay in the model's view, so only calls made before them are clear."""
        return {seq: said for seq, said in self.asides.items() if seq < self.rounds[-1].seq or not self.open_calls}

    @property
    def writers(self) -> list[Person]:
        """Everybody whose message can direct the work, whatever the model took it for. The asker is first."""
        others = {said.author.id: said.author for said in self.heeded_asides.values()}
        return list((self.requesters | others).values())

    @property
    def dropped_calls(self) -> list[Call]:
        """The calls whose cards a newer message closed, unless a later call took their place."""
        if len(self.messages) == 1:
            return []
        calls = [call for round in self.rounds for call in round.calls if call.card or call.started]
        last_tries = {call.purpose: call for call in calls}
        return [
            call
            for call in last_tries.values()
            if call.card and call.card.asked.kind == "approval" and call.is_overtaken and not call.started
            if call.result and call.result.outcome == "cancelled"
        ]

    @property
    def is_over_budget(self) -> bool:
        return self.ended is not None and self.ended.reason == "budget"

    @property
    def waits_for_person(self) -> bool:
        return bool(self.open_cards) or self.is_over_budget

    @property
    def final_reply(self) -> Replied | None:
        if not self.rounds or self.rounds[-1].calls or len(self.rounds) == self.answer_returned_at:
            return None
        # After Retry, an earlier empty reply is not final, so the model is asked again. An earlier answer still is.
        reply = self.rounds[-1].reply
        return reply if len(self.rounds) > self.rounds_before or reply.text.strip() else None

    @property
    def open_steps(self) -> list[str]:
        return [step for step in self.checklist if not step.startswith(STEP_MARKS["completed"])]

    @property
    def is_unfinished(self) -> bool:
        """Something that the model set out to do was not done, though nobody decided against it."""
        calls = [call for round in self.rounds for call in round.calls]
        gave_up = any(call.result and call.result.outcome in ("failed", "invalid", "denied") for call in calls[-1:])
        return bool(gave_up or self.dropped_calls or self.open_steps) or any(call.decider == NOBODY for call in calls)

    def steer(self, seq: int, said: Said) -> None:
        # Outside text is never a mere question: the model has read it, so it must stay among the request's messages.
        # Nor is what the bot sends in somebody's name.
        has_card = any(card.asked.kind in ("approval", "connect") for card in self.open_cards)
        self.undecided = [*self.undecided, seq] if has_card and not (said.via or said.quoted) else []
        self.messages[seq] = said
        self.requesters[said.author.id] = said.author

    def keep_waiting(self, saw: int, answer: int) -> None:
        """The messages close no card, and notify their writers of nothing. See `writers` for what they still do."""
        for seq in [seq for seq in self.undecided if seq <= saw]:
            self.undecided.remove(seq)
            self.asides[seq] = self.messages.pop(seq)
            self.questions.add(self.asides[seq].message_id)
        self.answers.add(answer)
        self.requesters = {said.author.id: said.author for said in self.messages.values()}

    def elapsed(self, now: float = 0) -> float:
        """How long people have waited for the bot, set-up and queues included. Waits for people are left out."""
        return self._elapsed + (max(0, now - self._clock_started) if self._clock_started else 0)

    def keep_time(self, entry: Entry) -> None:
        """Call this after each entry is folded. The time until a recovery does not count, as no process ran."""
        self.began_at = self.began_at or entry.at
        if not isinstance(entry.event, Recovered):
            self._elapsed = self.elapsed(entry.at)
        is_waiting = self.open_cards and not any(call.started for call in self.open_calls)
        self._clock_started = 0 if self.ended or is_waiting else entry.at

    def add_work(self, seconds: float, until: float) -> None:
        # Calls run side by side, so time that an earlier result already counted is not counted again.
        self.seconds += min(seconds, max(0, until - self.last_work_at))
        self.last_work_at = until

    def count_repeats(self) -> None:
        """Counts the rounds in a row that only repeated earlier calls, with the same results."""
        results = [(call.made, call.result) for call in self.rounds[-1].calls if call.result]
        outcomes = {_outcome(made, result.text) for made, result in results if not result.polling}
        self._outcomes.update(outcomes)
        rarest = min((self._outcomes[outcome] for outcome in outcomes), default=0)
        self.repeats = min(self.repeats + 1, rarest)

    def resume(self, by: Person) -> None:
        self.pauses[-1].lifted_by = by
        self.stopped_by = None
        self.rounds_before, self.seconds_before = len(self.rounds), self.seconds
        self.recoveries = self.repeats = 0
        self._outcomes.clear()
