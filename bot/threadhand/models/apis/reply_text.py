"""Reasoning and tool calls that a server has left in a reply's text."""

import json
import re
from collections.abc import Collection

from threadhand.models.apis.backend import Draft
from threadhand.models.quirks import CALL_MARKS, END_THINK, REASONING_TAGS, THINK

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.S)
_CALL_MARK = re.compile("|".join(map(re.escape, CALL_MARKS)))
_LONE_CLOSE = re.compile(f"^{END_THINK}|{END_THINK}$", re.M)
_ANYWHERE = (THINK, "<thought>")
"""These tags also count in the middle of a text. The others are too likely to be part of an answer there."""


class ThinkTags:
    """While a reply streams, reports the tagged reasoning at its start as thinking."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._closing = ""
        """The tag that will end the reasoning that is open."""
        self._held = ""
        self._has_thought = self._is_answering = False

    def feed(self, text: str) -> None:
        text, self._held = self._held + text, ""
        while text and not self._is_answering:
            text = self._inside(text) if self._closing else self._outside(text)
        self._draft.say(text)

    def _outside(self, text: str) -> str:
        start = text.lstrip()
        for opening, closing in REASONING_TAGS.items():
            if start.startswith(opening):
                self._closing, self._has_thought = closing, True
                return start.removeprefix(opening)
        if self._has_thought:
            text = start
        if any(opening.startswith(start) for opening in REASONING_TAGS):
            self._held = text
            return ""
        self._is_answering = True
        return text

    def _inside(self, text: str) -> str:
        thought, closed, rest = text.partition(self._closing)
        if closed:
            self._closing = ""
        else:
            # The end of this chunk may be the start of the closing tag.
            size = next(n for n in reversed(range(len(self._closing))) if thought.endswith(self._closing[:n]))
            thought, self._held = thought[: len(thought) - size], thought[len(thought) - size :]
        self._draft.think(thought)
        return rest

    def close(self) -> None:
        held, self._held = self._held, ""
        if not self._closing:
            self._draft.say(held)


def _outside_code(text: str) -> str:
    """The text with its code blanked out, so that offsets stay the same."""
    return _CODE.sub(lambda code: "_" * len(code[0]), text)


def without_reasoning(text: str) -> str:
    """The answer in a whole reply. Tags inside code are part of the answer."""
    tags = ThinkTags(draft := Draft(lambda _: None))
    tags.feed(text)
    tags.close()
    text = "".join(draft.text)
    prose = _outside_code(text)
    # Some chat templates put the opening tag in the prompt, so that only the closing one is in the reply.
    if (lone := _LONE_CLOSE.search(prose)) and THINK not in prose[: lone.start()]:
        text = text[lone.end() :].lstrip()
    for opening in _ANYWHERE:
        text = _without_blocks(text, opening, REASONING_TAGS[opening])
    return text


def _without_blocks(text: str, opening: str, closing: str) -> str:
    prose, kept, position = _outside_code(text), [], 0
    while (start := prose.find(opening, position)) >= 0 and (end := prose.find(closing, start)) >= 0:
        kept.append(text[position:start])
        position = end + len(closing)
    return "".join(kept) + text[position:]


def is_written_call(text: str, tools: Collection[str]) -> bool:
    """Whether the text is, or ends in, a call that the server did not parse. A call shown as code is an answer."""
    if not tools:
        return False
    text = text.strip()
    if mark := _CALL_MARK.search(_outside_code(text)):
        call = text[mark.start() :]
        is_whole_reply = not mark.start() and text.startswith("<tool_call>") and text.endswith("</tool_call>")
        return is_whole_reply or (call.endswith((">", "}", "]")) and any(name in call for name in tools))
    try:
        written = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if not isinstance(written, dict) or not written.keys() & {"arguments", "parameters"}:
        return False
    return any(written.get("name") == name for name in tools)
