"""Writing to the admins, or to others who may not see the thread that a notice is about."""

import logging
from collections.abc import Iterable

from threadhand.chat.platform import Platform, PlatformError
from threadhand.session.events import Person, ThreadNotice
from threadhand.session.journal import Journals
from threadhand.session.log import Thread
from threadhand.store.store import Store

log = logging.getLogger(__name__)


async def tell_directly(
    store: Store, journals: Journals, platform: Platform, people: Iterable[str], notice: ThreadNotice
) -> bool:
    """False if none of them could be written to."""
    is_told = False
    for id in filter(platform.is_own_id, people):
        try:
            if thread := await platform.direct_thread(id):
                member = await platform.member(Person(id, id), thread)
                await store.sessions.create(thread.session, thread, member.person)
                await notify_once(journals, thread, notice)
                is_told = True
        except PlatformError as refusal:
            log.warning("Could not write to %s: %s", id, refusal)
    return is_told


async def notify_once(journals: Journals, thread: Thread, notice: ThreadNotice) -> None:
    journal = await journals.open(thread.session)
    await journal.record(lambda: [] if notice.key in journal.state.notice_keys else [notice])
