"""Sends each request to an OpenTelemetry collector as a trace."""

import logging
from contextlib import AsyncExitStack

from threadhand.errors import UsageProblem
from threadhand.feature import Feature, Observer
from threadhand.features.traces import DECLARATION
from threadhand.host import Host
from threadhand.settings.schema import Settings

log = logging.getLogger(__name__)


def feature(host: Host) -> Feature:
    closing = AsyncExitStack()

    def observer(settings: Settings) -> Observer | None:
        if not any(map(settings.environ.get, DECLARATION.variables)):
            return None
        from threadhand.features.traces.variables import configured

        try:
            with configured(settings.environ) as target:
                if target:
                    from threadhand.features.traces.collector import Collector
                    from threadhand.features.traces.spans import Spans

                    collector = Collector(target)
                    closing.push_async_callback(collector.aclose)
                    return Spans(collector).observe
        except UsageProblem as problem:
            # The variables may be meant for another program, so they never keep the bot from starting.
            log.warning("No traces are sent. %s", problem)
        return None

    return Feature(observer=observer, aclose=closing.aclose)
