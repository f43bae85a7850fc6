"""The `get_datetime` tool."""

from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature
from threadhand_tools.clock import clock_tool


def feature(conversations: Conversations) -> Feature:
    tools = [clock_tool()]
    return Feature(tools=lambda session: tools)
