"""The states that one chat message goes through, and how each is stored as a row of `deliveries`.

A message is `Sending`, then `Posted`. If somebody deletes it, it is `Deleted` and then `Sending` again.
A message that would only show a closed card is `Dropped` instead of being posted.
"""

import json
import time
from dataclasses import astuple, dataclass
from typing import assert_never

from threadhand.store.deliveries import Delivery
from threadhand.views.unsettled import Checkpoint

NO_MESSAGE = "-"
"""Stored as the message id when there is no message, and none is wanted."""
UNKNOWN_VERSION = "?"
PROGRESS_PREFIX = "live "
"""Starts the versions that earlier releases stored for a message that shows progress."""
FAILED_UPLOAD_SUFFIX = "!"
"""Added to a view's key to make the key of its `UploadFailed` row."""
CHECKPOINT_KEY = "#checkpoint"
"""The key of the one row of a session that is about no message."""


@dataclass(frozen=True)
class Sending:
    """A post was about to be made, and may have been. The thread is searched before another try."""

    version: str | None
    since: float


@dataclass(frozen=True)
class Posted:
    message_id: str
    version: str | None
    """The version of the view that the message shows. None if it shows progress, or if that is not known."""
    since: float


@dataclass(frozen=True)
class Deleted:
    """Somebody deleted the message, or the platform refused it as a thread's root. So it is posted again."""

    since: float


@dataclass(frozen=True)
class Dropped:
    """There is no message, and the view is no longer worth one."""

    since: float


@dataclass(frozen=True)
class UploadFailed:
    """A view's file could not be uploaded, so the view is shown in the form that needs no file."""

    reason: str
    since: float


DeliveryState = Sending | Posted | Deleted | Dropped | UploadFailed


def from_row(row: Delivery) -> DeliveryState:
    if row.key.endswith(FAILED_UPLOAD_SUFFIX):
        return UploadFailed(row.digest, row.since)
    if row.message_id == NO_MESSAGE:
        return Dropped(row.since)
    if not row.message_id and not row.digest:
        return Deleted(row.since)
    is_known = row.digest not in ("", UNKNOWN_VERSION) and not row.digest.startswith(PROGRESS_PREFIX)
    version = row.digest if is_known else None
    return Posted(row.message_id, version, row.since) if row.message_id else Sending(version, row.since)


def to_row(key: str, state: DeliveryState) -> Delivery:
    match state:
        case Sending():
            return Delivery(key, "", state.version or UNKNOWN_VERSION, state.since)
        case Posted():
            return Delivery(key, state.message_id, state.version or UNKNOWN_VERSION, state.since)
        case Deleted():
            return Delivery(key, "", "", state.since)
        case Dropped():
            return Delivery(key, NO_MESSAGE, "", state.since)
        case UploadFailed():
            return Delivery(key, NO_MESSAGE, state.reason, state.since)
        case _:
            assert_never(state)


def checkpoint_from_row(row: Delivery) -> Checkpoint:
    seq, revisions, kept = json.loads(row.digest)
    return Checkpoint(seq, revisions, tuple(kept))


def checkpoint_to_row(checkpoint: Checkpoint) -> Delivery:
    return Delivery(CHECKPOINT_KEY, NO_MESSAGE, json.dumps(astuple(checkpoint)), time.time())
