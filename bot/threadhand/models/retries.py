"""Trying again, and then trying another model."""

import asyncio
import time
from collections.abc import Callable

from threadhand.agent.model import Completion, ContextOverflow, Model, ModelError, Prompt, UnusableReply
from threadhand.agent.progress import Progress, Report
from threadhand.errors import UsageProblem
from threadhand.models.failures import Unavailable, Unreachable
from threadhand_tools.backoff import delay

FIRST_WAIT = 0.5
MAX_BACKOFF = 30
MAX_WAIT = 120
"""A service that asks for more patience than this counts as unavailable."""
OUTAGE_SECONDS = 120
"""For this long after a fallback, each round tries the first model only once."""


class Retrying:
    def __init__(self, model: Model, retries: int, fallback: Callable[[], Model] | None = None) -> None:
        self._model, self._retries, self._fallback = model, retries, fallback
        self._has_answered = False
        self._outage_until = 0.0

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def context_window(self) -> int | None:
        return self._model.context_window

    async def complete(self, prompt: Prompt, report: Report) -> Completion:
        try:
            return await self._persist(prompt, report)
        except Unavailable as error:
            if not self._fallback:
                raise
            failure = error
        self._outage_until = time.monotonic() + OUTAGE_SECONDS
        if prompt.meter:
            await prompt.meter.check()
        try:
            fallback = self._fallback()
            report(Progress("restart", f"{failure.cause}. Asking {fallback.name} instead"))
            return await fallback.complete(prompt, report)
        except ContextOverflow as overflow:
            # The window in the error is the fallback's, so it must not be learnt as this model's.
            raise ContextOverflow(str(overflow), said=overflow.said) from overflow
        except UnusableReply:
            raise
        except (ModelError, UsageProblem) as error:
            raise ModelError(f"{failure.cause}. The fallback failed too: {error}") from error

    async def _persist(self, prompt: Prompt, report: Report) -> Completion:
        retries = 0 if time.monotonic() < self._outage_until else self._retries
        tries = 0
        while True:
            try:
                completion = await self._model.complete(prompt, report)
            except Unavailable as error:
                if isinstance(error, Unreachable) and not self._has_answered:
                    retries = min(retries, 2)  # The address has never answered, so it is probably wrong.
                tries += 1
                if tries > retries:
                    raise
                backoff = delay(tries, first=FIRST_WAIT, longest=MAX_BACKOFF, jitter=0.25)
                wait = backoff if error.wait is None else error.wait
                if wait > MAX_WAIT:
                    raise Unavailable(error.cause, f"Try again in {wait / 60:.0f} minutes.") from error
                report(Progress("restart", f"{error.cause}. Retry {tries} of {retries} in {max(wait, 1):.0f} s"))
            else:
                self._has_answered, self._outage_until = True, 0.0
                return completion
            if prompt.meter:
                await prompt.meter.check()
            await asyncio.sleep(wait)
