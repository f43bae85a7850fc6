"""The line that says what an unattended run is. For a run with a thread of its own, it is that thread's root."""

from threadhand.session.request import Request
from threadhand.views.blocks import Message, say
from threadhand.views.text import brief
from threadhand.views.view import View

MAX_HEADING = 600


def heading_key(request: Request) -> str:
    return f"h{request.seq}"


def heading_message(request: Request) -> Message:
    return say(brief(request.messages[request.seq].heading, MAX_HEADING))


def heading_views(request: Request) -> list[View]:
    if not request.via or not request.messages[request.seq].heading:
        return []
    return [View(heading_key(request), request.seq, "heading", lambda refusal: [heading_message(request)])]
