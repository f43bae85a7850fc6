"""What a card says and offers, in chat and in the terminal alike."""

import json
import re
from collections.abc import Sequence
from typing import Literal

from threadhand.accounts.provider import connect_action
from threadhand.policy.rules import Choice
from threadhand.session.events import Readers
from threadhand.session.request import Card
from threadhand.views.blocks import Bold, Button, Line, Mono, Ping, Span, line
from threadhand.views.text import brief, count, tail, visible
from threadhand.views.view import ViewContext
from threadhand_tools.tool import FileChange

LABELS: dict[Choice, str] = {
    "approve": "Approve",
    "always": "Always allow",
    "edit": "Edit",
    "reject": "Reject",
    "reply": "Reply",
}
STYLES: dict[Choice, Literal["primary", "danger"]] = {"approve": "primary", "reject": "danger"}
REQUEST_GRANT = "Allow all for this request"
GRANTED_FOR_REQUEST = "always allow all sandboxed edits and commands, for this request"
"""The text of a decision that came with the grant for the request. The audit shows it."""
MAX_INLINE = 12_000
MAX_REASON = 220
MAX_PINGS = 10
MAX_EVIDENCE = 320
SHOWN_WARNINGS = 3
SHOWN_FILES = 8
_READERS: dict[Readers, str] = {
    "members": "",
    "guests": ", guests included",
    "outsiders": ", including people of another organisation",
    "unknown": ", which may include guests",
}
_DOUBLE_QUOTES = re.compile("[\"“”„‟″‶ʺ˝ˮ❝❞〝〞〟＂]|['‘’′`´]{2,}")


def reason_of(card: Card) -> list[Line]:
    """The last paragraph that the model wrote with the call. It does not describe a call that somebody has edited."""
    words = card.call.reply.text.strip().rpartition("\n\n")[2].strip()
    if not words or card.asked.kind != "approval" or card.asked.arguments != card.call.original:
        return []
    # With a closing quote of its own, the model could go on as if the bot were speaking.
    return [line("The agent says: “", _DOUBLE_QUOTES.sub("'", brief(words, MAX_REASON)), "”")]


def body_of(card: Card) -> tuple[str, str]:
    """The text to approve, and its language."""
    preview = card.asked.preview
    if preview.body or card.asked.kind != "approval":
        return preview.body, preview.language
    return json.dumps(card.asked.arguments, ensure_ascii=False, indent=2), "json"


def facts_of(card: Card) -> list[Line]:
    """What is asked for, where, and what to beware of."""
    asked, preview, name = card.asked, card.asked.preview, Mono(brief(card.call.name, 64))
    if asked.kind != "approval":
        return [line("From ", name)] if asked.kind == "form" else []
    if preview.command:
        where = "" if preview.folder in ("", ".") else visible(preview.folder).replace("\n", "␊")
        subject = line(name, " in ", Mono(where) if where else "the workspace")
    elif preview.changes:
        subject = line(name, " ", _total(preview.changes))
    else:
        subject = line(name, " ", brief(preview.summary, 200))
    return [subject, *evidence_of(card), *_file_lines(preview.changes), *cautions_of(card)]


def evidence_of(card: Card) -> list[Line]:
    return [line(Mono(brief(text, MAX_EVIDENCE))) for text in card.asked.preview.evidence]


def _total(changes: Sequence[FileChange]) -> str:
    added, removed = sum(each.added or 0 for each in changes), sum(each.removed or 0 for each in changes)
    return count(len(changes), "file") + (f", +{added:,} −{removed:,}" if len(changes) > 1 else "")


def _file_lines(changes: Sequence[FileChange]) -> list[Line]:
    lines = []
    for change in changes[:SHOWN_FILES]:
        counts = "binary" if change.added is None else f"+{change.added:,} −{change.removed:,}"
        lines.append(line("• ", tail(brief(change.path, 500), 60), f" {counts}"))
    if hidden := changes[SHOWN_FILES:]:
        lines.append(line(f"• and {count(len(hidden), 'more file')}"))
    return lines


