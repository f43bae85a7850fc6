"""What the agent has run and written in a thread, for a card that shows it as evidence."""

import os
import shlex
from collections.abc import Callable
from dataclasses import replace

from threadhand.session.request import Call
from threadhand.session.state import State
from threadhand_tools.folders import FIRST_COPY
from threadhand_tools.tool import CommandRun


def commands_run(state: State, mask: Callable[[str], str]) -> list[CommandRun]:
    """Oldest first. A command that went on in the background has the newest news of its process."""
    runs: dict[Call, CommandRun] = {}
    begun_by: dict[str, Call] = {}
    for call in state.calls.values():
        if not (call.started and (result := call.result)):
            continue
        ended_at = call.started_at + result.seconds
        if call.name == "run_shell":
            command = mask(_change_of_folder(state, call, result.folder) + str((call.arguments or {}).get("command")))
            runs[call] = CommandRun(
                command, call.started_at, ended_at, result.exit_code, result.last_line, result.running
            )
            begun_by[result.process] = call
        elif result.process and (first := begun_by.get(result.process)) and runs[first].running:
            last_line = result.last_line or runs[first].last_line
            runs[first] = replace(runs[first], ended_at=ended_at, last_line=last_line, running=result.running)
    for call, run in runs.items():
        if end := call.process_end:
            runs[call] = replace(run, exit_code=end.exit_code, last_line=end.last_line or run.last_line, running=False)
    return list(runs.values())


def _change_of_folder(state: State, call: Call, folder: str) -> str:
    """Tests that ran in another folder or project must not pass for the current project's own."""
    if not os.path.isabs(folder):
        reply = int(call.id.partition(".")[0])
        copy = next((opened.folder for seq, opened in reversed(state.opened.items()) if seq < reply), FIRST_COPY)
        folder = os.path.relpath(os.path.join("/", copy, folder), f"/{state.folder}")
    return "" if folder == "." else f"cd {shlex.quote(folder)} && "


def files_written(state: State) -> list[str]:
    return [path for call in state.calls.values() if call.result for path in call.result.written]
