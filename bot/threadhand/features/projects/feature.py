"""The `use_project` tool, and the prompt's list of the other projects that a thread may switch to."""

from collections.abc import Sequence
from functools import partial

from threadhand.agent.environment.environment import project_of, projects_in
from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.host import Host
from threadhand.policy.permissions import approver_lists
from threadhand.session.events import CommandQueued, Event
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

DESCRIPTION = "Switch to another project. Earlier ones keep their files. Call it alone."
OTHER_APPROVERS = "Who may approve in this thread changes with the project."


class UseProject(Arguments):
    name: str


def feature(host: Host) -> Feature:
    return Feature(tools=_tools, prompt=_prompt)


def _tools(session: Session) -> Sequence[Tool]:
    if not _other_projects(session):
        return []
    # Not local, because a local tool would first wait for a copy of the project that is being left.
    return [define("use_project", DESCRIPTION, UseProject, Risk.ACTS, partial(_plan, session), local=False)]


def _prompt(session: Session) -> str:
    lines = []
    for name in _other_projects(session):
        named = session.settings.named_project(name)
        lines.append(f"- {name}: {named.description}" if named and named.description else f"- {name}")
    return "\n".join(["Other projects:", *lines]) if lines else ""


def _other_projects(session: Session) -> list[str]:
    """Those that the channel may use, less the thread's own. `default` is left out where it stands for another."""
    settings = session.settings
    if session.thread.folder or not settings.projects:
        return []
    current = session.root.state.choice("project").partition(" ")[0]
    seen, names = [project_of(settings, current)], []
    for name in sorted(projects_in(settings, session.thread.channel), key=lambda name: name not in settings.projects):
        project = project_of(settings, name)
        if project and project.source and project not in seen:
            seen.append(project)
            names.append(name)
    return names


async def _plan(session: Session, arguments: UseProject, context: CallContext) -> Plan:
    state, others = session.state, _other_projects(session)
    name = next((each for each in others if each.lower() == arguments.name.strip().lower()), None)
    if name is None:
        raise ToolError(f"{arguments.name!r} is not one of the other projects here, which are: {', '.join(others)}.")
    call, tools = state.calls[context.call_id], session.usable_tools()
    beside = [each.name for each in call.request.rounds[-1].calls if each is not call]
    if any(other == call.name or (other in tools and tools[other].local) for other in beside):
        raise ToolError("Not switched: this reply's other calls work on the current project. Call use_project alone.")

    warnings = []
    if _approval_terms(session, name) != _approval_terms(session, state.choice("project")):
        warnings.append(OTHER_APPROVERS)

    def queue() -> list[Event]:
        is_queued = any(command.name == "project" for command in state.queued_commands.values())
        return [] if is_queued else [CommandQueued("project", call.request.asker, name)]

    async def run() -> Output:
        # The loop carries the command out before its next round, when no tool is using the workspace.
        await session.journal.record(queue)
        return Output(f"Switching to {name}.")

    preview = Preview(name, f"Work on the project {name}.", warnings=tuple(warnings))
    # With the same approvers, a switch does no more than read another project.
    return Plan(preview, run, None if warnings else Risk.READS, always_asks=bool(warnings))


def _approval_terms(session: Session, choice: str) -> tuple[list[set[str]], bool]:
    """Who may approve in a thread on that project, and whether the asker may."""
    channel = session.thread.channel
    settings = session.services.settings.for_channel(channel)
    lists = approver_lists(settings, channel, choice, session.services.journals.team.state.admitted)
    return [set(each) for each in lists], settings.for_project(choice).self_approval
