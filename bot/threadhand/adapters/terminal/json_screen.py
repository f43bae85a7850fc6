"""Shows a session to a program: one JSON object a line on stdout."""

import json
import math
import sys
from dataclasses import asdict
from pathlib import Path

from threadhand.adapters.terminal import trace
from threadhand.adapters.terminal.ansi import Ansi, put
from threadhand.adapters.terminal.screen import Screen
from threadhand.agent.progress import Progress
from threadhand.session.events import Asked, Ended, Entry, Replied, ThreadNotice
from threadhand.session.messages import total_usage
from threadhand.session.request import Call, Request
from threadhand.views.blocks import Message
from threadhand.views.cards.card import body_of
from threadhand_tools.workspace.undo.refs import describe_path


def emit(type: str, **fields: object) -> None:
    # Escaped to ASCII, so that no control character or line separator can break the line.
    put(json.dumps({"type": type, **fields}), sys.stdout)


def _finite(number: str) -> float | str:
    return float(number) if math.isfinite(float(number)) else number


class JsonScreen(Screen):
    def __init__(self) -> None:
        super().__init__()
        self._said: list[str] = []
        self._saved: list[str] = []
        self._tries = 0

    def start(self, model: str) -> None:
        emit("start", session=self.session.id, folder=self.session.thread.channel, model=model)

    def finish(self, request: Request | None, exit_code: int) -> None:
        """Prints the `done` line. `request` is None after a command."""
        said = "\n".join(self._said)
        fields: dict[str, object] = {"session": self.session.id, "exit_code": exit_code, "saved": self._saved}
        if not request or not (ended := request.ended):
            emit("done", reason="command", answer=said, **fields)
            return
        fields |= {
            "reason": ended.reason,
            "answer": request.rounds[-1].reply.text if ended.reason == "answered" else None,
            "message": ended.detail,
            "announced": said,
            "rounds": len(request.rounds),
            "seconds": round(request.elapsed(), 3),
            "usage": asdict(total_usage(request.usage)),
            "files": [path for path in ended.files if not describe_path(path)],
            "continue": None if ended.reason in ("answered", "stopped") else self.resume,
        }
        emit("error" if ended.reason == "failed" else "done", **fields)

    def message(self, message: Message) -> None:
        self._said.append(Ansi().message(message))

    def progress(self, progress: Progress) -> None:
        super().progress(progress)
        if progress.kind in ("text", "thinking"):
            emit("token" if progress.kind == "text" else "thinking", text=progress.text, reply=self._tries)
        self._tries += progress.kind == "restart"

    def entry(self, entry: Entry) -> None:
        super().entry(entry)
        if isinstance(asked := entry.event, Asked):
            card = self.session.state.cards[entry.seq]
            emit(
                "approval_required",
                id=asked.call,
                name=card.call.name,
                kind=asked.kind,
                preview=self.masked(body_of(card)[0]),
                warnings=asked.warnings,
            )

    def reply(self, reply: Replied, calls: list[Call]) -> None:
        for call in calls:
            emit("tool_call", id=call.id, name=call.name, arguments=self._arguments(call))

    def result(self, call: Call) -> None:
        assert call.result
        emit(
            "tool_result",
            id=call.id,
            name=call.name,
            arguments=self._arguments(call),
            outcome=call.result.outcome,
            result=call.result.text,
            folder=trace.folder_of(call, self.session.thread.channel),
            seconds=call.result.seconds,
            approval=trace.approval_of(call),
            failed_at=trace.stage_of(call),
        )

    def ending(self, request: Request, ended: Ended) -> None:
        """Prints nothing: `finish` reports the ending, so that `done` is the last line."""

    def announcement(self, announced: ThreadNotice, files: list[Path], patch: str) -> None:
        self._said += filter(None, [announced.text, announced.verbatim, patch])
        self._saved += map(str, files)

    def _arguments(self, call: Call) -> object:
        """The arguments as an object or, if they are not strict JSON, as the text that the model wrote."""
        text = self.masked(trace.arguments_of(call))
        try:
            return json.loads(text, parse_constant=str, parse_float=_finite)
        except (ValueError, RecursionError):
            return text
