"""Tells the admins where requests may have been missed for good."""

import logging
from datetime import UTC, datetime

from threadhand.chat.admins import tell_directly
from threadhand.chat.incoming.catch_up.backlog import Backlog, Gap
from threadhand.chat.platform import Platform
from threadhand.conversations.api import Conversations
from threadhand.policy.permissions import admins_of
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import TEAM
from threadhand.views.text import escaped

log = logging.getLogger(__name__)

MAX_DAYS = 7
MAX_NAMED = 10
WORDING: dict[Gap, str] = {
    "too long": f"anything older than {MAX_DAYS} days",
    "restored": "what was written between the backup and its restore, unless I had done it by then: check first",
    "refused": "what I could not read in {}",
    "too many": "the older messages in {}, where there were too many",
    "old threads": "replies in the oldest threads of {}, which the platform does not list",
    "strangers": "direct messages from people whom only `*` or a role lets in, and who have not asked me before",
}
LASTING = ("old threads", "strangers")
"""Every absence leaves these, so after a short one they are told only once a week."""
SHORT_SECONDS = 3_600
REPEAT_SECONDS = 7 * 86_400


async def tell_admins(conversations: Conversations, platform: Platform, backlog: Backlog, back_at: float) -> None:
    told = {gap: at for gap, at in backlog.told.items() if back_at - at < REPEAT_SECONDS}
    muted = told if back_at - backlog.away_since < SHORT_SECONDS else {}
    gaps = [(gap, channel) for gap, channel in backlog.gaps if f"{gap} {channel}" not in muted]
    if not gaps:
        return
    lines = [
        f"- {wording.format(await _named(platform, channels))}"
        for kind, wording in WORDING.items()
        if (channels := [channel for gap, channel in gaps if gap == kind])
    ]
    opening = f"⚠️ I was away from about {_time(backlog.away_since)} to {_time(back_at)} UTC."
    text = "\n".join([f"{opening} I have caught up, except on:", *lines, "", "Whoever asked there must ask again."])
    log.warning("%s", text)
    services = conversations.services
    admins = admins_of(services.settings, (await services.journals.open(TEAM)).state.admitted)
    notice = ThreadNotice(text, key=f"gaps-{backlog.away_since}")
    await tell_directly(conversations.store, services.journals, platform, admins, notice)
    backlog.told = told | {f"{gap} {channel}": back_at for gap, channel in gaps if gap in LASTING}


async def _named(platform: Platform, channels: list[str]) -> str:
    names = [await platform.channel_name(channel) if channel else "" for channel in channels[:MAX_NAMED]]
    shown = [f"#{escaped(name)}" for name in names if name]
    named = ", ".join(shown if all(names) else [*shown, "some direct messages" if any(channels) else "any channel"])
    return named + (f" and {len(channels) - MAX_NAMED} more" if len(channels) > MAX_NAMED else "")


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")
