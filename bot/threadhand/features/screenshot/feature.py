"""The `screenshot` tool, where Chromium is installed."""

from collections.abc import Sequence

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.screenshot.tool import Screenshots
from threadhand.host import Host
from threadhand_tools.sandbox.system import program
from threadhand_tools.tool import Tool


def feature(host: Host) -> Feature:
    chromium = program("chromium") or program("chromium-browser")

    def tools(session: Session) -> Sequence[Tool]:
        environment = session.environment
        if chromium is None:
            return []
        return [Screenshots(chromium, environment.folders, environment.sandbox, environment.shell).tool()]

    return Feature(tools=tools)
