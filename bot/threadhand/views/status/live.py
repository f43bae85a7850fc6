"""What the progress channel has said about a session, and the log has not."""

import time
from dataclasses import dataclass, field

from threadhand.agent.progress import Progress
from threadhand.session.request import Call, Request

KEPT_CHARACTERS = 1_500


@dataclass
class LiveProgress:
    text: str = ""
    thinking: str = ""
    note: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    began: dict[str, float] = field(default_factory=dict)
    """When each running call was first heard of."""

    def shows(self, call: Call) -> bool:
        """Whether the call is at work. One that ran a check for its card rests while the card is open."""
        is_waiting = call.card and call.card.is_open and not call.started
        return call.id in self.began and not call.result and not is_waiting

    def newest_output(self, request: Request) -> str:
        outputs = (self.outputs[call.id].strip() for call in reversed(request.open_calls) if self.shows(call))
        return next(filter(None, outputs), "")

    def take(self, progress: Progress) -> None:
        match progress.kind:
            case "text":
                self.text, self.note = (self.text + progress.text)[-KEPT_CHARACTERS:], ""
            case "thinking":
                self.thinking, self.note = (self.thinking + progress.text)[-KEPT_CHARACTERS:], ""
            case "restart":
                self.text, self.thinking, self.note = "", "", progress.text
                self.outputs, self.began = {}, {}
            case "output":
                self.outputs[progress.call], self.note = progress.text[-KEPT_CHARACTERS:], ""
                self.began.setdefault(progress.call, time.time())
