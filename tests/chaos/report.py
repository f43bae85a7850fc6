"""A run's verdict, and the counts that show how hard it tried."""

import re
from collections import Counter
from dataclasses import dataclass

from tests.chaos.agent import MCP_TOOL, REPORTS
from tests.chaos.checks import CHECKS, ONLY_AT_REST
from tests.chaos.people import EDITED
from threadhand.session.events import (
    CommandDone,
    Compacted,
    Decided,
    Ended,
    Finished,
    Granted,
    KeptWaiting,
    Recovered,
    Started,
)

SHOWN_BREACHES = 8
THOROUGH_KILLS = 100
"""A run of this many kills fails if one of the features never came up."""
CLICK_SECONDS = 0.3
"""A click that has had no answer for longer was more likely spoilt by a fault."""
BROUGHT_ABOUT = re.compile(
    "was silent for|connection to the model broke|rate limit is reached|service failed|ended before it was complete"
    "|gave up in the middle|so it is parked|cannot tell just now whether guests"
)
"""The failures that the run causes: the model's faults, and too many kills in a row."""
TOO_LATE = re.compile("not acknowledged within|Unknown interaction|Unknown Webhook|already been acknowledged|trigger")
"""What a platform says when its own stall or lost reply has spoilt the answer to a click."""


@dataclass
class Kill:
    node: str
    pid: int
    started_at: float
    at: float
    during: set[str]


@dataclass
class Report:
    counts: dict[str, Counter]
    breaches: dict[str, list[str]]
    """By check."""

    @property
    def failed(self):
        return {check: found for check, found in self.breaches.items() if found}

    def __str__(self):
        lines = [
            f"{title}: {', '.join(f'{name} {number}' for name, number in sorted(counts.items()))}"
            for title, counts in self.counts.items()
        ]
        for check, found in self.breaches.items():
            lines.append(f"{check}: {f'FAILED, {len(found)} found' if found else 'none'}")
            lines += [f"    {breach}" for breach in found[:SHOWN_BREACHES]]
        return "\n".join(lines)


def report_on(run, trails):
    breaches = {
        check.__name__: [f"{trail.session}: {breach}" for trail in trails for breach in check(trail)]
        for check in CHECKS
        if not (run.is_lost and check in ONLY_AT_REST)
    }
    breaches["invalid_history"] += run.model.refusals
    breaches["orphan"] = [orphan for node in run.nodes for orphan in node.orphans]
    if not run.is_lost:
        breaches["wrong_start"] = [breach for owner in run.owners for breach in owner.breaches]
    breaches["error"] = [
        *(f"{node.name} exited with {code}" for node in run.nodes for code in node.exits),
        *(f"{node.name} logged: {line}" for node in run.nodes for line in crashes_in(node.log.read_text())),
        *(refusal for chat in run.chats for refusal in chat.refusals if not TOO_LATE.search(refusal)),
    ]
    if not run.is_lost and not any(trail.commands for trail in trails):
        breaches["error"].append("no command ran, so the run shows nothing")
    if not run.is_lost and not any(click.accepted for click in run.diary.clicks):
        breaches["error"].append("no click was accepted, so the run shows nothing")
    endings = {ended.detail for trail in trails for ended in trail.events(Ended) if ended.reason == "failed"}
    breaches["error"] += [f"a request failed: {why}" for why in endings if not BROUGHT_ABOUT.search(why)]
    features = _features(run, trails)
    if len(run.kills) >= THOROUGH_KILLS:
        breaches["error"] += [f"the run had no {name}" for name, count in features.items() if not count]
    return Report(_counts(run, trails) | {"features": features}, breaches)


def _features(run, trails):
    counts = Counter()
    for owner in run.owners:
        counts[f"{owner.kind} runs"] += owner.begun
    counts["mentions in a quiet channel while down"] += sum(each.mentions_while_down for each in run.newcomers)
    for trail in trails:
        mcp_starts = [call.started_at for call in trail.calls(MCP_TOOL)]
        counts.update(
            {
                "edited commands": sum(line.endswith(EDITED) for line in trail.commands),
                "grants": len(trail.events(Granted)),
                "commands under a grant": sum(
                    bool(each.started and not each.cards) for each in trail.calls("run_shell")
                ),
                "uploads": sum(name in REPORTS for shown in trail.shown for name in shown.files),
                "attachments": sum(bool(each.attachment) for each in trail.written),
                "MCP calls": len(trail.mcp_calls),
                "MCP calls in a slow start": sum(
                    began < at < ended for at in mcp_starts for began, ended in run.slow_starts
                ),
                "summaries": len(trail.events(Compacted)),
                "undos": sum(bool(each.restored) for each in trail.events(CommandDone)),
                "redos": sum(each.redone for each in trail.events(CommandDone)),
                "commits": len(trail.commits),
                "merges": sum(commit.is_merge for commit in trail.commits),
                "threads with two projects": len(trail.state.copies) > 1,
                "cards kept open": len(trail.events(KeptWaiting)),
                "edited messages": len(trail.edits),
                "deleted messages": len(trail.deleted),
            }
        )
        for silence in run.silences:
            counts["threads on a silenced worker"] += silence.catches(trail.state_at(silence.at))
    return counts


def crashes_in(log):
    return re.findall(r"(?m)^(.*)\n *Traceback \(most recent call last\)", log)


def _counts(run, trails):
    def events(kind):
        return [event for trail in trails for event in trail.events(kind)]

    written, clicks = run.diary.written, run.diary.clicks
    spans = [span for trail in trails for span in _open_cards(trail)]
    spans += [("a click", click.sent_at, min(click.ended_at, click.sent_at + CLICK_SECONDS)) for click in clicks]
    during = Counter()
    for kill in run.kills:
        found = {name for name, began, ended in spans if began < kill.at < ended}
        found |= {"a command" for trail in trails if _cuts_a_command(kill, trail)}
        during.update(kill.during | found)
    work = {
        "threads": len(trails),
        "messages": len(written),
        "messages while down": sum(each.while_down for each in written),
        "requests": sum(len(trail.state.requests) for trail in trails),
        "commands run": sum(len(trail.commands) for trail in trails),
        "recoveries": len(events(Recovered)),
    }
    return {
        "kills": Counter(kill.node for kill in run.kills),
        "kills during": during,
        "work": Counter(work),
        "endings": Counter(each.reason for each in events(Ended)),
        "outcomes": Counter(each.outcome for each in events(Finished)),
        "clicks": Counter(click.label for click in clicks) + Counter(accepted=sum(c.accepted for c in clicks)),
        "decisions": Counter(each.verdict for each in events(Decided)),
        "model faults": run.agent.faults,
        "platform faults set": run.platform_faults.faults,
    }


def _cuts_a_command(kill, trail):
    """Not one that another worker runs, or that an earlier kill has cut short."""
    if not any(isinstance(each.event, Started) and kill.started_at < each.at < kill.at for each in trail.entries):
        return False
    state = trail.state_at(kill.at)
    is_running = any(call.started_at > kill.started_at and not call.result for call in state.calls.values())
    return is_running and (not state.worker or f"-{kill.pid}-" in state.worker)


def _open_cards(trail):
    results = {entry.event.call: entry.at for entry in trail.entries if isinstance(entry.event, Finished)}
    decisions = {entry.event.card: entry.at for entry in trail.entries if isinstance(entry.event, Decided)}
    for entry in trail.entries:
        if card := trail.state.cards.get(entry.seq):
            yield "an open card", entry.at, decisions.get(card.seq) or results.get(card.call.id, float("inf"))
