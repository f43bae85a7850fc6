"""What a thread's log holds about its pull request: notices, and the fixes that were started.

A fix is a request whose key lists what caused it. Starting the fix and noting its causes is therefore one append,
and a crash can neither repeat a fix nor lose one.
"""

from collections.abc import Sequence
from hashlib import sha256

from threadhand.features.pull_requests.store import Watch
from threadhand.session.events import Event, ThreadNotice
from threadhand.session.journal import Journal
from threadhand.session.state import State

_PREFIX = "forge:"


def key_of(watch: Watch, topic: str) -> str:
    project = sha256(watch.source.encode(errors="replace")).hexdigest()[:8]
    return f"{_PREFIX}{project}:{watch.number}:{topic}"


def milestone_of(notice: ThreadNotice) -> str:
    """A pull request gets its status message when it is opened."""
    topic = notice.key.split(":", 3)[-1] if notice.key.startswith(_PREFIX) else ""
    return {"status": "opened", "merged": "merged"}.get(topic, "")


def fix_key(watch: Watch, causes: Sequence[str]) -> str:
    return key_of(watch, "fix:") + ",".join(causes)


def past_fixes(state: State, watch: Watch) -> list[list[str]]:
    """The causes of each fix so far."""
    start = fix_key(watch, [])
    return [key.removeprefix(start).split(",") for key in state.message_keys if key.startswith(start)]


def is_fixing(state: State, watch: Watch) -> bool:
    """Whether the running request was started by this pull request's checks, conflicts or reviews."""
    messages = list(state.active.messages.values()) if state.active else []
    return bool(messages) and messages[0].key.startswith(fix_key(watch, []))


def has_notices(state: State) -> bool:
    """False for a thread that never had a pull request, which spares its requests a query."""
    return any(key.startswith(_PREFIX) for key in state.notice_keys)


def has_just_merged(state: State, watch: Watch) -> bool:
    """Whether the merge was announced since the request before the running one began."""
    announced = state.notice_keys.get(key_of(watch, "merged"), 0)
    return announced > (state.requests[-2].taken_up if len(state.requests) > 1 else 0)


def shown(state: State, watch: Watch, topic: str) -> str:
    """The present text of a notice. Empty if it was never posted."""
    seq = state.notice_keys.get(key_of(watch, topic))
    return state.announcements[seq].text if seq else ""


async def show(journal: Journal, watch: Watch, topic: str, text: str) -> None:
    """Posts the topic's one message, or edits it. An unchanged text stores nothing."""

    def decide() -> list[Event]:
        is_erased = journal.state.erased_at > watch.published_at
        if is_erased or shown(journal.state, watch, topic) == text:
            return []
        return [ThreadNotice(text, key=key_of(watch, topic))]

    await journal.record(decide)
