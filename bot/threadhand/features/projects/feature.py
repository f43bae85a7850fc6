"""The `use_project` tool, and the prompt's list of the other projects that a thread may switch to."""

from collections.abc import Sequence
from functools import partial

from threadhand.agent.environment.environment import project_of, projects_in
from threadhand.agent.session import Session
from threadhand.conversations.cards.approvers import Approvers
from threadhand.feature import Feature
from threadhand.host import Host
from threadhand.session.events import CommandQueued, Event, HostsGranted
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError

DESCRIPTION = "Switch to another project. Earlier ones keep their files. Call it alone."
MORE_HOSTS = "The projects allow different hosts. Approving grants those below to the thread, with all its files."
SETUP = "Text from outside started this run, and the project's setup command can reach hosts."


class UseProject(Arguments):
    name: str


def feature(host: Host) -> Feature:
    return Feature(tools=partial(_tools, host), prompt=_prompt)


def _tools(host: Host, session: Session) -> Sequence[Tool]:
    if not _other_projects(session):
        return []
    # Not local, because a local tool would first wait for a copy of the project that is being left.
    return [define("use_project", DESCRIPTION, UseProject, Risk.ACTS, partial(_plan, host, session), local=False)]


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


async def _plan(host: Host, session: Session, arguments: UseProject, context: CallContext) -> Plan:
    state, others = session.state, _other_projects(session)
    name = next((each for each in others if each.lower() == arguments.name.strip().lower()), None)
    if name is None:
        raise ToolError(f"{arguments.name!r} is not one of the other projects here, which are: {', '.join(others)}.")
    call, tools = state.calls[context.call_id], session.usable_tools()
    beside = [each.name for each in call.request.rounds[-1].calls if each is not call]
    if any(other == call.name or (other in tools and tools[other].local) for other in beside):
        raise ToolError("Not switched: this reply's other calls work on the current project. Call use_project alone.")

    thread, project = session.thread, project_of(session.settings, name)
    approvers = Approvers(host.platforms.get(thread.platform), thread, host.settings, host.journals.team.state)
    opening = await approvers.opening(state, name)
    warnings = [*opening.warnings, *([MORE_HOSTS] if opening.hosts else [])]
    if session.holdings.outside_text and session.holdings.earlier and project and project.setup_command:
        warnings.append(SETUP)

    def queue() -> list[Event]:
        if any(command.name == "project" for command in state.queued_commands.values()):
            return []
        grants = [HostsGranted(call.decision.by, opening.hosts)] if opening.hosts and call.decision else []
        return [CommandQueued("project", call.request.asker, name), *grants]

    async def run() -> Output:
        # The loop carries the command out before its next round, when no tool is using the workspace.
        await session.journal.record(queue)
        return Output(f"Switching to {name}.")

    preview = Preview(name, "\n".join([f"Work on the project {name}.", *opening.hosts]), warnings=tuple(warnings))
    # With the same rules and hosts, a switch does no more than read another project.
    return Plan(preview, run, None if warnings else Risk.READS, always_asks=bool(warnings))
