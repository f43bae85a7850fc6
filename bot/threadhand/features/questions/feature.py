"""The `ask_user` tool."""

from threadhand.feature import Feature
from threadhand.host import Host
from threadhand_tools.questions import question_tool


def feature(host: Host) -> Feature:
    tools = [question_tool()]
    return Feature(tools=lambda session: tools)
