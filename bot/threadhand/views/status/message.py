"""The status message, which ends as the receipt."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

from threadhand.session.events import Finished, HelperCalled
from threadhand.session.messages import total_usage
from threadhand.session.request import Call, Request, Round
from threadhand.views.blocks import Block, Button, Code, Line, Markdown, Message, Mono, line
from threadhand.views.status.checklist import checklist_lines
from threadhand.views.status.live import LiveProgress
from threadhand.views.text import brief, count, dollars, duration, fitted, spending, tail, visible
from threadhand.views.view import View, ViewContext
from threadhand_tools.tool import CHECK_FAILED
from threadhand_tools.workspace.undo.refs import describe_path

Shorten = Callable[[str], str]
"""Applied to a call's summary before it is cut."""

SHOWN_CALLS = 8
CALLS_IN_RECEIPT = 5
MARKS = {"ok": "✓", "replied": "↵", "failed": "✗", "invalid": "✗", "denied": "⊘", "rejected": "⊘", "cancelled": "⊘"}
OUTCOMES = {
    "failed": "failed",
    "invalid": "refused",
    "denied": "denied by a rule",
    "cancelled": "cancelled",
    "postponed": "postponed",
    "unknown": "interrupted, outcome unknown",
}
FILE_TOOLS = ("write_file", "edit_file", "apply_patch")
VERDICTS = {"approve": "approved", "edit": "edited", "reject": "rejected", "reply": "answered"}
ENDINGS = {"answered": "✅ Done", "stopped": "⏹️ Stopped", "failed": "⚠️ Failed"}


def status_views(context: ViewContext, request: Request) -> list[View]:
    """One message for the request, or with `status = "round"` one for each round. The last becomes the receipt."""
    key = f"s{request.seq}"
    # A request keeps the form that it began with, even if the setting has changed since.
    if key in context.posted or (context.settings.status == "request" and f"{key}.0" not in context.posted):
        return [_current(context, request, key, request.taken_up, request.rounds)]
    rounds = request.rounds
    last_round_is_current = bool(request.open_calls or request.final_reply)
    past = len(rounds) - 1 if last_round_is_current else len(rounds)
    starts = [request.taken_up, *(round.seq for round in rounds)]
    views = [_past(context, f"{key}.{index}", starts[index], index, rounds[index]) for index in range(past)]
    # The next round's message follows the cards of the round before it.
    earlier_calls = rounds[past - 1].calls if past else []
    after = max([starts[past], *(card.seq for call in earlier_calls for card in call.cards)])
    return [*views, _current(context, request, f"{key}.{past}", after, rounds[past:])]


def _past(context: ViewContext, key: str, seq: int, index: int, round: Round) -> View:
    def parts(refusal: str) -> list[Message]:
        blocks = (line(f"Round {index + 1}"), *_words(round.reply.text), *_call_lines(context, [round]))
        return [fitted(Message(blocks), context.fits)]

    return View(key, seq, "past", parts)


def _current(context: ViewContext, request: Request, key: str, seq: int, rounds: Sequence[Round]) -> View:
    def parts(refusal: str) -> list[Message]:
        message = _receipt(context, request, rounds) if request.ended else _progress(context, request, rounds)
        return [fitted(message, context.fits)]

    if request.ended:
        offers = len(_receipt_buttons(context, request))
        return View(key, seq, f"ended {request.pauses[-1].seq} {offers} {request.undone}", parts)
    if _is_waiting(request, context.live):
        return View(key, seq, f"waiting {request.open_cards[0].seq} {len(request.open_cards)}", parts, "paced")
    return View(key, seq, "", parts, "live")


def _is_waiting(request: Request, live: LiveProgress) -> bool:
    """Whether the request waits for a person, with no call running meanwhile."""
    cards = request.open_cards
    running = (call.started or live.shows(call) for call in request.open_calls)
    return bool(cards) and not any(running)


def _progress(context: ViewContext, request: Request, rounds: Sequence[Round]) -> Message:
    live = context.live
    model_is_replying = not request.open_calls and not request.final_reply
    number = len(request.rounds) + (1 if model_is_replying else 0)
    cost = total_usage(request.usage).cost if request.usage else None
    if request.stopped_by:
        head = ["⏹️ Stopping"]
    elif _is_waiting(request, live):
        cards = request.open_cards
        others = {"question": "an answer", "connect": "an account to be connected"}
        wanted = others.get(cards[0].asked.kind) or count(len(cards), "approval")
        head = [f"⏸️ Round {number}", f"waiting for {wanted}"]
    else:
        seconds = request.elapsed(time.time())
        head = [f"⏳ Round {number}", f"{seconds:.0f} s" if seconds < 60 else duration(seconds)]
    if cost is not None:
        head.append(dollars(cost))
    blocks: list[Block] = [line(" · ".join(head), *context.page_link("Follow"))]
    blocks += checklist_lines(request.checklist)
    blocks += _call_lines(context, rounds)
    if output := live.newest_output(request):
        blocks.append(Code(tail(visible("\n".join(output.splitlines()[-5:])), 300)))
    if live.note:
        blocks.append(line(brief(live.note, 300)))
    elif live.thinking and not live.text.strip():
        blocks.append(line("💭 ", tail(" ".join(live.thinking.split()), 160)))
    is_on_card = any(card.asked.kind == "approval" for card in request.open_cards)
    blocks += _words(live.text or (request.rounds[-1].reply.text if request.open_calls and not is_on_card else ""))
    return Message(tuple(blocks), (Button("Stop", context.action("stop", request.seq), "danger"),))


