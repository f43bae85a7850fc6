"""Whether a payload is wanted, and whether it repeats an earlier one."""

import asyncio
import logging
import re
from hashlib import sha256

import regex

from threadhand.features.triggers import TriggerSettings

log = logging.getLogger(__name__)

MAX_MATCH_SECONDS = 1.0

# Only the time of an event is left out. Any other number, such as an order's or a disk's fill, tells two apart.
_TIME = re.compile(
    r"""
    (?:\b\d{4}-\d\d-\d\d[t\ ] | (?<![\w:.])) (?:[01]?\d|2[0-3]):[0-5]\d (?::\d\d(?:[.,]\d{1,9})?)? (?![\d:])
    | (?:time|timestamp|_at|\bts|\bdate)["']?\ ?[:=]\ ?["']?1\d{9}(?:\d{3}|\.\d{1,9})?\b     # since 1970
    """,
    re.VERBOSE,
)


async def matches(trigger: TriggerSettings, payload: str) -> bool:
    """A pattern that takes too long counts as found, since a needless run is better than a lost alert."""
    # A search finds the same without a leading `.*`, which makes it quadratic.
    pattern = re.sub(r"\A\.\*\??(?!\+)", "", trigger.match)
    try:
        # Unlike `re`, this can be given a time limit, and lets other threads run.
        found = await asyncio.to_thread(
            regex.search, pattern, payload, regex.IGNORECASE, concurrent=True, timeout=MAX_MATCH_SECONDS
        )
    except TimeoutError:
        log.warning("The pattern %r took too long, so the event starts a run. Simplify `match`.", trigger.match)
        return True
    return found is not None


def fingerprint_of(payload: str) -> str:
    steady = _TIME.sub("#", " ".join(payload.lower().split()))
    return sha256(steady.encode(errors="replace")).hexdigest()
