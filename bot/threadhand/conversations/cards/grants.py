"""Always allow: the grants that a card offers, and giving one."""

from threadhand.conversations.cards.decisions import FormValues, open_card
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.policy.holdings import holdings_of
from threadhand.policy.permissions import barred_from
from threadhand.policy.rules import describe_rule
from threadhand.session.events import EVERY_CHANNEL, Asked, Decided, Event, Granted, HostsGranted
from threadhand.session.request import Card
from threadhand.views.blocks import Field, Form, Option, Response
from threadhand.views.cards.card import GRANTED_FOR_REQUEST
from threadhand.views.text import brief

HINT = "status lists grants, and revokes them."
COMMAND_HINT = "Any options count too, and a program's options can run other programs. status revokes it."
HOST_HINT = "This command may also send to it. Later ones may only download. hosts revokes it."
SHARED_SCOPES = ("channel", "everybody")


async def always(context: ActionContext, seq: int, typed: FormValues) -> Response:
    card = open_card(context, seq, "always")
    scopes = _scopes(context, card.asked)
    if typed is None:
        return _form(context, card, scopes)
    scope = typed.get("scope") or ""
    if scope not in scopes:
        raise Refusal("You may not grant that. Only an admin grants for more than this thread.")
    grant = _grant(context, card.asked, scope)
    words = GRANTED_FOR_REQUEST if scope == "request" else f"always allow {scopes[scope]}"

    def events() -> list[Event]:
        request = open_card(context, seq, "always").call.request
        approvals: list[Event] = [
            Decided(other.seq, context.person, "approve", words)
            for other in request.open_cards
            if other is card or _covers(grant, other.asked)
            if context.person.id not in barred_from(context.settings, context.state, request, other.call)
        ]
        return approvals if scope in SHARED_SCOPES else [grant, *approvals]

    # The card is decided first. If it has closed meanwhile, `events` raises, and no grant is left behind.
    if await context.record(events) and scope in SHARED_SCOPES:
        await context.team.append(grant)
    return None


async def for_request(context: ActionContext, seq: int, typed: FormValues) -> Response:
    return await always(context, seq, {"scope": "request"})


def _scopes(context: ActionContext, asked: Asked) -> dict[str, str]:
    """What this person may grant from the card, in words, narrowest first."""
    scopes = {}
    if asked.blanket:
        scopes["request"] = "All sandboxed edits and commands, for this request"
    if asked.hosts:
        subject = brief(", ".join(asked.hosts), 50)
    elif asked.rule:
        subject = brief(describe_rule(asked.rule).removeprefix("allow "), 50)
    else:
        return scopes
    scopes["thread"] = f"{subject}, in this thread"
    # A run that outside text started heeds no grant of hosts but its own.
    if context.roles.admin and not (asked.hosts and holdings_of(context.state).outside_text):
        scopes["channel"] = f"{subject}, in this {'folder' if context.thread.folder else 'channel'}"
        if asked.hosts:
            scopes["everybody"] = f"{subject}, for everybody"
    return scopes


def _form(context: ActionContext, card: Card, scopes: dict[str, str]) -> Form:
    hint = HINT
    if card.asked.hosts:
        hint = HOST_HINT
    elif card.asked.rule and card.asked.rule.command:
        hint = COMMAND_HINT
    # The grant for the request has its own button. A card from an earlier release may offer nothing else.
    scopes = {scope: label for scope, label in scopes.items() if scope != "request"} or scopes
    narrowest = next(iter(scopes))
    options = tuple(Option(label, scope, scope == narrowest) for scope, label in scopes.items())
    field = Field("scope", "Allow without asking", options=options, hint=hint)
    return Form("Always allow", context.view_context.action("always", card.seq), (field,), "Allow")


def _grant(context: ActionContext, asked: Asked, scope: str) -> Granted | HostsGranted:
    if scope == "request":
        return Granted(context.person, None)
    channel = {"thread": "", "channel": context.thread.channel, "everybody": EVERY_CHANNEL}[scope]
    if asked.hosts:
        return HostsGranted(context.person, asked.hosts, channel)
    return Granted(context.person, asked.rule, channel)


def _covers(grant: Granted | HostsGranted, asked: Asked) -> bool:
    """Whether a card would not have been raised under the grant."""
    if asked.kind != "approval":
        return False
    if isinstance(grant, HostsGranted):
        return asked.hosts_only and set(asked.hosts) <= set(grant.hosts)
    return asked.rule == grant.rule if grant.rule else asked.blanket
