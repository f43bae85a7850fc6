"""A request's rounds with their text, arguments and results, a page at a time."""

import json
from collections.abc import Iterator
from itertools import islice

from bot.agent.work import Request
from bot.chat.display import Block, Bold, Button, Code, Message, line
from bot.chat.live import Live
from bot.chat.views.status import call_line
from bot.chat.views.text import brief, cut, fitted, visible
from bot.chat.views.view import Scene

MOST_STEPS = 12
FOOTER = line("Long texts are cut here; export has them whole.")


def details(scene: Scene, request: Request, start: int) -> Message:
    blocks: list[Block] = []
    for index, step in enumerate(islice(_steps(request), start, None), start):
        more = (Button("More", scene.action("details", request.seq, index)),)
        if blocks and (index - start == MOST_STEPS or not scene.fits(Message((*blocks, *step, FOOTER), more))):
            return fitted(Message((*blocks, FOOTER), more), scene.fits)
        blocks += step
    return fitted(Message((*blocks, FOOTER)), scene.fits)


def _steps(request: Request) -> Iterator[list[Block]]:
    for number, round in enumerate(request.rounds, 1):
        heading: list[Block] = [line(Bold(f"Round {number}"), " ", brief(round.reply.text, 300))]
        if not round.calls:
            yield heading
        for call in round.calls:
            arguments = call.made.arguments if call.edited is None else json.dumps(call.edited, ensure_ascii=False)
            result = [Code(cut(visible(call.result.text[:500]), 450))] if call.result else []
            yield [*heading, call_line(call, Live()), Code(cut(visible(arguments[:400]), 350) or "{}", "json"), *result]
            heading = []
