"""A request's rounds with their text, arguments and results, a page at a time."""

import json
from collections.abc import Iterator
from itertools import islice

from threadhand.session.request import Call, Request
from threadhand.views.blocks import Block, Bold, Button, Code, Message, line
from threadhand.views.status.live import LiveProgress
from threadhand.views.status.message import call_line, helper_call_line, receipt_line
from threadhand.views.text import brief, cut, fitted, visible
from threadhand.views.view import ViewContext

MAX_STEPS = 12
FOOTER = line("Long texts are cut here; export has them whole.")


def details(context: ViewContext, request: Request, start: int) -> Message:
    """The page that begins at step `start`, with a More button if steps are left."""
    heading = [line(receipt_line(request))] if request.ended and not start else []
    blocks: list[Block] = []
    for index, step in enumerate(islice(_steps(request), start, None), start):
        more = (Button("More", context.action("details", request.seq, index)),)
        if blocks and (
            index - start == MAX_STEPS or not context.fits(Message((*heading, *blocks, *step, FOOTER), more))
        ):
            return fitted(Message((*heading, *blocks, FOOTER), more), context.fits)
        blocks += step
    return fitted(Message((*heading, *blocks, FOOTER)), context.fits)


def _steps(request: Request) -> Iterator[list[Block]]:
    """The blocks of each call, each call of a helper, and each round without calls. A page holds whole steps."""
    for number, round in enumerate(request.rounds, 1):
        heading: list[Block] = [line(Bold(f"Round {number}"), " ", brief(round.reply.text, 300))]
        if not round.calls:
            yield heading
        for call in round.calls:
            arguments = call.made.arguments if call.edited is None else json.dumps(call.edited, ensure_ascii=False)
            result = call.result.text if call.result else None
            yield [
                *heading,
                call_line(call, LiveProgress()),
                *_approver(call),
                *_arguments_and_result(arguments, result),
            ]
            heading = []
            for called in call.helper_calls:
                yield [helper_call_line(called), *_arguments_and_result(called.arguments, called.result.text)]


def _approver(call: Call) -> list[Block]:
    is_approved = call.started and not (call.decision and call.decision.verdict == "edit")
    return [line(f"Approved by {brief(call.decider.name, 40)}")] if is_approved and call.decider else []


def _arguments_and_result(arguments: str, result: str | None) -> list[Block]:
    blocks: list[Block] = [Code(cut(visible(arguments[:400]), 350) or "{}", "json")]
    if result is not None:
        blocks.append(Code(cut(visible(result[:500]), 450)))
    return blocks
