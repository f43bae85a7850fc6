"""What the agent has run and written in a thread, for a card that shows it as evidence."""

from collections.abc import Callable
from dataclasses import replace

from threadhand.session.state import State
from threadhand_tools.tool import CommandRun


def commands_run(state: State, mask: Callable[[str], str]) -> list[CommandRun]:
    """Oldest first. A command that went on in the background has the newest result about its process."""
    runs: dict[str, CommandRun] = {}
    begun_by: dict[str, str] = {}
    for call in state.calls.values():
        if not (call.started and (result := call.result)):
            continue
        ended_at = call.started_at + result.seconds
        if call.name == "run_shell":
            command = mask(str((call.arguments or {}).get("command", "")))
            runs[call.id] = CommandRun(
                command, call.started_at, ended_at, result.exit_code, result.last_line, result.running
            )
            begun_by[result.process] = call.id
        elif result.process and (run := runs.get(first := begun_by.get(result.process, ""))) and run.running:
            runs[first] = replace(
                run,
                ended_at=ended_at,
                exit_code=result.exit_code,
                last_line=result.last_line or run.last_line,
                running=result.running,
            )
    return list(runs.values())


def files_written(state: State) -> list[str]:
    return [path for call in state.calls.values() if call.result for path in call.result.written]
