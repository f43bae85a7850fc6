"""Lets one job that judges many threads ask a platform each question once. Nothing is kept for the next job."""

from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

Answer = TypeVar("Answer")


@dataclass
class _Job:
    answers: dict[Hashable, Any] = field(default_factory=dict)
    is_over: bool = False
    """A task that the job started inherits it, and may outlive it."""


_job: ContextVar[_Job | None] = ContextVar("lookups", default=None)


@contextmanager
def shared_lookups() -> Iterator[None]:
    """An inner one starts afresh."""
    token = _job.set(job := _Job())
    try:
        yield
    finally:
        job.is_over = True
        _job.reset(token)


async def looked_up(question: Hashable, ask: Callable[[], Awaitable[Answer]]) -> Answer:
    """Outside `shared_lookups`, it always asks."""
    if not (job := _job.get()) or job.is_over:
        return await ask()
    if question not in job.answers:
        job.answers[question] = await ask()
    answer: Answer = job.answers[question]
    return answer
