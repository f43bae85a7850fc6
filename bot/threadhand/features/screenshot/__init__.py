"""The `screenshot` tool, where Chromium is installed."""

from collections.abc import Sequence

from threadhand.agent.session import Session
from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature
from threadhand.features.screenshot.tool import Screenshots
from threadhand_tools.sandbox.system import program
from threadhand_tools.tool import Tool


def feature(conversations: Conversations) -> Feature:
    chromium = program("chromium") or program("chromium-browser")

    def tools(session: Session) -> Sequence[Tool]:
        environment = session.environment
        if chromium is None:
            return []
        return [Screenshots(chromium, environment.folders, environment.sandbox, environment.shell).tool()]

    return Feature(tools=tools)
