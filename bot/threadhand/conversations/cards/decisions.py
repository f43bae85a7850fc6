"""The five decisions, and who may make them. Each is checked again inside the append, on the newest state."""

import sys
from collections.abc import Mapping
from typing import Literal

from threadhand.conversations.access import NotAnApprover
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.permissions import barred_from
from threadhand.policy.rules import Choice
from threadhand.session.events import Decided
from threadhand.session.request import Call, Card, Request
from threadhand.views.blocks import Button, Correction, Field, Form, Response
from threadhand.views.cards.card import closing_of, waiting_alike
from threadhand.views.cards.forms import Mistake, fields_of, values_of
from threadhand.views.text import brief
from threadhand_tools.text.secrets import MASK, mask
from threadhand_tools.tool import Json

FormValues = Mapping[str, str] | None
"""A form's values, or None for the click that opens it."""
SECOND_PERSON = "A second person must do that: you are one of those who {} (self_approval is off)."
TYPING_STEERS = "The model reads what you type. That counts as steering, so somebody else must approve the rework."


def known_card(context: ActionContext, seq: int) -> Card:
    if not (card := context.state.cards.get(seq)):
        raise Refusal("That card belongs to a conversation that was erased.")
    return card


def open_card(context: ActionContext, seq: int, choice: Choice | None = None) -> Card:
    card = known_card(context, seq)
    if not card.is_open:
        raise Refusal(f"That card is no longer open, so nothing was done. {closing_of(card)}.")
    if choice and (choice not in card.asked.choices or (card.asked.kind != "approval" and choice != "reply")):
        raise Refusal("This card does not offer that.")
    if choice == "approve" and (owner := card.asked.owner):
        if owner.id != context.person.id:
            name = brief(owner.name, 40)
            raise Refusal(f"Only {name} can approve that, as it uses their own account. To use yours, ask afresh.")
        context.require_no_undecided_message()
        return card
    if choice in ("approve", "always", "edit") and not context.roles.approver:
        raise NotAnApprover("Only an approver may do that. You can reject it, or reply.")
    if choice in ("approve", "always"):
        # Until then it is unknown whether the message's author has steered.
        context.require_no_undecided_message()
        require_second_person(context, card.call.request, card.call)
    return card


def require_second_person(context: ActionContext, request: Request | None, call: Call | None = None) -> None:
    if reason := barred_from(context.settings, context.state, request, call).get(context.person.id):
        raise Refusal(SECOND_PERSON.format(reason))


def _holds_secret(context: ActionContext, text: str) -> bool:
    return mask(text, context.secrets) != text


def words_of(context: ActionContext, typed: Mapping[str, str]) -> str:
    return mask((typed.get("text") or "").strip(), context.secrets)


def reason_form(context: ActionContext, title: str, action: str) -> Form:
    hint = _hint(context, "The model reads your reason.")
    return Form(title, action, (Field("text", "Reason", required=False, multiline=True, hint=hint),), "Reject")


def _hint(context: ActionContext, usual: str) -> str:
    """Warns whoever would stop being a second person by typing. Discord cuts a hint at 100 characters."""
    settings, state = context.settings, context.state
    if settings.self_approval or context.person.id in barred_from(settings, state, state.active):
        return usual
    return TYPING_STEERS if context.roles.approver else usual


async def approve(context: ActionContext, seq: int, typed: FormValues) -> Response:
    def decision() -> list[Decided]:
        call = open_card(context, seq, "approve").call
        is_barred = context.person.id in barred_from(context.settings, context.state, call.request, call)
        return [Decided(seq, context.person, "approve", only_as_owner=is_barred or not context.roles.approver)]

    await context.record(decision)
    return None


async def reject(context: ActionContext, seq: int, typed: FormValues) -> Response:
    open_card(context, seq, "reject")
    if typed is None:
        return reason_form(context, "Reject", context.view_context.action("reject", seq))
    await context.record(
        lambda: [Decided(open_card(context, seq).seq, context.person, "reject", words_of(context, typed))]
    )
    return None


async def reply(context: ActionContext, seq: int, typed: FormValues) -> Response:
    card, action = open_card(context, seq, "reply"), context.view_context.action("reply", seq)
    if typed is None:
        hint = "The call does not run; the model gets this instead." if card.asked.kind == "approval" else ""
        return Form("Reply", action, (Field("text", "Your reply", multiline=True, hint=_hint(context, hint)),), "Send")
    if not (text := words_of(context, typed)):
        return Correction("text", "The reply is empty.", Button("Reply", action))
    await context.record(lambda: [Decided(open_card(context, seq).seq, context.person, "reply", text)])
    return None


async def choose(context: ActionContext, seq: int, index: int) -> Response:
    text = (open_card(context, seq).asked.preview.choices or ())[index]
    await context.record(lambda: [Decided(open_card(context, seq).seq, context.person, "reply", text)])
    return None


async def edit(context: ActionContext, seq: int, typed: FormValues) -> Response:
    card, frozen = open_card(context, seq, "edit"), context.state.context
    schemas = {tool.name: tool.parameters for tool in frozen.tools} if frozen else {}
    return await _fill(context, card, "edit", schemas.get(card.call.name, {}), card.asked.arguments, typed)


async def fill(context: ActionContext, seq: int, typed: FormValues) -> Response:
    card = open_card(context, seq)
    if card.asked.kind != "form":
        raise Refusal("This card does not offer that.")
    return await _fill(context, card, "fill", card.asked.arguments, {}, typed)


async def decline(context: ActionContext, seq: int, typed: FormValues) -> Response:
    def decisions() -> list[Decided]:
        return [Decided(card.seq, context.person, "reject") for card in waiting_alike(open_card(context, seq))]

    await context.record(decisions)
    return None


async def _fill(
    context: ActionContext, card: Card, verb: str, schema: Json, before: Json, typed: FormValues
) -> Response:
    action, is_edit = context.view_context.action(verb, card.seq), verb == "edit"
    if not is_edit and not schema.get("properties"):
        arguments: Json = {}
    elif typed is None:
        fields = fields_of(schema, before, context.actor.field_characters or sys.maxsize)
        if any(_holds_secret(context, field.value) for field in fields):
            raise Refusal(f"This call holds a secret, shown as {MASK}, so it cannot be edited. Reply instead.")
        submit = "Send" if not is_edit else "Save and run" if context.settings.self_approval else "Save"
        return Form("Edit the call" if is_edit else "Details", action, fields, submit)
    elif secret := next((name for name, text in typed.items() if _holds_secret(context, text or "")), None):
        problem = "This holds one of the bot's secrets, which would be stored and shown. Leave it out."
        return Correction(secret, problem, Button("Try again", action))
    else:
        try:
            arguments = values_of(schema, before, typed)
        except Mistake as mistake:
            return Correction(mistake.field, mistake.problem, Button("Try again", action))
    verdict: Literal["edit", "reply"] = "edit" if is_edit else "reply"
    await context.record(
        lambda: [Decided(open_card(context, card.seq).seq, context.person, verdict, arguments=arguments)]
    )
    return None
