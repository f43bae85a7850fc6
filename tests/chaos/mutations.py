"""Faults put into a copy of the source on purpose, each named after the check that must catch it."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]

MUTATIONS = {
    # What was written in a thread while the bot was away is not read.
    "lost_message": [
        ("bot/threadhand/chat/incoming/router.py", "for incoming in missed:", "for incoming in missed[:0]:")
    ],
    # An approval is acknowledged first, and stored a second later.
    "lost_decision": [
        (
            "bot/threadhand/conversations/cards/buttons.py",
            "    if verb in ON_CARDS:\n",
            "    if verb == 'approve':\n"
            "        import asyncio\n"
            "        approval = ON_CARDS[verb](context, seq, form)\n"
            "        asyncio.get_running_loop().call_later(1, asyncio.create_task, approval)\n"
            "        return None\n"
            "    if verb in ON_CARDS:\n",
        )
    ],
    # A command's start is not recorded.
    "repeated_effect": [
        ("bot/threadhand/agent/calls/execution.py", "not await _start(session, call, authorized)", "False")
    ],
    # A rejection counts as any other decision.
    "unapproved_effect": [("bot/threadhand/agent/calls/scheduler.py", 'decision.verdict == "reject"', "False")],
    # The model is not given the result of a call that a kill cut short.
    "invalid_history": [
        (
            "bot/threadhand/session/state.py",
            "if not request.open_calls:",
            'if not request.open_calls and result.outcome != "unknown":',
        )
    ],
    # A start does not pick up unfinished work.
    "missing_answer": [
        ("bot/threadhand/runners/local.py", "self.wake(session, recovering=True)", "pass"),
        ("bot/threadhand/runners/local.py", "SWEEP_SECONDS = 30", "SWEEP_SECONDS = 10**6"),
    ],
    # A message that is found after a doubtful post is never edited.
    "stale_message": [("bot/threadhand/chat/delivery/deliverer.py", "Posted(found, earlier.version, ", "Dropped(")],
    # A doubtful post is sent again without a look at the thread.
    "doubled_message": [
        (
            "bot/threadhand/chat/delivery/deliverer.py",
            "await self.platform.find(self.thread, self._mark(key, earlier.since), earlier.since)",
            "None",
        )
    ],
    # A call runs with the model's arguments, whatever a person has edited.
    "lost_edit": [
        ("bot/threadhand/session/request.py", "self.original if self.edited is None else self.edited", "self.original")
    ],
    # A grant for one request lasts for the whole thread.
    "wrong_grant": [
        ("bot/threadhand/session/state.py", "in self.grants.items() if grant.rule}", "in self.grants.items()}")
    ],
    # A file that the model sends never reaches the thread.
    "wrong_upload": [("bot/threadhand/agent/calls/execution.py", "if uploads or announcement:", "if announcement:")],
    # A call does not wait for its MCP server to start.
    "lost_mcp_call": [
        (
            "bot/threadhand/agent/calls/authorize.py",
            "await session.services.shared_tools.mcp.wait_for_tool(call.name)",
            "pass",
        )
    ],
    # A summary is stored empty.
    "forgotten_message": [("bot/threadhand/agent/compaction.py", "join([summary.text, ", "join([")],
    # Undo is recorded, but no file is restored.
    "wrong_undo": [
        (
            "bot/threadhand/agent/queued_commands.py",
            "    since = int(command.argument)\n    undone = await _undo_since(session, seq, since)\n",
            "    since = int(command.argument)\n    undone = await _undo_since(session, seq, 10**9)\n",
        )
    ],
    # A publish reports success, but pushes nothing.
    "wrong_publish": [
        ("tools/threadhand_tools/workspace/git/origin.py", '"push", "--quiet"', '"push", "--dry-run", "--quiet"')
    ],
    # A commit has only its first parent, so a merge looks like the thread's own work.
    "wrong_merge": [
        (
            "tools/threadhand_tools/workspace/git/repository.py",
            "for parent in parents if",
            "for parent in parents[:1] if",
        )
    ],
    # A deleted message stays.
    "kept_deleted": [
        (
            "bot/threadhand/conversations/erasing.py",
            "if sessions := await self._store.sources.sessions_with(id)",
            "if sessions := []",
        )
    ],
    # A worker keeps its threads while its database is silent.
    "stuck_thread": [("bot/threadhand/runners/temporal/activity.py", "unanswered >= CUT_OFF_SECONDS", "False")],
    # A due time is not noted as past, and each start takes a new key.
    "wrong_start": [
        ("bot/threadhand/features/schedules/runs.py", "at {schedule.next_start}", "at {int(time.time())}"),
        ("bot/threadhand/features/schedules/runs.py", "due=due, asked_at=0", "asked_at=0"),
    ],
    # Neither of the two ties between a command and the bot holds.
    "orphan": [
        ("tools/threadhand_tools/shell/child.py", "read -r -u {fd}", "exit"),
        # Otherwise the hang-up of a command's terminal would still end most commands.
        ("tools/threadhand_tools/shell/child.py", 'exec "$@"', 'trap "" HUP; exec "$@"'),
        ("tools/threadhand_tools/sandbox/sandbox.py", '"--die-with-parent", ', ""),
    ],
}


def copy_source(target, mutation=None):
    """Even a run with no mutation has its own copy, so that editing the source does not disturb it."""
    for package in ("bot", "tools"):
        shutil.copytree(ROOT / package, target / package)
    for path, old, new in MUTATIONS[mutation] if mutation else ():
        text = (target / path).read_text()
        assert text.count(old) == 1, f"The mutation {mutation} no longer fits {path}."
        (target / path).write_text(text.replace(old, new))
    return target
