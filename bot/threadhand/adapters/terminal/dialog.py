"""Puts cards, forms and pickers to the person, and presses the same buttons as a chat platform would."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from threadhand.adapters.terminal.ansi import Ansi, put
from threadhand.conversations.api import Conversations
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.session.events import NOBODY, Decided
from threadhand.session.request import Card
from threadhand.views.blocks import Button, Correction, Field, Form, Message, Option, Response
from threadhand.views.cards.card import body_of, buttons_of, facts_of, heading_of
from threadhand.views.text import visible
from threadhand_tools.text.secrets import mask

KEYS = {
    "approve": "y",
    "grant": "t",
    "always": "a",
    "edit": "e",
    "reject": "n",
    "reply": "r",
    "fill": "y",
    "decline": "n",
    "connect": "c",
}
WORDS = {"yes": "y", "no": "n"}
CARD_MARGIN = 8
UNATTENDED = {
    "approval": (
        "It needs approval, and there is no terminal to ask in. The person can run the task in a terminal, add an "
        "allow rule to the settings, or pass --approval-mode auto, in which only risky calls still ask."
    ),
    "question": "There is no terminal to ask in. Make a sensible assumption and say so, or end with your question.",
    "form": "There is no terminal to ask in.",
    "connect": "It needs the person's own account, which they can connect in `threadhand chat`.",
}


class Interrupted(Exception):
    """Ctrl-C or Ctrl-D at a prompt."""


class Keyboard(Protocol):
    async def read(self, label: str, default: str = "", *, multiline: bool = False) -> str:
        """Raises `Interrupted`."""
        ...


async def turn_down(context: ActionContext, card: Card) -> None:
    decision = Decided(card.seq, NOBODY, "reject", UNATTENDED[card.asked.kind])
    await context.record(lambda: [decision] if card.is_open else [])


class Dialog:
    def __init__(self, conversations: Conversations, context: ActionContext, keyboard: Keyboard) -> None:
        self._conversations = conversations
        self._context, self._keyboard, self._ansi = context, keyboard, Ansi.of(sys.stderr)

    async def decide(self, card: Card) -> None:
        """Asks until the card is decided. Ctrl-C raises `Interrupted`, but in a form it only leaves the form."""
        ansi, (body, language) = self._ansi, body_of(card)
        body = visible(mask(body, self._context.services.shared_tools.secrets))
        subject, *cautions = [ansi.block(fact) for fact in facts_of(card)] or [""]
        width, height = shutil.get_terminal_size()
        if sum(len(row) // width + 1 for row in body.expandtabs().split("\n")) > height - CARD_MARGIN:
            cautions.insert(0, ansi.paint("It is longer than the screen: scroll up to read all of it.", "yellow"))
        # Warnings come last, where a long body cannot push them off the screen.
        _say("", ansi.paint(heading_of(card), "bold"), *filter(None, [subject]), ansi.quote(body, language), *cautions)
        while card.is_open:
            if card.asked.kind == "question":
                await self._answer(card)
            else:
                await self._follow((await self._pick_button(buttons_of(self._context.view_context, card))).action)

    async def offer(self, message: Message) -> None:
        """What a command's answer lets the person do next. Enter declines."""
        for picker in message.pickers:
            if not picker.multiple and (value := await self._pick(picker.placeholder, picker.options, required=False)):
                await self._follow(picker.action, [value])
        for button in message.buttons:
            if (await self._keyboard.read(f"{button.label}? [y/N] ")).strip().lower() in ("y", "yes"):
                await self._follow(button.action)
                return

    async def _answer(self, card: Card) -> None:
        *choices, reply = buttons_of(self._context.view_context, card)
        texts = card.asked.preview.choices or ()
        self._list(texts)
        typed = await self._keyboard.read(
            "A number, or your own answer: " if texts else "Your answer: ", multiline=True
        )
        # Among choices that are numbers themselves, 2 means "2".
        index = None if typed.strip() in texts else _index(typed, len(choices))
        if index is not None:
            await self._press(choices[index].action)
        elif typed.strip():
            await self._press(reply.action, form={"text": typed})

    async def _pick_button(self, offered: Sequence[Button]) -> Button:
        by_key = {KEYS[button.action.partition(":")[0]]: button for button in offered}
        by_word = {button.label.lower().split()[0]: button for button in offered}
        _say("  ".join(f"{self._ansi.paint(f'[{key}]', 'bold')} {button.label}" for key, button in by_key.items()))
        while True:
            typed = (await self._keyboard.read("Your choice: ")).strip().lower()
            if button := by_key.get(WORDS.get(typed, typed)) or by_word.get(typed):
                return button
            _say(f"Type one of {', '.join(by_key)}, or press Ctrl-C to stop the run.")

    async def _follow(self, action: str, picked: Sequence[str] = ()) -> None:
        try:
            response = await self._press(action, picked)
            while isinstance(response, Form):
                response = await self._fill(response)
            if isinstance(response, Message):
                _say(self._ansi.message(response))
                await self.offer(response)
        except Refusal as refusal:
            _say(self._ansi.paint(str(refusal), "yellow"))
        except Interrupted:
            _say("Left the form.")

    async def _fill(self, form: Form) -> Response:
        values = {field.name: await self._ask(field) for field in form.fields}
        while isinstance(response := await self._press(form.action, form=values), Correction):
            _say(self._ansi.paint(response.problem, "yellow"))
            field = next(field for field in form.fields if field.name == response.field)
            values[field.name] = await self._ask(replace(field, value=values[field.name]))
        return response

    async def _ask(self, field: Field) -> str:
        label = field.label + ("" if field.required else " (optional)")
        if field.hint:
            _say(self._ansi.paint(field.hint, "dim"))
        if field.options:
            return await self._pick(label, field.options, required=field.required)
        return await self._keyboard.read(f"{label}: ", field.value, multiline=field.multiline)

    async def _pick(self, label: str, options: Sequence[Option], *, required: bool) -> str:
        self._list([option.label for option in options])
        chosen = next((number for number, option in enumerate(options, 1) if option.chosen), None)
        enter = f" [{chosen}]" if chosen else "" if required else " [Enter for none]"
        while True:
            typed = (await self._keyboard.read(f"{label}{enter}: ")).strip() or str(chosen or "")
            if (index := _index(typed, len(options))) is not None:
                return options[index].value
            if named := next((option for option in options if option.label.lower() == typed.lower()), None):
                return named.value
            if not typed and not required:
                return ""
            _say(f"Type a number from 1 to {len(options)}.")

    def _list(self, labels: Sequence[str]) -> None:
        for number, label in enumerate(labels, 1):
            _say(f"{self._ansi.paint(f'[{number}]', 'bold')} {visible(' '.join(label.split()))}")

    async def _press(self, action: str, picked: Sequence[str] = (), form: Mapping[str, str] | None = None) -> Response:
        context = self._context
        return await self._conversations.decide(context.actor, context.thread, action, picked=picked, form=form)


def _index(typed: str, most: int) -> int | None:
    return {str(index + 1): index for index in range(most)}.get(typed.strip())


def _say(*styled: str) -> None:
    put("\n".join(styled), sys.stderr)
