"""The one way to call a model: past the budget and the mask, with the cost recorded even if the call fails."""

import logging
from dataclasses import replace

from threadhand.agent.limits import over_budget
from threadhand.agent.masking import masked_reply, masked_report
from threadhand.agent.model import Completion, Model, Prompt
from threadhand.agent.progress import Report
from threadhand.agent.session import Session
from threadhand.agent.steps import ModelStep
from threadhand.errors import Problem
from threadhand.session.events import Ended, Person, Spent
from threadhand.session.messages import Usage

log = logging.getLogger(__name__)


class OverBudget(Problem):
    def __init__(self, ended: Ended) -> None:
        super().__init__(ended.detail)
        self.ended = ended


class _SessionMeter:
    def __init__(self, session: Session, payer: Person) -> None:
        self._session, self._payer = session, payer
        self._unrecorded: list[Spent] = []

    def add(self, model: str, usage: Usage) -> None:
        self._unrecorded.append(Spent(model, usage, self._payer))

    async def check(self) -> None:
        await self.record()
        if ended := await over_budget(self._session, self._payer):
            raise OverBudget(ended)

    async def record(self) -> None:
        if self._unrecorded:
            spent, self._unrecorded = self._unrecorded, []
            await self._session.journal.append(*spent)


async def call_model(session: Session, model: Model, prompt: Prompt, report: Report, payer: Person) -> Completion:
    """Records what failed and stopped tries cost. The caller records the usage of the reply that is returned."""
    meter = _SessionMeter(session, payer)
    await meter.check()
    try:
        with session.observed(step := ModelStep(model)):
            step.reply = await model.complete(replace(prompt, meter=meter), masked_report(report, session.secrets))
        return masked_reply(step.reply, session.secrets)
    finally:
        try:
            await meter.record()
        except Problem as problem:
            log.error("The cost of a failed model call could not be stored: %s", problem)
