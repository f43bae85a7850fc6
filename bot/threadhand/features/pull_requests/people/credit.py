"""Whom a commit and a pull request's description name."""

from collections.abc import Iterator

from threadhand.features.pull_requests.forge import Account
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.policy.holdings import authors_of_request, unpublished_requests
from threadhand.session.events import Person
from threadhand.session.request import Request
from threadhand.session.state import State
from threadhand_tools.workspace.publishing.message import Credit


async def credit_for(
    state: State, people: ForgePeople, project: ForgeProject, *, committer: str, author: Account | None
) -> Credit:
    """Whoever only steered is named, but not by their account on the forge."""
    credited = [(request, person) for request in unpublished_requests(state) for person in _credited(state, request)]
    askers = dict.fromkeys(person.id for request, person in credited if person.id == request.asker.id)
    accounts = [await people.account_of(id, project) for id in askers]
    names = dict.fromkeys(person.name for _, person in credited)
    coauthors = [account.author for account in accounts if account]
    return Credit(tuple(names), committer, author.author if author else "", coauthors)


def _credited(state: State, request: Request) -> Iterator[Person]:
    """A trigger's owner only lends their rights to whoever asked on the forge, also for the fixes that follow."""
    first = state.requests[0].messages[state.requests[0].seq]
    has_written = any(said.author.id == first.author.id and not said.via for said in request.messages.values())
    stands_in = first.via == "trigger" and first.coauthors and not has_written
    for person in authors_of_request(request):
        yield from first.coauthors if stands_in and person.id == first.author.id else (person,)
