"""The `get_datetime` tool."""

from threadhand.feature import Feature
from threadhand.host import Host
from threadhand_tools.clock import clock_tool


def feature(host: Host) -> Feature:
    tools = [clock_tool()]
    return Feature(tools=lambda session: tools)