def cautions_of(card: Card) -> list[Line]:
    asked, facts = card.asked, _account_lines(card)
    if asked.hosts:
        # Never shortened: each of these is approved by the click.
        facts.append(line("🌐 Wants to reach: ", Mono(visible(", ".join(asked.hosts)))))
    facts += [line("⚠️ ", Bold(brief(warning, 220))) for warning in asked.warnings[:SHOWN_WARNINGS]]
    if hidden := asked.warnings[SHOWN_WARNINGS:]:
        facts.append(line("⚠️ ", Bold(f"And {count(len(hidden), 'more warning')}.")))
    if asked.note:
        facts.append(line(brief(asked.note, 300)))
    return facts


def _account_lines(card: Card) -> list[Line]:
    asked, name, lines = card.asked, brief(card.call.request.asker.name, 40), []
    if asked.preview.account:
        lines.append(line(f"👤 With {name}'s own account: {brief(asked.preview.account, 100)}"))
    if asked.owner and asked.preview.account:
        lines.append(
            line("👁️ ", Bold(f"Everybody who can read this thread will see the result{_READERS[asked.readers]}."))
        )
    return lines


def waiting_alike(card: Card) -> list[Card]:
    """The open cards that this open one stands for. One Connect card serves all the calls that wait for its service."""
    provider = card.asked.provider
    return [each for each in card.call.request.open_cards if each.asked.provider == provider] if provider else [card]


def buttons_of(context: ViewContext, card: Card) -> tuple[Button, ...]:
    asked = card.asked
    if asked.kind == "connect":
        connect = Button("Connect", connect_action(context.session, asked.provider), "primary")
        return connect, Button("Decline", context.action("decline", card.seq))
    if asked.kind == "form":
        fill = Button("Fill in", context.action("fill", card.seq), "primary")
        return fill, Button("Decline", context.action("decline", card.seq))
    if asked.kind == "question":
        choices = enumerate(asked.preview.choices or ())
        answers = (Button(brief(text, 75), context.action("choose", card.seq, index)) for index, text in choices)
        return (*answers, Button("Reply", context.action("reply", card.seq)))
    buttons = []
    for choice in (choice for choice in LABELS if choice in asked.choices):
        if choice == "always" and asked.blanket:
            buttons.append(Button(REQUEST_GRANT, context.action("grant", card.seq)))
        if choice != "always" or asked.rule or asked.hosts:
            action = context.action(choice, card.seq)
            buttons.append(Button(LABELS[choice], action, STYLES.get(choice, "plain")))
    return tuple(buttons)


def closing_of(card: Card) -> str:
    """Why the card is no longer open."""
    if not (decision := card.decision):
        if card.asked.kind == "form":
            return "⏹️ Closed without an answer"
        if card is not card.call.card:
            return "↪️ Asked one by one below"
        if card.call.is_overtaken:
            return "⏹️ Closed: a newer message came first"
        return f"⏹️ Closed: the run {'was stopped' if card.call.request.stopped_by else 'went on without it'}"
    name = brief(decision.by.name, 40)
    words = f": {brief(decision.text, 150)}" if decision.text else ""
    match decision.verdict:
        case "approve" if card.asked.kind == "connect":
            return f"🔗 {name} {decision.text}"
        case "approve" if decision.text == GRANTED_FOR_REQUEST:
            return f"✅ Approved by {name}, with all sandboxed edits and commands of this request"
        case "approve":
            return f"✅ Approved by {name}{words}"
        case "edit":
            return f"✏️ Edited by {name} to {brief(json.dumps(decision.arguments, ensure_ascii=False), 170)}"
        case "reject":
            return f"❌ {'Declined' if card.asked.kind in ('form', 'connect') else 'Rejected'} by {name}{words}"
        case "reply":
            return f"💬 Answered by {name}{words}"


def heading_of(card: Card) -> str:
    if card.asked.kind == "connect":
        return "🔗 Connect your account"
    if card.asked.kind != "approval":
        return "❓ A question" if card.asked.kind == "question" else "📝 A tool asks for details"
    calls, position = card.call.reply.calls, card.call.position
    owner = f" from {brief(card.asked.owner.name, 40)}" if card.asked.owner else ""
    return f"🔐 Approval needed{owner}" + (f" (call {position + 1} of {len(calls)})" if len(calls) > 1 else "")


def pings(ids: Sequence[str]) -> list[Span]:
    return [span for id in [id for id in ids if id != "*"][:MAX_PINGS] for span in (" ", Ping(id))]
