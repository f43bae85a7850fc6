"""Schedules and reminders: the `schedule` tool, the `schedules` command, and the task that starts what is due."""

from functools import partial

from threadhand.agent.session import Session
from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature
from threadhand.features.schedules.command import COMMAND, home_section
from threadhand.features.schedules.ticker import Ticker
from threadhand.features.schedules.tool import schedule_tool
from threadhand_tools.silence import silence_tool
from threadhand_tools.tool import Tool


def feature(conversations: Conversations) -> Feature:
    def tools(session: Session) -> list[Tool]:
        if session.thread.folder:
            return []  # In a terminal, nothing is left running that could keep a schedule.
        request = session.state.active
        is_scheduled = request and request.via == "schedule" and request.is_unattended
        return [schedule_tool(conversations, session), *([silence_tool()] if is_scheduled else [])]

    return Feature(
        tools=tools,
        commands=[COMMAND],
        background=Ticker(conversations).run,
        home=partial(home_section, conversations),
    )
