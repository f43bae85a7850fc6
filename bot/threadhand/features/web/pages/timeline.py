"""A thread as a list of items. A page redraws an item when its version changes."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from threadhand.conversations.context import ActionContext
from threadhand.features.web import diffs
from threadhand.features.web.live import Streaming
from threadhand.session.events import Said
from threadhand.session.messages import total_usage
from threadhand.session.request import Call, Card, Request
from threadhand.session.state import State
from threadhand.views.blocks import Block, Button, Message, line
from threadhand.views.cards.card import body_of, cautions_of, closing_of, evidence_of, facts_of
from threadhand.views.cards.groups import card_groups, cards_of
from threadhand.views.cards.messages import card_views
from threadhand.views.notices import ending_views
from threadhand.views.status.message import call_line, receipt_line, receipt_notes, status_views
from threadhand.views.text import brief, count, dollars, duration
from threadhand.views.view import View, ViewContext
from threadhand_tools.text.secrets import mask

ITEMS_AT_ONCE = 120
MAX_INLINE_DIFF_LINES = 80
MAX_INLINE_BODY = 50_000
MARKS = {"✓": "ok", "✗": "failed", "⊘": "refused", "▸": "running", "○": "waiting", "↵": "answered"}

Values = dict[str, Any]


class Item(NamedTuple):
    seq: int
    key: str
    version: str
    kind: str
    """The macro in `items.html` that draws it."""
    values: Callable[[], Values]


@dataclass(frozen=True)
class Timeline:
    context: ViewContext

    @classmethod
    def of(cls, context: ActionContext, live: Streaming) -> "Timeline":
        # Chat holds back all but the first open cards, unless they are posted already.
        posted = {f"c{card.seq}" for card in context.state.active.open_cards} if context.state.active else ()
        return cls(replace(context.view_context, live=live, posted=posted))

    def page(self, before: int = 0) -> tuple[list[Item], int]:
        """The newest items ahead of a `seq`, and the `seq` that they start at. That is 0 if none come earlier."""
        state, start, size = self.context.state, 0, 0
        for request in reversed(state.requests):
            if size > ITEMS_AT_ONCE:
                break
            if not before or request.seq < before:
                size += 1 + len(request.rounds)
                start = 0 if request is state.requests[0] else request.seq
        found = [item for item in self.since(start, before) if not before or item.seq < before]
        if len(found) > ITEMS_AT_ONCE and found[-ITEMS_AT_ONCE].seq > found[0].seq:
            start = found[-ITEMS_AT_ONCE].seq
        return [item for item in found if item.seq >= start], start

    def since(self, start: int, before: int = 0) -> list[Item]:
        """`before` only spares the work on requests that begin later."""
        state = self.context.state
        found: list[Item] = []
        answers: set[int] = set()
        for request in reversed(state.requests):
            if request.ended and request.pauses[-1].seq < start:
                break
            answers |= request.answers
            if not before or request.seq < before:
                found += self._of_request(request)
        for seq, notice in state.announcements.items():
            if seq >= start:
                # The model's words must not look like the bot's own.
                kind = "answer" if seq in answers else "notice"
                found.append(self._item(seq, f"n{seq}", hash(notice.text), kind, partial(dict, notice=notice)))
        return sorted((item for item in found if item.seq >= start), key=lambda item: item.seq)

    @property
    def erasures(self) -> str:
        """Changes when text is erased. A page then drops the earlier items, which its stream does not cover."""
        return f"{self.context.state.last_redaction} {self.context.state.erased_at}"

    def _item(self, seq: int, key: str, version: object, kind: str, values: Callable[[], Values]) -> Item:
        return Item(seq, key, f"{self.context.state.last_redaction} {version}", kind, values)

    def _of_request(self, request: Request) -> Iterator[Item]:
        gone = request.forgotten
        for seq, said in (request.messages | request.asides).items():
            yield self._item(seq, f"m{seq}", gone, "said", partial(self._said, said, gone))
        for round in request.rounds:
            if round.reply.text.strip():
                yield self._item(round.seq, f"r{round.seq}", "", "reply", partial(dict, reply=round.reply))
            for call in round.calls:
                facts = (call.started, call.result, call.process_end, call.decision, call.card and call.card.is_open)
                version = f"{''.join('1' if each else '0' for each in facts)} {len(call.helper_calls)}"
                is_live = self.context.live.shows(call)
                yield self._item(round.seq, f"t{call.id}", f"{version} {is_live}", "call", partial(self._call, call))
        cards = cards_of(request)
        groups = card_groups(cards, self.context.fits)
        for group, view in zip(groups, card_views(self.context, cards), strict=False):
            yield self._item(view.seq, view.key, view.version, "card", partial(self.card, group, view))
        for view in ending_views(self.context, request):
            if not view.is_prose:
                yield self._item(view.seq, view.key, view.version, "pause", partial(_message, view))
        if request.ended:
            view = status_views(self.context, request)[-1]
            values = partial(self._receipt, request, view)
            yield self._item(request.pauses[-1].seq, f"s{request.seq}", view.version, "receipt", values)

    def _said(self, said: Said, is_forgotten: bool) -> Values:
        attached = re.compile(r"^\[Attached: \$SCRATCH/(.*)\]$\n?", re.MULTILINE)
        text = self.context.without_server_paths(said.text)
        words, names = attached.sub("", text).rstrip(), attached.findall(text)
        return {"said": said, "words": words, "attached": names, "is_forgotten": is_forgotten}

    def _call(self, call: Call) -> Values:
        mark, name, *about = call_line(call, self.context.live, self.context.without_server_paths).spans
        words = "".join(map(str, about)).strip()
        sign = str(mark).strip().replace("⏸", "○")
        is_running = not call.result and sign == "▸"
        return {
            "id": call.id,
            "mark": sign,
            "state": MARKS.get(sign, "unknown"),
            "name": getattr(name, "text", ""),
            # The seconds of a running call would stand still.
            "about": words.rpartition(" · ")[0] if is_running and words.endswith(" s") else words,
            "images": call.result.images if call.result else (),
        }

    def card(self, group: Sequence[Card], view: View) -> Values:
        message = _message(view)["message"]
        waiting = [card for card in group if card.is_open]
        return {
            "is_open": bool(waiting),
            "message": message,
            "buttons": [each for each in message.buttons if not each.action.startswith("card:")],
            "cards": [card_values(card) for card in waiting],
            "seqs": [card.seq for card in group],
        }

    def _receipt(self, request: Request, view: View) -> Values:
        buttons = _message(view)["message"].buttons
        return {
            "line": receipt_line(request),
            "notes": receipt_notes(request, self.context.without_server_paths),
            "steps": request.checklist,
            "buttons": [each for each in buttons if not each.action.startswith("details:")],
        }

    def status(self) -> Values:
        """What stands below the items while a request is under way."""
        request = self.context.state.active
        if not request:
            is_busy = bool(self.context.state.queued_commands)
            return {"state": "working" if is_busy else "", "words": "Working", "steps": (), "buttons": ()}
        facts = [count(len(request.rounds), "round")] if request.rounds else []
        if request.usage and (cost := total_usage(request.usage).cost) is not None:
            facts.append(dollars(cost))
        is_waiting = bool(request.open_cards) and not request.undecided
        doing = "Stopping" if request.stopped_by else "Waiting for a decision" if is_waiting else "Working"
        return {
            "state": "waiting" if is_waiting else "working",
            "words": " · ".join([doing, *facts]),
            "steps": request.checklist,
            "buttons": [Button("Stop", self.context.action("stop", request.seq), "danger")],
        }


def streamed(state: State, live: Streaming) -> tuple[str, str]:
    """The reply that the log lacks so far, and a line or two on what else goes on."""
    if not (request := state.active):
        return "", live.note if state.queued_commands else ""
    if request.open_calls or request.final_reply:
        return "", "\n".join(live.newest_output(request).splitlines()[-8:]) or live.note
    is_stored = bool(request.rounds) and live.whole.strip() == request.rounds[-1].reply.text.strip()
    text = "" if is_stored else live.whole
    return text, live.note or ("" if text else " ".join(live.thinking.split())[-200:])


def _message(view: View) -> Values:
    message = view.parts("")[-1]
    assert isinstance(message, Message)
    return {"message": message}


def cautions(card: Card) -> list[Block]:
    """Chat cuts warnings short. Here they are whole."""
    others = cautions_of(replace(card, asked=replace(card.asked, warnings=())))
    return [*(line("⚠️ ", brief(warning, 5_000)) for warning in card.asked.warnings), *others]


def card_values(card: Card) -> Values:
    body, language = body_of(card)
    preview = card.asked.preview
    is_long = len(body) > MAX_INLINE_BODY or (language == "diff" and body.count("\n") > MAX_INLINE_DIFF_LINES)
    return {
        "seq": card.seq,
        "is_approval": card.asked.kind == "approval",
        "subject": facts_of(card)[:1],
        "evidence": evidence_of(card),
        "cautions": cautions(card),
        "closing": "" if card.is_open else closing_of(card),
        "changes": preview.changes,
        "body": body,
        "language": language,
        "is_long": is_long,
    }


async def drawn(items: Sequence[Item], secrets: tuple[str, ...]) -> list[Values]:
    """Takes the items' values from the state, all in one step, so that a template can use them in another thread."""
    values = [{"key": item.key, "version": item.version, "kind": item.kind, **item.values()} for item in items]
    for card in (card for each in values for card in each.get("cards", ())):
        if card["language"] == "diff" and not card["is_long"]:
            card["sections"] = await asyncio.to_thread(diffs.parse, mask(card["body"], secrets))
    return values


def call_facts(call: Call) -> list[str]:
    facts = [duration(call.result.seconds)] if call.result and call.result.seconds else []
    if call.result and call.result.exit_code is not None:
        facts.append(f"exit code {call.result.exit_code}")
    if call.started and call.decider:
        facts.append(f"approved by {brief(call.decider.name, 40)}")
    if call.result and call.result.hosts_reached:
        facts.append(f"reached {', '.join(call.result.hosts_reached)}")
    if call.result and call.result.hosts_refused:
        facts.append(f"refused {', '.join(call.result.hosts_refused)}")
    return facts
