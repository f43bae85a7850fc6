"""The promises. Each check yields a sentence for every breach in one thread."""

import re
from collections import Counter
from pathlib import Path

from tests.chaos.agent import ANSWER, JOB, KNOWN, MCP_TOOL, REPORTS, SECTION, TAG, file_of
from tests.chaos.database_faults import TAKEOVER_SECONDS
from tests.chaos.evidence import job_of
from tests.chaos.people import EDITED, GRANT, LIVE, answered_tags, is_status
from tests.chaos.project import content_of
from threadhand.session.events import Claimed, CommandDone, Finished, Granted, Replied, Resumed, Said, Started, Stopped
from threadhand.session.state import State

VERDICTS = {
    "Approve": "approve",
    GRANT: "approve",
    "Approve all": "approve",
    "Reject all": "reject",
    "Edit": "edit",
    "Reject": "reject",
    "Reply": "reply",
}
LASTING_BUTTONS = {"Details", "Diff", "Undo", "Ask again"}


def _repeated(items):
    return [item for item, times in Counter(items).items() if times > 1]


def _stored_tags(trail):
    said = [each for each in trail.events(Said) if each.kind in ("request", "answer")]
    return [tag for each in said for tag in TAG.findall(f"{each.text} {each.quoted}")]


def lost_message(trail):
    stored = _stored_tags(trail)
    yield from (f"{each.tag} is not in the log" for each in trail.written if each.tag not in stored)
    edits = [tag for said in trail.events(Said) for tag in TAG.findall(said.text)]
    yield from (
        f"the edit {each.tag} is in the log {n} times" for each in trail.edits if (n := edits.count(each.tag)) != 1
    )


def kept_deleted(trail):
    stored = repr(trail.entries)
    yield from (
        f"{each.tag} is in the log, though its message was deleted" for each in trail.deleted if each.tag in stored
    )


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
        is_approved = call.decision and call.decision.verdict in ("approve", "edit")
        if is_approved and call.result and not call.started and call.result.outcome not in ("cancelled", "postponed"):
            yield f"{job_of(call)} was approved, but ended as {call.result.outcome}"


def _was_stopped(state, seq):
    request = next(each for each in state.requests if each.seq == seq)
    return request.stopped_by or request.pauses


def repeated_effect(trail):
    yield from (f"{job} ran more than once" for job in _repeated(trail.effects))
    yield from (f"call {id} started twice" for id in _repeated(each.call for each in trail.events(Started)))


def _grants(trail):
    """For each request, where in the log somebody allowed all its commands, and who."""
    grants = {}
    for entry in trail.entries:
        if isinstance(entry.event, Granted):
            request = [each for each in trail.state.requests if each.taken_up < entry.seq][-1]
            grants.setdefault(request, (entry.seq, entry.event.by.id))
    return grants


def unapproved_effect(trail):
    """A command that had no card at all is for `wrong_grant` to judge."""
    clicked = {(click.job, click.person, VERDICTS.get(click.label)) for click in trail.clicks}
    granters = {click.person for click in trail.clicks if click.label == GRANT}
    approved = {job_of(call) for call in trail.calls("run_shell") if not call.cards}
    for card in trail.state.cards.values():
        if (decision := card.decision) and card.asked.kind == "approval":
            # Always allow also approves the reply's other commands.
            is_by_grant = decision.text.startswith("always allow") and decision.by.id in granters
            if not is_by_grant and (job_of(card.call), decision.by.id, decision.verdict) not in clicked:
                yield f"nobody chose to {decision.verdict} {job_of(card.call)}"
            elif decision.verdict in ("approve", "edit") and card is card.call.card:
                approved.add(job_of(card.call))
    yield from (f"{job} ran without approval" for job in trail.effects if job not in approved)