def _words(text: str) -> list[Block]:
    return [Markdown(tail(text.strip(), 500))] if text.strip() else []


def receipt_line(request: Request, *, short: bool = False) -> str:
    """`short` leaves out the tokens where the cost is known, so that the line fits a phone."""
    assert request.ended
    head = ENDINGS.get(request.ended.reason, "⏸️ Paused")
    if request.ended.reason == "answered" and (request.is_unfinished or _failed_publish(request)):
        head = "💬 Answered"
    if request.stopped_by and request.ended.reason == "stopped":
        head += f" by {brief(request.stopped_by.name, 40)}"
    spent = spending(request.usage)
    if short and request.usage and total_usage(request.usage).cost is not None:
        spent = spent[-1:]
    return " · ".join([head, count(len(request.rounds), "round"), duration(request.elapsed()), *spent])


def _failed_publish(request: Request) -> Finished | None:
    """The result of the last publish, if that failed. A refusal raises no card, so nothing else tells people of it."""
    results = [call.result for round in request.rounds for call in round.calls if call.name == "publish"]
    last = results[-1] if results else None
    return last if last and last.outcome in ("failed", "invalid") else None


def _failed_checks(request: Request) -> list[str]:
    """For the last publish to each branch. Its card said so, but shrinks to one line once it is approved."""
    pushes = {
        (pushed.repository, pushed.branch): call.card.asked.preview.evidence
        for round in request.rounds
        for call in round.calls
        if call.card and call.result and (pushed := call.result.pushed)
    }
    lines = (text for evidence in pushes.values() for text in evidence)
    return [text.removeprefix(CHECK_FAILED).strip() for text in lines if text.startswith(CHECK_FAILED)]


def receipt_notes(request: Request, shorten: Shorten = str) -> list[Line]:
    notes = []
    if request.irreversible:
        notes.append(line("Changes were not tracked, so they cannot be undone. diff says why."))
    files = [path for path in request.files if not describe_path(path)]
    refs = list(filter(None, map(describe_path, request.files)))
    undone = f", then undone{' as far as possible' * request.undone_in_part}" if request.undone else ""
    for head, changed in ((f"{count(len(files), 'file')} changed", files), ("Changed in git", refs)):
        if changed:
            names = ", ".join(brief(name, 40) for name in changed[:5]) + (", …" if len(changed) > 5 else "")
            notes.append(line(f"{head}{undone}: {names}"))
    if dropped := request.dropped_calls:
        listing = ", ".join(f"{brief(call.name, 64)} {_summary(call, shorten)}".strip() for call in dropped)
        notes.append(line(f"⚠️ Not run, because a newer message came first: {brief(listing, 200)}"))
    if failed := _failed_publish(request):
        cause = failed.text.partition("\n")[0].partition(". ")[0].removeprefix("Not published: ")
        notes.append(line(f"⚠️ The last publish failed: {brief(shorten(cause), 200)}"))
    for failure in _failed_checks(request):
        notes.append(line(f"⚠️ Published, though the check failed {brief(shorten(failure), 200)}"))
    if left := request.open_steps:
        notes.append(line(f"⚠️ {count(len(left), 'step')} of the plan not done"))
    approved: dict[str, Counter[str]] = {}
    for call in (call for round in request.rounds for call in round.calls if call.started):
        if call.decider:
            approved.setdefault(call.decider.name, Counter())[call.name] += 1
    for name, tools in approved.items():
        listing = ", ".join(tool + (f" ×{times}" if times > 1 else "") for tool, times in tools.items())
        notes.append(line(f"Approved by {brief(name, 40)}: {brief(listing, 150)}"))
    return notes


def _receipt(context: ViewContext, request: Request, rounds: Sequence[Round]) -> Message:
    blocks = (
        line(receipt_line(request, short=True), *context.page_link("Open")),
        *receipt_notes(request, context.without_server_paths),
        *checklist_lines(request.checklist),
        *_receipt_calls(context, rounds),
    )
    return Message(blocks, _receipt_buttons(context, request))


