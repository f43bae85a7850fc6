"""The part of a thread that can still change, so that an old thread costs no more to update than a new one."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from threadhand.session.request import Request
from threadhand.session.state import State
from threadhand.views.notices import announcement_view
from threadhand.views.thread import request_views
from threadhand.views.view import View, ViewContext


@dataclass(frozen=True)
class Checkpoint:
    """A moment at which the thread showed every view. It spares the look at each old request after a restart."""

    seq: int
    revisions: int
    """The length of `State.revised` then."""
    kept: tuple[int, ...]
    """The seqs of the requests that could still change: the latest, and the one that offered Undo."""


class UnsettledViews:
    """Follows one session's state. It starts with the whole thread, and drops each request and notice once shown.

    The latest request and the one that offers Undo are always kept. Any other comes back only through `State.revised`.
    """

    def __init__(self) -> None:
        self._requests: dict[int, Request] = {}
        self._notices: set[int] = set()
        self._requests_seen = 0
        self._revisions_seen = 0
        self._seq_seen = 0

    def checkpoint(self) -> Checkpoint:
        """Valid only if every view that `views` last returned is shown."""
        return Checkpoint(self._seq_seen, self._revisions_seen, tuple(self._requests))

    def resume(self, checkpoint: Checkpoint, state: State) -> None:
        """Starts from the checkpoint instead of the whole thread. Call it before `views`."""
        if checkpoint.revisions != len(state.revised):
            # After an undo, Undo may have moved to an earlier request and on again, and nothing lists that request.
            return
        self._requests_seen = bisect_right(state.requests, max(checkpoint.kept, default=0), key=_seq_of)
        self._revisions_seen, self._seq_seen = checkpoint.revisions, checkpoint.seq
        for seq in checkpoint.kept:
            self._add_request(state, seq)

    def views(self, context: ViewContext, is_shown: Callable[[View], bool]) -> list[View]:
        """Every view that is not shown yet, and a few that are, in the thread's order."""
        state = context.state
        self._follow(state)
        always_kept = [request for request in (state.latest, state.undoable) if request]
        self._requests.update((request.seq, request) for request in always_kept)

        views: list[View] = []
        for seq in sorted(self._notices):
            view = announcement_view(context, seq)
            if is_shown(view):
                self._notices.remove(seq)
            else:
                views.append(view)
        for seq, request in sorted(self._requests.items()):
            own = request_views(context, request)
            if request not in always_kept and all(map(is_shown, own)):
                del self._requests[seq]
            else:
                views += own
        # A dict or set that has shrunk is as slow to walk as at its largest, unless it is rebuilt.
        self._requests, self._notices = dict(self._requests.items()), {*iter(self._notices)}
        return sorted(views, key=lambda view: view.seq)

    def _follow(self, state: State) -> None:
        """Takes in the requests and notices that are new or revised since the last call."""
        self._requests.update((request.seq, request) for request in state.requests[self._requests_seen :])
        self._notices.update(takewhile(lambda seq: seq > self._seq_seen, reversed(state.announcements)))
        for seq in state.revised[self._revisions_seen :]:
            if seq in state.announcements:
                self._notices.add(seq)
            else:
                self._add_request(state, seq)
        self._requests_seen, self._revisions_seen, self._seq_seen = len(state.requests), len(state.revised), state.seq

    def _add_request(self, state: State, seq: int) -> None:
        index = bisect_left(state.requests, seq, key=_seq_of)
        # If the session was erased meanwhile, the request is gone.
        if index < len(state.requests) and state.requests[index].seq == seq:
            self._requests[seq] = state.requests[index]


def _seq_of(request: Request) -> int:
    return request.seq
