"""Checks the `OTEL_*` variables, and that the collector takes what the bot would send."""

import asyncio

from threadhand.errors import UsageProblem
from threadhand.features.traces.variables import configured
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings


async def check(settings: Settings) -> list[Finding]:
    try:
        with configured(settings.environ) as target:
            if not target:
                return []
            from threadhand.features.traces.collector import Collector

            collector = Collector(target)
    except UsageProblem as problem:
        return [Finding("Traces", "failed", str(problem))]
    try:
        failure = await asyncio.to_thread(collector.probe)
    finally:
        await collector.aclose()
    return [Finding("Traces", "failed", failure) if failure else Finding("Traces", "ok", target.address)]
