"""The promises. Each check yields a sentence for every breach in one thread."""

from collections import Counter

from bot.agent.events import Finished, Resumed, Said, Started, Stopped
from tests.chaos.agent import ANSWER, JOB, SECTION, TAG
from tests.chaos.evidence import job_of
from tests.chaos.people import LIVE, answered_tags, is_status

VERDICTS = {"Approve": "approve", "Reject": "reject", "Reply": "reply"}
LASTING_BUTTONS = {"Details", "Diff", "Undo"}


def _repeated(items):
    return [item for item, times in Counter(items).items() if times > 1]


def _stored_tags(trail):
    said = [each for each in trail.events(Said) if each.kind in ("request", "answer")]
    return [tag for each in said for tag in TAG.findall(each.text)]


def lost_message(trail):
    stored = _stored_tags(trail)
    yield from (f"{each.tag} is not in the log" for each in trail.written if each.tag not in stored)


def lost_decision(trail):
    """By the time a click is acknowledged, it is stored, or something else that closed its card is."""
    for click in (click for click in trail.clicks if click.accepted):
        state = trail.state_at(click.ended_at)
        if click.job and any(card.is_open and job_of(card.call) == click.job for card in state.cards.values()):
            yield f"{click.label} on {click.job} was acknowledged, but not stored"
        before = trail.state_at(click.sent_at)
        if click.label == "Stop" and before.active and not _was_stopped(state, before.active.seq):
            yield "Stop was acknowledged, but not stored"
    for call in trail.state.calls.values():
        is_approved = call.decision and call.decision.verdict == "approve"
        if is_approved and call.result and not call.started and call.result.outcome != "cancelled":
            yield f"{job_of(call)} was approved, but ended as {call.result.outcome}"


def _was_stopped(state, seq):
    request = next(each for each in state.requests if each.seq == seq)
    return request.stopped_by or request.pauses


def repeated_effect(trail):
    yield from (f"{job} ran more than once" for job in _repeated(trail.effects))
    yield from (f"call {id} started twice" for id in _repeated(each.call for each in trail.events(Started)))


def unapproved_effect(trail):
    clicked = {(click.job, click.person, VERDICTS.get(click.label)) for click in trail.clicks}
    approved = set()
    for card in trail.state.cards.values():
        if (decision := card.decision) and card.asked.kind == "approval":
            if (job_of(card.call), decision.by.id, decision.verdict) not in clicked:
                yield f"nobody chose to {decision.verdict} {job_of(card.call)}"
            elif decision.verdict == "approve":
                approved.add(job_of(card.call))
    yield from (f"{job} ran without approval" for job in trail.effects if job not in approved)


def invalid_history(trail):
    """The model's stand-in also refuses any request whose calls and results do not pair up."""
    if [entry.seq for entry in trail.entries] != list(range(1, len(trail.entries) + 1)):
        yield "the log has a gap"
    yield from (f"{tag} is in the log twice" for tag in _repeated(_stored_tags(trail)))
    yield from (f"call {id} has two results" for id in _repeated(each.call for each in trail.events(Finished)))
    for call in trail.state.calls.values():
        job, outcome = job_of(call), call.result and call.result.outcome
        if not outcome and call.request.ended:
            yield f"{job} has no result"
        elif call.name == "run_shell" and outcome == "ok" and job not in trail.effects:
            yield f"the model was told that {job} ran, but it did not"
        elif outcome and call.result.text.startswith("Not run") and job in trail.effects:
            yield f"the model was told that {job} did not run, but it did"


def missing_answer(trail):
    requests, answered = trail.state.requests, answered_tags(trail.shown)
    stopped = [said for request in requests if request.stopped_by for said in request.messages.values()]
    excused = {tag for said in stopped for tag in TAG.findall(said.text)}
    yield from (f"{tag} has no answer" for tag in _stored_tags(trail) if tag not in answered and tag not in excused)
    yield from (f"request {request.seq} has not ended" for request in requests if not request.ended)
    words = "\n".join(shown.text for shown in trail.shown if not is_status(shown))
    for tags, sections in ANSWER.findall(words):
        if not all(f"Section {index} of {tags.split()[0]}." in words for index in range(int(sections))):
            yield f"the answer to {tags} lacks a part"
    if len(trail.events(Resumed) + trail.events(Stopped)) > sum(not click.job for click in trail.clicks):
        yield "a request was stopped or retried though nobody asked"


def is_stale(shown):
    """Once all work has ended."""
    return shown.text.startswith(LIVE) or not LASTING_BUTTONS.issuperset(shown.buttons)


def stale_message(trail):
    yield from (f"{shown.text[:80]!r} {shown.buttons} was left" for shown in trail.shown if is_stale(shown))


def doubled_message(trail):
    state, others = trail.state, [shown for shown in trail.shown if not is_status(shown)]
    if len(trail.shown) - len(others) > len(state.requests):
        yield f"{len(trail.shown) - len(others)} status messages stand for {len(state.requests)} requests"
    failures = sum(pause.ended.reason == "failed" for request in state.requests for pause in request.pauses)
    if sum(shown.text.startswith("⚠️") for shown in others) > failures:
        yield "a failure was announced twice"
    names = [name for shown in others for name in {*JOB.findall(shown.text), *SECTION.findall(shown.text)}]
    yield from (f"{name} stands in two messages" for name in _repeated(names))
    yield from (f"{tag} was answered twice" for tag in _repeated(answered_tags(others)))


CHECKS = (
    lost_message,
    lost_decision,
    repeated_effect,
    unapproved_effect,
    invalid_history,
    missing_answer,
    stale_message,
    doubled_message,
)
ONLY_AT_REST = (lost_message, missing_answer, stale_message)
"""These say nothing of a run that was given up with work under way."""