def wrong_grant(trail):
    """Always allow, for this request, covers that request's later commands and nothing else."""
    grants = _grants(trail)
    granters = {click.person for click in trail.clicks if click.label == GRANT}
    yield from (f"nobody chose the grant #{seq}" for seq, person in grants.values() if person not in granters)
    for call in trail.calls("run_shell"):
        granted_at, _ = grants.get(call.request, (None, None))
        if granted_at is None and not call.cards and job_of(call) in trail.effects:
            yield f"{job_of(call)} ran unasked, in a request with no grant"
        elif granted_at is None and call.decision and call.decision.text.startswith("always allow"):
            yield f"Always allow on {job_of(call)} left no grant"
        elif granted_at is not None and call.cards and call.reply.saw > granted_at:
            yield f"{job_of(call)} asked in spite of a grant"


def lost_edit(trail):
    for call in trail.calls("run_shell"):
        job = job_of(call)
        if call.editors and job in trail.commands:
            yield f"{job} ran as the model wrote it, not as it was edited"
        elif not call.editors and job + EDITED in trail.commands:
            yield f"{job} ran with an edit that the log does not have"


def lost_mcp_call(trail):
    """The model calls the tool only when it is offered, so the call must wait for a server that is starting."""
    for call in trail.calls(MCP_TOOL):
        if call.result and call.result.outcome in ("invalid", "failed"):
            yield f"{job_of(call)} ended as {call.result.outcome}: {call.result.text[:80]}"
        elif call.result and call.result.outcome == "ok" and job_of(call) not in trail.mcp_calls:
            yield f"the model was told that {job_of(call)} ran, but it did not"


def wrong_upload(trail):
    """Both ways: what the model sends stands in the thread once, and what people attach is saved whole."""
    done = [call for call in trail.calls("send_file") if call.result and call.result.outcome == "ok"]
    sent = Counter(Path(call.arguments["path"]).name for call in done)
    uploads = [(name, data) for shown in trail.shown for name, data in shown.files.items() if name in REPORTS]
    if (seen := Counter(name for name, _ in uploads)) != sent:
        yield f"the model sent {dict(sent)}, but the thread has {dict(seen)}"
    yield from (f"{name} was uploaded damaged" for name, data in uploads if data != content_of(name))
    attached = {each.tag: each.attachment for each in trail.written if each.attachment}
    for said in trail.events(Said):
        for tag in set(TAG.findall(said.text)) & set(attached):
            saved = re.search(r"\[Attached: (.+?)\]", said.text)
            if saved and Path(saved[1]).read_bytes() != content_of(attached[tag]):
                yield f"{attached[tag]} was saved damaged"
            elif not saved and said.kind == "request" and "not fetched" not in said.text:
                yield f"{attached[tag]} was dropped without a word"


def forgotten_message(trail):
    """However often the thread was summarised, the model still knows of every message that it has been sent."""
    earlier = []
    for entry in trail.entries:
        event = entry.event
        if isinstance(event, Said) and event.kind == "request":
            earlier += [(entry.seq, tag) for tag in TAG.findall(event.text)]
        elif isinstance(event, Replied) and (known := KNOWN.search(event.text)):
            sent = {tag for seq, tag in earlier if seq <= event.saw}
            if forgotten := sent - {f"M{number}" for number in known[1].split()}:
                yield f"the reply #{entry.seq} did not know of {' '.join(sorted(forgotten))}"


def _files_at(trail, time, *, in_one_copy=False):
    """The files that commands had made by then and that must still be there, and those that undo must have removed."""
    state, made, undos, folders = State(), [], [], {}
    for entry in (entry for entry in trail.entries if entry.at < time):
        state.apply(entry)
        match entry.event:
            case Started(call=id) if (call := trail.state.calls[id]).name == "run_shell":
                made.append(call)
                folders[call] = state.folder
            case CommandDone(redone=True, in_part=can_be_repeated):
                made += undos.pop()
                undos += [[]] * can_be_repeated
            case CommandDone(restored=since) if since:
                undos.append([call for call in made if call.request.seq >= since])
                made = [call for call in made if call not in undos[-1]]
    done = [call for call in made if call.result and call.result.outcome == "ok"]
    here = [call for call in done if not in_one_copy or folders[call] == state.folder]
    elsewhere = [call for call in folders if in_one_copy and folders[call] != state.folder]
    gone = [*elsewhere, *(call for undo in undos for call in undo)]
    return {file_of(job_of(call)) for call in here}, {file_of(job_of(call)) for call in gone}