def _receipt_calls(context: ViewContext, rounds: Sequence[Round]) -> list[Line]:
    calls = [call for round in rounds for call in round.calls if _belongs_on_receipt(call)]
    lines = [call_line(call, LiveProgress(), context.without_server_paths) for call in calls[-CALLS_IN_RECEIPT:]]
    hidden = len(calls) - len(lines)
    return [line(f"… {count(hidden, 'earlier call')}"), *lines] if hidden else lines


def _belongs_on_receipt(call: Call) -> bool:
    """What went wrong, and what neither a card nor the list of files tells. Details has every call."""
    if not call.result:
        return False
    if not call.started and not call.helper_calls:
        return call.result.outcome in ("denied", "rejected", "postponed") or (
            call.result.outcome == "cancelled" and not call.card
        )
    is_listed = call.name in FILE_TOOLS and bool(call.request.files)
    has_gone_on = call.result.running and not (call.process_end and call.process_end.exit_code == 0)
    return call.result.outcome != "ok" or has_gone_on or not (call.card or is_listed)


def _receipt_buttons(context: ViewContext, request: Request) -> tuple[Button, ...]:
    labels = ["Details"] if request.rounds else []
    if request.snapshot and request.files and request is context.state.undoable:
        labels += ["Diff", "Undo"]
    return tuple(Button(label, context.action(label.lower(), request.seq)) for label in labels)


def _call_lines(context: ViewContext, rounds: Sequence[Round]) -> list[Line]:
    """The newest calls, oldest first, after a line that counts the others."""
    last = rounds[-1].calls if rounds else []
    if len(last) > SHOWN_CALLS:
        # In a reply with many calls, show those from the first unfinished one on, not the reply's last.
        first_open = next((index for index, call in enumerate(last) if not call.result), len(last))
        start = min(first_open, len(last) - SHOWN_CALLS)
        calls = last[start : start + SHOWN_CALLS]
    else:
        newest_first = (call for round in reversed(rounds) for call in reversed(round.calls))
        calls = list(islice(newest_first, SHOWN_CALLS))[::-1]
    # A call that waits for a person is on its card.
    shown = [call for call in calls if not (call.card and call.card.is_open)]
    lines = [call_line(call, context.live, context.without_server_paths) for call in shown]
    hidden = sum(not (call.card and call.card.is_open) for call in last) - len(shown)
    if hidden := hidden + sum(len(round.calls) for round in rounds[:-1]):
        lines.insert(0, line(f"… {count(hidden, 'other call')}"))
    return lines


def mark_of(result: Finished) -> str:
    """A command that still runs has earned no tick."""
    if result.running and result.outcome == "ok":
        return "▸"
    return "·" if result.outcome == "postponed" else MARKS.get(result.outcome, "?")


def call_line(call: Call, live: LiveProgress, shorten: Shorten = str) -> Line:
    facts = []
    if result := call.result:
        mark = mark_of(result)
        if result.running and (end := call.process_end):
            mark = "✓" if end.exit_code == 0 else "✗" if end.exit_code else "⏹"
            facts.append("ended" if end.exit_code is None else f"exit code {end.exit_code}")
        elif result.running:
            facts.append("left running")
        elif result.outcome in ("ok", "failed") and result.seconds >= 1:
            facts.append(duration(result.seconds))
        if result.outcome in OUTCOMES:
            facts.append(OUTCOMES[result.outcome])
        # curl and its like exit with 0 when the proxy turns them down.
        if result.hosts_refused:
            facts.append(f"network refused: {brief(', '.join(result.hosts_refused), 60)}")
    elif call.started_at or live.shows(call):
        began = call.started_at or live.began[call.id]
        mark, facts = "▸", [f"{max(0, time.time() - began):.0f} s"]
    elif call.card and call.card.is_open:
        mark, facts = "⏸", ["waiting"]
    else:
        mark = "·"
    if call.helper_calls:
        facts.append(count(len(call.helper_calls), "call"))
    if (decision := call.decision) and decision.verdict != "approve":
        facts.append(f"{VERDICTS[decision.verdict]} by {brief(decision.by.name, 30)}")
    about = " · ".join(filter(None, [_summary(call, shorten), *facts]))
    return line(f"{mark} ", Mono(brief(call.name, 64) or "?"), " ", about)


def helper_call_line(called: HelperCalled) -> Line:
    result = called.result
    facts = [brief(result.summary, 70), OUTCOMES.get(result.outcome, "")]
    mark = mark_of(result)
    return line(f"↳ {mark} ", Mono(brief(called.tool, 64) or "?"), " ", " · ".join(filter(None, facts)))


def _summary(call: Call, shorten: Shorten) -> str:
    """The tool's own summary of the call. Until there is one, the call's first argument."""
    known = (call.result, call.started, call.card.asked.preview if call.card else None)
    if summary := next((each.summary for each in known if each and each.summary), ""):
        return brief(shorten(summary), 70)
    first = next(iter((call.arguments or {}).values()), "")
    return brief(shorten(first[:1_000] if isinstance(first, str) else json.dumps(first, ensure_ascii=False)), 70)
