"""Whether a request may use its asker's own account. No request ever uses anybody else's."""

from threadhand.policy.holdings import authors_of_request, current_work, holdings_of
from threadhand.session.state import State


def reason_for_no_account(state: State, service: str) -> str:
    """Why the newest request may not use its asker's account at this service, for the model. Empty if it may."""
    if not (request := state.latest):
        return "Nobody has asked for anything."
    asker, cure = request.asker, "They can ask for it themselves, in a new request."
    first, *_ = work = current_work(state)
    if holdings_of(state).outside_text or first.via not in ("", "schedule"):
        return f"Text from outside is part of this run, so it cannot use the account of {asker.name}. {cure}"
    if first.via == "schedule" and service not in first.messages[first.seq].accounts:
        return (
            f"This schedule's card did not name the {service} account of {asker.name}, so it cannot use that. "
            f"They can set the schedule again, with {service} among its accounts."
        )
    authors = (person for each in work for person in (*each.writers, *authors_of_request(each)))
    if other := next((person for person in authors if person.id != asker.id), None):
        return f"{other.name} has steered this request, so it cannot use anybody's own account. Each can ask afresh."
    return ""
