"""Schedules and reminders: the `schedule` tool, the `schedules` command, and the task that starts what is due."""

from functools import partial

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.schedules.command import command, home_section
from threadhand.features.schedules.ticker import Ticker
from threadhand.features.schedules.tool import schedule_tool
from threadhand.host import Host
from threadhand_tools.tool import Tool


def feature(host: Host) -> Feature:
    def tools(session: Session) -> list[Tool]:
        if session.thread.folder:
            return []  # In a terminal, nothing is left running that could keep a schedule.
        return [schedule_tool(host, session)]

    return Feature(
        tools=tools,
        commands=[command(host)],
        background=Ticker(host).run,
        home=partial(home_section, host),
    )
