"""Closes the Connect cards that wait for an account, so that their calls go on."""

from functools import partial

from threadhand.accounts.rows import Account
from threadhand.agent.processes import MayAsk
from threadhand.agent.session import Services
from threadhand.session.events import Decided
from threadhand.session.state import State
from threadhand.store.store import Store


async def resume_waiting_calls(services: Services, store: Store, may_ask: MayAsk, account: Account) -> None:
    """Also for an account that was just disconnected, since a call may then have another way."""
    person = account.person
    is_kept = any(each.provider_key == account.provider_key for each in await store.accounts.of(person.id))
    for session in await store.sessions.unfinished_of(person.id):
        journal = await services.journals.open(session)
        ended = partial(_waits_ended, journal.state, account, "connected" if is_kept else "disconnected")
        if ended() and (row := await store.sessions.get(session)):
            # This notes who reads the thread now. A call may have been approved before a guest joined.
            await may_ask(person, row.thread)
        await journal.record(ended)


def _waits_ended(state: State, account: Account, how: str) -> list[Decided]:
    return [
        Decided(card.seq, owner, "approve", how)
        for card in (state.active.open_cards if state.active else ())
        if card.asked.provider == account.provider_key and (owner := card.asked.owner) and owner.id == account.person.id
    ]
