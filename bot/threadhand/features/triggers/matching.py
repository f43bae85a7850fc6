"""Whether a payload is wanted, and whether it repeats an earlier one."""

import re
from hashlib import sha256

from threadhand.features.triggers import TriggerSettings

# Only what differs each time that the same alert fires. A status code, a host or an issue's number is kept.
_VARYING = re.compile(
    r"""
    \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b     # a UUID
    | \b[0-9a-f]{32}\b                                  # a trace's or an event's id
    | \b\d{4}-\d\d-\d\d(?!\d)
    | (?<![\d:.])\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?![\d:])
    | \b1\d{9}(?:\d{3})?\b                              # seconds or milliseconds since 1970
    | (?<![\w.-])\d{1,12}(?:\.\d{1,20})?\ ?(?:%|(?:ms|s|min|[kmgt]i?b)\b)
    """,
    re.VERBOSE,
)


def matches(trigger: TriggerSettings, payload: str) -> bool:
    return re.search(trigger.match, payload, re.IGNORECASE) is not None


def fingerprint_of(payload: str) -> str:
    steady = _VARYING.sub("#", " ".join(payload.lower().split()))
    return sha256(steady.encode(errors="replace")).hexdigest()
