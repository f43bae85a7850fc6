"""Which of the agent's commands ran on the files as they are now."""

import asyncio
import os
from collections.abc import Sequence

from threadhand_tools.tool import CommandRun
from threadhand_tools.workspace.deletions import last_deletion, newest_ctime
from threadhand_tools.workspace.record import Record
from threadhand_tools.workspace.working_copy import WorkingCopy

MAX_LISTED = 4
MAX_COMMAND = 110
MAX_LAST_LINE = 100
NONE_RAN = "⚠️ No command ran after the last change."


async def last_change(copy: WorkingCopy, record: Record, tree: str) -> float:
    """When a file of `tree` was last written, or any file was deleted. Call it inside `copy.open`.

    The kernel sets a file's ctime and no command can put it back, so this also sees a change that was reverted.
    """
    await copy.read(record)
    present = await copy.repository.raw("ls-tree", "-r", "-z", "--name-only", tree)
    written_at = await asyncio.to_thread(newest_ctime, os.fsencode(copy.folders.root), present.split(b"\0")[:-1])
    return max(written_at, last_deletion(copy.repository))


def commands_since(commands: Sequence[CommandRun], changed_at: float) -> list[str]:
    """The lines for a card. Of many, failures and long runs are kept, so that `git status` crowds out no test."""
    later = [run for run in commands if run.ended_at >= changed_at]
    if not any(run.started_at >= changed_at for run in later):
        return [NONE_RAN, *(_describe(run, changed_at) for run in later[-1:])]
    # Only a command's newest run counts.
    newest = list({run.command: run for run in later}.values())
    shown = sorted(newest, key=lambda run: (run.exit_code == 0, run.started_at - run.ended_at))[:MAX_LISTED]
    rest = f" ({len(newest) - len(shown)} more are not listed)" if len(newest) > len(shown) else ""
    described = (_describe(run, changed_at) for run in sorted(shown, key=lambda run: run.started_at))
    return [f"Commands after the last change{rest}:", *described]


def cut_commands(commands: Sequence[CommandRun], lines: Sequence[str]) -> list[str]:
    """The commands of which `lines` lack the middle, where a `|| true` could hide as well."""
    long = dict.fromkeys(run.command for run in commands if len(_flat(run.command)) > MAX_COMMAND)
    return [_flat(command) for command in long if any(one_line(command) in line for line in lines)]


def _flat(command: str) -> str:
    return " ␊ ".join(" ".join(line.split()) for line in command.strip().splitlines())


def one_line(command: str) -> str:
    """The end of a long command stays, because `|| true` would stand there."""
    text, half = _flat(command), MAX_COMMAND // 2 - 10
    return (
        text if len(text) <= MAX_COMMAND else f"{text[:half]} [{len(text) - 2 * half:,} characters cut] {text[-half:]}"
    )


def with_last_line(text: str, last_line: str) -> str:
    ending = "…" if len(last_line) > MAX_LAST_LINE else ""
    return f"{text} → {last_line[:MAX_LAST_LINE]}{ending}" if last_line else text


def _describe(run: CommandRun, changed_at: float) -> str:
    # The bot's own words come first, so that nothing in a command can pass for them.
    if run.exit_code is None:
        outcome = "… still running" if run.running else "✗ did not finish"
    else:
        outcome = f"{'✗' if run.exit_code else '✓'} exit code {run.exit_code}"
    if run.started_at < changed_at:
        outcome += ", began before the last change"
    return with_last_line(f"{outcome}: {one_line(run.command)}", run.last_line)
