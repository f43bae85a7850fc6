"""The `ask_user` tool."""

from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature
from threadhand_tools.questions import question_tool


def feature(conversations: Conversations) -> Feature:
    tools = [question_tool()]
    return Feature(tools=lambda session: tools)
