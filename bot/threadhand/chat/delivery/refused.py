"""A channel that refuses the bot's posts cannot show that either, so whoever asked there is told directly."""

import logging
from datetime import UTC, datetime

from threadhand.chat.admins import tell_directly
from threadhand.chat.platform import Platform, PlatformError
from threadhand.errors import Problem
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import Journal, Journals
from threadhand.session.log import Thread
from threadhand.store.store import Store
from threadhand.views.text import escaped

log = logging.getLogger(__name__)


async def tell_asker(
    store: Store, journals: Journals, platform: Platform, journal: Journal, channel: str, refusal: PlatformError
) -> None:
    """Once for a day's requests in a channel, however often they are tried. The notice holds nothing of the post."""
    if not (request := journal.state.latest):
        return
    try:
        info = await platform.channel_info(Thread(platform.name, channel))
        if info and info.kind == "direct":
            return
        place = f"#{escaped(name)}" if (name := await platform.channel_name(channel)) else channel
        text = f"⚠️ I have something for you in {place}, but could not post it. {escaped(str(refusal))}"
        notice = ThreadNotice(text, key=f"refused-{channel}-{datetime.fromtimestamp(request.began_at, UTC):%F}")
        await tell_directly(store, journals, platform, [request.asker.id], notice)
    except Problem as problem:
        log.warning("Could not write to %s: %s", request.asker.id, problem)
