"""A call that uses its asker's own account: whether it may, the Connect card, and the owner's approval.

A plan, or its `run`, raises `MustConnect` to wait at a Connect card. The call is then planned and run again from its
start, so `run` may raise it only while that is safe.
"""

from threadhand.accounts.accounts import MustConnect, Reason
from threadhand.agent.session import Session
from threadhand.policy.accounts import reason_for_no_account
from threadhand.policy.rules import Choice
from threadhand.policy.ruling import Ruling
from threadhand.session.events import Asked, Person, Readers
from threadhand.session.request import Call
from threadhand_tools.tool import Json, Preview, ToolError

_NEEDS: dict[Reason, str] = {
    "none": "This needs {name}'s own {service} account, which is not connected yet.",
    "expired": "{name}'s {service} account must be connected again: its access has expired or was revoked.",
    "narrow": "{name}'s {service} account must be connected again: this needs more access than it was given.",
}
# An edit or a grant would let through something that the owner has not seen.
_OWNERS_CHOICES: tuple[Choice, ...] = ("approve", "reject", "reply")


def account_owner(session: Session, service: str) -> Person | None:
    """The asker, if the request under way may use their account at the service of this name."""
    request = session.state.latest
    return request.asker if request and not _refusal(session, service) else None


def require_account_owner(session: Session, service: str) -> Person:
    if not (owner := account_owner(session, service)):
        raise ToolError(f"Not run. {_refusal(session, service)} Do not work around this.")
    return owner


def _refusal(session: Session, service: str) -> str:
    if session.root is not session:
        return "A helper cannot use anybody's own account."
    return reason_for_no_account(session.state, service)


def connect_card(call: Call, needed: MustConnect) -> Asked:
    owner, service = call.request.asker, needed.provider.name
    need = _NEEDS[needed.reason].format(name=owner.name, service=service)
    preview = Preview(service, f"{need} The steps are private, and the work goes on afterwards.")
    return Asked(call.id, "connect", {}, preview, choices=(), owner=owner, provider=needed.provider.key)


def owners_card(call: Call, arguments: Json, preview: Preview, ruling: Ruling, readers: Readers) -> Asked:
    return Asked(
        call.id,
        "approval",
        arguments,
        preview,
        warnings=ruling.warnings,
        note="This, or who reads the thread, has changed since it was approved." if call.owners_card else ruling.note,
        choices=tuple(choice for choice in _OWNERS_CHOICES if choice in ruling.choices),
        hosts=ruling.hosts,
        owner=call.request.asker,
        readers=readers,
    )


def has_owners_consent(call: Call, preview: Preview, readers: Readers) -> bool:
    card = call.owners_card
    if not card or not card.decision or card.decision.verdict != "approve":
        return False
    return (card.asked.preview, card.asked.readers) == (preview, readers)
