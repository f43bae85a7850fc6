from threadhand.views.notices import announcement_views
from threadhand.views.thread import request_views


def thread_views(context):
    """All that a thread shows, worked out afresh. The bot itself looks only at what can still change."""
    views = [view for request in context.state.requests for view in request_views(context, request)]
    return sorted([*announcement_views(context), *views], key=lambda view: view.seq)
