"""What the progress channel has said about a session, and the log has not."""

import time
from dataclasses import dataclass, field

from threadhand.agent.progress import Progress

KEPT_CHARACTERS = 1_500


@dataclass
class LiveProgress:
    text: str = ""
    thinking: str = ""
    note: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    began: dict[str, float] = field(default_factory=dict)
    """When each running call was first heard of."""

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
