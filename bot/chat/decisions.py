"""The five decisions, and who may make them. Each is checked against the very state that it is appended to."""

from collections.abc import Mapping
from typing import Literal

from bot.agent.events import Decided, Event, Granted
from bot.agent.policy.ruling import describe_rule
from bot.agent.rules import Choice
from bot.agent.work import Card, Request
from bot.chat.display import Button, Correction, Field, Form, Option, Response
from bot.chat.forms import Mistake, fields_of, values_of
from bot.chat.office import Refusal, Visit
from bot.chat.views.card import closing_of
from bot.chat.views.text import brief
from tools.secrets import MASK, mask
from tools.tool import Json

Typed = Mapping[str, str] | None
"""A form's values, or None for the click that opens it."""
SECOND_PERSON = "A second person must do that: you are one of those who {} (self_approval is off)."


def open_card(visit: Visit, seq: int, choice: Choice | None = None) -> Card:
    if not (card := visit.state.cards.get(seq)):
        raise Refusal("That card belongs to a conversation that was erased.")
    if not card.is_open:
        raise Refusal(f"That card is no longer open, so nothing was done. {closing_of(card)}.")
    if choice and (choice not in card.asked.choices or (card.asked.kind != "approval" and choice != "reply")):
        raise Refusal("This card does not offer that.")
    if choice in ("approve", "always", "edit") and not visit.roles.approver:
        raise Refusal("Only an approver may do that. You can reject it, or reply.")
    if choice in ("approve", "always"):
        require_second_person(visit, card.call.request)
        if _has_edited(visit, card):
            raise Refusal(SECOND_PERSON.format("edited this call"))
    return card


def require_second_person(visit: Visit, request: Request | None) -> None:
    if request and not visit.settings.self_approval and visit.person.id in request.requesters:
        raise Refusal(SECOND_PERSON.format("asked for this"))


def _has_edited(visit: Visit, card: Card) -> bool:
    return not visit.settings.self_approval and any(editor.id == visit.person.id for editor in card.call.editors)


def _holds_secret(visit: Visit, text: str) -> bool:
    return mask(text, visit.services.toolbox.secrets) != text


def _words(visit: Visit, typed: Mapping[str, str]) -> str:
    return mask((typed.get("text") or "").strip(), visit.services.toolbox.secrets)


async def approve(visit: Visit, seq: int, typed: Typed) -> Response:
    await visit.record(lambda: [Decided(open_card(visit, seq, "approve").seq, visit.person, "approve")])
    return None


async def reject(visit: Visit, seq: int, typed: Typed) -> Response:
    open_card(visit, seq, "reject")
    if typed is None:
        reason = Field("text", "Reason", required=False, multiline=True, hint="The model reads your reason.")
        return Form("Reject", visit.scene.action("reject", seq), (reason,), "Reject")
    await visit.record(lambda: [Decided(open_card(visit, seq).seq, visit.person, "reject", _words(visit, typed))])
    return None


async def reply(visit: Visit, seq: int, typed: Typed) -> Response:
    card, action = open_card(visit, seq, "reply"), visit.scene.action("reply", seq)
    if typed is None:
        hint = "The call does not run; the model gets this instead." if card.asked.kind == "approval" else ""
        return Form("Reply", action, (Field("text", "Your reply", multiline=True, hint=hint),), "Send")
    if not (text := _words(visit, typed)):
        return Correction("text", "The reply is empty.", Button("Reply", action))
    await visit.record(lambda: [Decided(open_card(visit, seq).seq, visit.person, "reply", text)])
    return None


async def choose(visit: Visit, seq: int, index: int) -> Response:
    text = (open_card(visit, seq).asked.preview.choices or ())[index]
    await visit.record(lambda: [Decided(open_card(visit, seq).seq, visit.person, "reply", text)])
    return None


async def always(visit: Visit, seq: int, typed: Typed) -> Response:
    card = open_card(visit, seq, "always")
    scopes, rule = {}, card.asked.rule
    if card.asked.blanket:
        scopes["request"] = "All sandboxed edits and commands, for this request"
    if rule:
        subject = brief(describe_rule(rule).removeprefix("allow "), 50)
        scopes["thread"] = f"{subject}, in this thread"
        if visit.roles.admin:
            scopes["channel"] = f"{subject}, in this {'channel' if visit.platform else 'folder'}"
    if typed is None:
        options = tuple(Option(label, scope, scope == next(iter(scopes))) for scope, label in scopes.items())
        field = Field("scope", "Allow without asking", options=options, hint="status lists grants, and revokes them.")
        return Form("Always allow", visit.scene.action("always", seq), (field,), "Allow")
    if (scope := typed.get("scope") or "") not in scopes:
        raise Refusal("You may not grant that. Only an admin grants a rule for the whole channel.")

    def events() -> list[Event]:
        request = open_card(visit, seq, "always").call.request
        covered = [
            other
            for other in request.open_cards
            if (other.asked.blanket if scope == "request" else other.asked.rule == rule)
            if other.asked.kind == "approval" and not _has_edited(visit, other)
        ]
        words = f"always allow {scopes[scope].lower() if scope == 'request' else scopes[scope]}"
        grant = [] if scope == "channel" else [Granted(visit.person, None if scope == "request" else rule)]
        return [*grant, *(Decided(each.seq, visit.person, "approve", words) for each in covered)]

    if scope == "channel":
        await visit.team.append(Granted(visit.person, rule, visit.thread.channel))
    await visit.record(events)
    return None


async def edit(visit: Visit, seq: int, typed: Typed) -> Response:
    card, context = open_card(visit, seq, "edit"), visit.state.context
    schemas = {tool.name: tool.parameters for tool in context.tools} if context else {}
    return await _fill(visit, card, "edit", schemas.get(card.call.name, {}), card.asked.arguments, typed)


async def fill(visit: Visit, seq: int, typed: Typed) -> Response:
    card = open_card(visit, seq)
    if card.asked.kind != "form":
        raise Refusal("This card does not offer that.")
    return await _fill(visit, card, "fill", card.asked.arguments, {}, typed)


async def decline(visit: Visit, seq: int, typed: Typed) -> Response:
    await visit.record(lambda: [Decided(open_card(visit, seq).seq, visit.person, "reject")])
    return None


async def _fill(visit: Visit, card: Card, verb: str, schema: Json, before: Json, typed: Typed) -> Response:
    action, is_edit = visit.scene.action(verb, card.seq), verb == "edit"
    if not is_edit and not schema.get("properties"):
        arguments: Json = {}
    elif typed is None:
        fields = fields_of(schema, before, visit.platform.limits.field_characters if visit.platform else 10**9)
        if any(_holds_secret(visit, field.value) for field in fields):
            raise Refusal(f"This call holds a secret, shown as {MASK}, so it cannot be edited. Reply instead.")
        submit = "Send" if not is_edit else "Save and run" if visit.settings.self_approval else "Save"
        return Form("Edit the call" if is_edit else "Details", action, fields, submit)
    elif secret := next((name for name, text in typed.items() if _holds_secret(visit, text or "")), None):
        problem = "This holds one of the bot's secrets, which would be stored and shown. Leave it out."
        return Correction(secret, problem, Button("Try again", action))
    else:
        try:
            arguments = values_of(schema, before, typed)
        except Mistake as mistake:
            return Correction(mistake.field, mistake.problem, Button("Try again", action))
    verdict: Literal["edit", "reply"] = "edit" if is_edit else "reply"
    await visit.record(lambda: [Decided(open_card(visit, card.seq).seq, visit.person, verdict, arguments=arguments)])
    return None
