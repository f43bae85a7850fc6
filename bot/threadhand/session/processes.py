"""A thread's background processes, as far as its log knows them."""

from dataclasses import dataclass

from threadhand.session.events import Finished, ProcessEnded
from threadhand.session.request import Call, Request


@dataclass(eq=False)
class Process:
    id: str
    call: Call
    """The command that went on as this process."""
    awaited_by: Request | None = None
    """The request that asked to be woken when the process ends."""

    @property
    def is_awaited(self) -> bool:
        return self.awaited_by is not None and not self.awaited_by.forgotten

    @property
    def summary(self) -> str:
        return self.call.result.summary if self.call.result else ""


class Processes:
    def __init__(self) -> None:
        self.running: dict[str, Process] = {}
        """By id, the processes whose end the model has not been told."""

    @property
    def awaited(self) -> list[Process]:
        return [process for process in self.running.values() if process.is_awaited]

    def follow(self, call: Call, result: Finished) -> None:
        if result.running:
            process = self.running.setdefault(result.process, Process(result.process, call))
            process.awaited_by = call.request if result.notify else process.awaited_by
        else:
            self.end(result)

    def end(self, end: Finished | ProcessEnded) -> None:
        if process := self.running.pop(end.process, None):
            process.call.process_end = end

    def stop_awaiting(self) -> None:
        """Whoever stops a thread does not want it woken by the ends that this causes."""
        for process in self.running.values():
            process.awaited_by = None
