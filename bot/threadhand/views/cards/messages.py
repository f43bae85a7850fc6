"""Cards as chat messages. An open one shows all of what will run, or has it attached. A closed one is a line."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial

from threadhand.session.request import Card
from threadhand.views.blocks import Block, Bold, Button, Code, Line, Message, Mono, line
from threadhand.views.cards.audience import audience_of
from threadhand.views.cards.card import (
    MAX_INLINE,
    REQUEST_GRANT,
    body_of,
    buttons_of,
    cautions_of,
    closing_of,
    evidence_of,
    facts_of,
    heading_of,
    pings,
    reason_of,
    waiting_alike,
)
from threadhand.views.cards.groups import STEERING_HINT, card_groups, in_full
from threadhand.views.text import brief, count, cut, fitted, visible
from threadhand.views.view import Part, View, ViewContext
from threadhand_tools.tool import File

OPEN_AT_ONCE = 5
EXTENSIONS = {"bash": "sh", "diff": "diff", "json": "json"}
OPENING_CHARACTERS = 300
SUBJECT_CHARACTERS = 60


def card_views(context: ViewContext, cards: Iterable[Card] | None = None) -> list[View]:
    """The views of all cards, or of the given ones. Only the first few open messages are shown at a time."""
    views, still_open = [], 0
    for group in card_groups(context.state.cards.values() if cards is None else cards, context.fits):
        key, seq = f"c{group[0].seq}", group[0].seq
        waiting = [card for card in group if card.is_open]
        if not waiting:
            version = "closed, can be raised" if calls_to_ask_again(context, group) else "closed"
            views.append(View(key, seq, version, partial(_closed, context, group), expendable=True))
            continue
        if waiting_alike(waiting[0])[0] is not waiting[0] and key not in context.posted:
            continue
        still_open += 1
        if still_open > OPEN_AT_ONCE and key not in context.posted:
            continue
        if len(group) == 1:
            views.append(View(key, seq, "open", partial(_open_alone, context, group[0])))
        else:
            views.append(View(key, seq, f"open {len(waiting)}", partial(_open_together, context, group)))
    return views


def calls_to_ask_again(context: ViewContext, group: Sequence[Card]) -> list[Card]:
    """The cards that a newer message closed, while their request is the thread's last and has been answered.

    An edited call is left out, because what would come back is the model's version, which somebody had replaced.
    """
    request = group[0].call.request
    if request is not context.state.latest or request.forgotten:
        return []
    if not request.ended or request.ended.reason != "answered":
        return []
    unedited = [card for card in group if card is card.call.card and card.call.is_overtaken and not card.call.editors]
    dropped = request.dropped_calls if unedited else []
    return [card for card in unedited if card.call in dropped]


def card_details(context: ViewContext, group: Sequence[Card]) -> Message:
    """What the message showed while it was open."""
    closings = [line(text) for text in dict.fromkeys(closing_of(card) for card in group if not card.is_open)]
    if len(group) > 1:
        return fitted(Message((*closings, *in_full(group))), context.fits)
    card = group[0]
    body, language = body_of(card)
    if len(body) <= MAX_INLINE and context.fits(whole := Message((*closings, *in_full(group)))):
        return whole
    notice = line("Too long to show here, but export has all of it. It begins:")
    blocks: tuple[Block, ...] = (*closings, *reason_of(card), *facts_of(card), notice, _opening(body, language))
    return fitted(Message(blocks), context.fits)


def _heading(context: ViewContext, card: Card, heading: str) -> Line:
    if card.asked.kind == "approval" and not (context.settings.self_approval or card.asked.owner):
        heading += " from a second person"
    return line(Bold(heading), *pings(audience_of(context, card)))


def _opening(body: str, language: str) -> Code:
    return Code(cut(visible(body[: OPENING_CHARACTERS + 1]), OPENING_CHARACTERS), language)


def _open_together(context: ViewContext, group: Sequence[Card], refusal: str) -> list[Part]:
    waiting = [card for card in group if card.is_open]
    span = (group[0].seq, group[-1].seq)
    buttons = [Button("Approve all", context.action("approve-all", *span), "primary")]
    if all(card.asked.blanket for card in waiting):
        buttons.append(Button(REQUEST_GRANT, context.action("grant", waiting[0].seq)))
    buttons.append(Button("Reject all", context.action("reject-all", *span), "danger"))
    buttons.append(Button("One by one", context.action("split", *span)))
    heading = _heading(context, group[0], f"🔐 Approval of {count(len(waiting), 'call')} needed")
    return [Message((heading, *in_full(waiting), STEERING_HINT), tuple(buttons))]


def _open_alone(context: ViewContext, card: Card, refusal: str) -> list[Part]:
    body, language = body_of(card)
    heading, buttons = _heading(context, card, heading_of(card)), buttons_of(context, card)
    hint = [STEERING_HINT] if card.asked.kind == "approval" else []
    if card.asked.kind == "connect":
        return [Message((heading, line(brief(body, 500))), buttons)]
    if len(body) <= MAX_INLINE and context.fits(whole := Message((heading, *in_full([card]), *hint), buttons)):
        return [whole]

    name = f"call-{card.seq}.{EXTENSIONS.get(language, 'txt')}"
    notice = f"Too long to show here ({count(len(body), 'character')}). All of it is in {name}, above."
    if refusal:
        notice = f"Too long to show, and attaching it failed, so it cannot be approved. {brief(refusal, 200)}"
        buttons = tuple(button for button in buttons if button.label in ("Reject", "Reply", "Decline"))
    heading = line(*heading.spans, *context.page_link("Review in the browser", f"/cards/{card.seq}"))
    tool, cautions = line(Mono(brief(card.call.name, 64))), cautions_of(card)
    longest_first: list[tuple[Block, ...]] = [
        (*reason_of(card), *facts_of(card), line(f"{notice} It begins:"), _opening(body, language), *hint),
        (tool, *evidence_of(card), *cautions, line(notice)),
        (tool, *evidence_of(card)[:1], *cautions[:1], line(notice)),
    ]
    messages = [Message((heading, *blocks), buttons) for blocks in longest_first]
    message = next(filter(context.fits, messages), messages[-1])

    def encode() -> bytes:
        # In pieces, since one long regular expression would hold up every other thread.
        where = f"# In {card.asked.preview.folder!r}\n" if card.asked.preview.folder not in ("", ".") else ""
        text = where + body
        return b"".join(visible(text[at : at + 100_000]).encode() for at in range(0, len(text), 100_000))

    async def attachment() -> File:
        return File(name, "text/plain", await asyncio.to_thread(encode))

    return [message] if refusal else [attachment, message]


def _closed(context: ViewContext, group: Sequence[Card], refusal: str) -> list[Part]:
    by_closing: dict[str, list[Card]] = {}
    for card in group:
        by_closing.setdefault(closing_of(card), []).append(card)
    lines = tuple(line(closing, " · ", _subject(context, cards)) for closing, cards in by_closing.items())
    first, buttons = group[0], []
    if calls_to_ask_again(context, group):
        buttons.append(Button("Ask again", context.action("again", first.seq), "primary"))
    is_short = len(first.asked.preview.body) <= SUBJECT_CHARACTERS
    is_all_said = first.asked.kind == "connect" or (first.asked.kind != "approval" and is_short)
    was_split = all(not card.decision and card is not card.call.card for card in group)
    if not is_all_said and not (was_split and len(group) > 1):
        buttons.append(Button("Details", context.action("card", first.seq)))
    return [fitted(Message(lines, tuple(buttons)), context.fits)]


def _subject(context: ViewContext, cards: Sequence[Card]) -> str | Mono:
    asked = cards[0].asked
    preview = asked.preview
    if len(cards) > 1:
        return count(len(cards), "call")
    if asked.kind != "approval":
        return brief(preview.summary if asked.kind == "connect" else preview.body, SUBJECT_CHARACTERS)
    about = count(len(preview.changes), "file") if preview.changes else preview.summary
    text = preview.command[:1_000] or f"{cards[0].call.name} {about}"
    return Mono(brief(context.without_server_paths(text), SUBJECT_CHARACTERS))