def wrong_undo(trail):
    kept, undone = _files_at(trail, float("inf"))
    yield from (f"{name} is still there after its request was undone" for name in undone & trail.files)
    yield from (f"{name} is gone, though its request was not undone" for name in kept - trail.files)
    for notice in trail.state.announcements.values():
        if notice.text.startswith(("Undone", "Redone")) and not notice.verbatim:
            yield f"an undo named no file: {notice.text} {notice.verbatim}"
        elif notice.failed and "undo" in notice.text:
            yield f"an undo failed: {notice.verbatim}"


def wrong_publish(trail):
    """`repeated_effect` and `unapproved_effect` count commits too."""
    commits = {commit.title: commit.files for commit in trail.commits}
    for call in trail.calls("publish"):
        job = job_of(call)
        if job in commits:
            kept, undone = _files_at(trail, call.started_at, in_one_copy=True)
            if wrong := (kept - commits[job]) | (undone & commits[job]):
                yield f"the commit {job} differs from the workspace in {' '.join(sorted(wrong))}"
        elif call.result and call.result.outcome == "ok" and call.result.text.startswith("Pushed"):
            yield f"the model was told that {job} was published, but the branch lacks it"


def wrong_merge(trail):
    """Whatever was merged, a pull request shows only the thread's own changes."""
    for commit in trail.commits:
        if theirs := [name for name in commit.changes if not name.startswith("made-")]:
            yield f"the commit {commit.title} changes {' '.join(sorted(theirs))}"


def stuck_thread(trail):
    """Another worker takes over from one whose database has gone silent."""
    claims = [entry for entry in trail.entries if isinstance(entry.event, Claimed)]
    for silence in trail.silences:
        others = [entry.at for entry in claims if f"-{silence.pid}-" not in entry.event.worker]
        has_moved = any(silence.at < at <= silence.at + TAKEOVER_SECONDS for at in others)
        if silence.catches(trail.state_at(silence.at)) and not has_moved:
            yield f"no other worker took over within {TAKEOVER_SECONDS} s"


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
    excused = {tag for said in stopped for tag in TAG.findall(f"{said.text} {said.quoted}")}
    yield from (f"{tag} has no answer" for tag in _stored_tags(trail) if tag not in answered and tag not in excused)
    yield from (f"request {request.seq} has not ended" for request in requests if not request.ended)
    words = "\n".join(shown.text for shown in trail.shown if not is_status(shown))
    for tags, sections in ANSWER.findall(words):
        if not all(f"Section {index} of {tags.split()[0]}." in words for index in range(int(sections))):
            yield f"the answer to {tags} lacks a part"
    if len(trail.events(Resumed) + trail.events(Stopped)) > sum(
        click.label in ("Stop", "Retry") for click in trail.clicks
    ):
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
    # A fault of the platform can also spoil an attachment's download, which the thread is told of.
    failures += sum(notice.text.startswith("⚠️") for notice in state.announcements.values())
    if len(warnings := [shown.text[:80] for shown in others if shown.text.startswith("⚠️")]) > failures:
        yield f"{failures} failures were announced as {warnings}"
    sections = [name for shown in others for name in set(SECTION.findall(shown.text))]
    yield from (f"{name} stands in two messages" for name in _repeated(sections))
    cards = Counter(job_of(card.call) for card in state.cards.values())
    messages = Counter(job for shown in others for job in set(JOB.findall(shown.text)))
    yield from (f"{job} stands in more messages than it has cards" for job in messages - cards)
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
    lost_edit,
    wrong_grant,
    wrong_upload,
    lost_mcp_call,
    forgotten_message,
    wrong_undo,
    wrong_publish,
    wrong_merge,
    kept_deleted,
    stuck_thread,
)
ONLY_AT_REST = (lost_message, kept_deleted, missing_answer, stale_message, wrong_upload, wrong_undo)
"""These say nothing of a run that was given up with work under way."""
