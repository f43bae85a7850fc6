"""One session's workspace, processes and tools."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import LRUCache

from threadhand.agent.environment.shared_tools import SharedTools, sandbox_for
from threadhand.policy.channels import operators_table
from threadhand.policy.holdings import holdings_of
from threadhand.policy.projects import mcp_readers
from threadhand.session.log import Thread
from threadhand.session.state import State
from threadhand.settings.schema import DEFAULT_PROJECT, Settings
from threadhand_tools.files.toolset import file_tools
from threadhand_tools.finder import finder_tool
from threadhand_tools.folders import Folders
from threadhand_tools.sandbox.packages.settings import settings_variables
from threadhand_tools.shell.shell import Shell
from threadhand_tools.tool import Tool
from threadhand_tools.workspace.cleanup import erase
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.source import repository_key, repository_name
from threadhand_tools.workspace.workspace import Workspace

EDIT_TOOLS = ("edit_file", "apply_patch")
MAX_OFFERED = 40
KEPT_ENVIRONMENTS = 128
_SANDBOX_SETTINGS = (
    *("sandbox", "sandbox_network", "sandbox_read", "sandbox_vars", "private_networks", "sandbox_memory_mb"),
    *("sandbox_processes", "workspace_max_mb", "min_free_disk_mb", "max_processes", "process_idle_minutes"),
    *("self_approval", "branch_prefix"),
)


def project_of(settings: Settings, choice: str) -> Project | None:
    """`choice` is `NAME [REF]`, or empty for the channel's own project."""
    name, _, ref = choice.partition(" ")
    if named := settings.named_project(choice):
        project = Project(named.source, ref or named.ref, named.setup_command, named.ref, named.check_command)
        name = name if name in settings.projects else settings.project
    elif name in ("", DEFAULT_PROJECT):
        project = Project(settings.project, ref, settings.setup_command, "", settings.check_command)
        name = repository_name(project.source)
    else:
        return None
    # A project with rules of its own would shed them as another's submodule.
    rules = settings.projects.values()
    strict = {
        repository_key(each.source)
        for each in rules
        if each.channels is not None or each.approvers is not None or not each.self_approval
    }
    fillable = tuple(each.source for each in rules if repository_key(each.source) not in strict)
    name = f"{name} {ref}".strip()
    return replace(project, commit_author=settings.commit_author, name=name, submodule_sources=fillable)


def projects_in(settings: Settings, channel: str) -> list[str]:
    """The names of the projects that threads in this channel may use."""

    def is_open(name: str) -> bool:
        named = settings.named_project(name)
        return not named or named.channels is None or channel in named.channels

    return [name for name in dict.fromkeys([DEFAULT_PROJECT, *settings.projects]) if is_open(name)]


def base_of(home: Path, thread: Thread) -> Path:
    return home / "workspaces" / thread.session


def folders_of(home: Path, thread: Thread) -> Folders:
    return Folders.under(base_of(home, thread), in_place=thread.folder)


def is_named(tool: Tool, names: Collection[str]) -> bool:
    """Whether a list of tools, globs and servers covers the tool. The two editing tools count as one."""
    if not names:
        return False
    own = EDIT_TOOLS if tool.source == "built-in" and tool.name in EDIT_TOOLS else (tool.name.lower(),)
    wanted = [name.lower() for name in names]
    return tool.source.lower() in wanted or any(fnmatchcase(name, glob) for name in own for glob in wanted)


def _projects_by_folder(settings: Settings, state: State) -> dict[str, Project]:
    """The current project comes first. One that has been removed from the settings keeps its copy."""
    choices = {state.folder: state.choice("project")}
    choices |= {folder: opened.choice for folder, opened in sorted(state.copies.items()) if folder != state.folder}
    return {folder: project_of(settings, choice) or Project() for folder, choice in choices.items()}


def _folders(thread: Thread, settings: Settings, state: State, shared_tools: SharedTools) -> Folders:
    folders = folders_of(settings.home, thread)
    if not thread.folder:
        root, *others = map(folders.root.with_name, _projects_by_folder(settings, state))
        folders = replace(folders, root=root, others=tuple(others))
    if holdings_of(state).has_outsiders and not operators_table(settings, thread.channel):
        return folders  # What features add is the operator's own, and guests get only what names them.
    return shared_tools.features.folders(settings, folders)


def _recipe(thread: Thread, settings: Settings, state: State, shared_tools: SharedTools) -> object:
    """All that an environment is made from. While this stays the same, the environment and its processes are kept."""
    passed_on = [(name, settings.environ.get(name)) for name in settings.sandbox_env]
    passed_on += sorted(settings_variables(settings.environ).items())
    values = [*(getattr(settings, name) for name in _SANDBOX_SETTINGS), mcp_readers(thread, holdings_of(state))]
    projects = _projects_by_folder(settings, state)
    return values, passed_on, shared_tools.sandbox_problem, projects, _folders(thread, settings, state, shared_tools)


class Environment:
    def __init__(self, thread: Thread, settings: Settings, state: State, shared_tools: SharedTools) -> None:
        self._session, self._base, self._shared_tools = thread.session, base_of(settings.home, thread), shared_tools
        self.recipe = _recipe(thread, settings, state, shared_tools)
        projects = _projects_by_folder(settings, state)
        self.folders = _folders(thread, settings, state, shared_tools)
        self.sandbox_problem = shared_tools.sandbox_problem if settings.sandbox == "auto" else ""
        self._channel, self._readers = thread.channel, mcp_readers(thread, holdings_of(state))
        self.snapshot_lock = asyncio.Lock()
        self.sandbox = sandbox_for(
            settings,
            self.folders,
            available=not shared_tools.sandbox_problem,
            low_disk_alarm=shared_tools.low_disk_alarm,
        )
        idle_seconds = settings.process_idle_minutes * 60
        self.shell = Shell(self.folders, self.sandbox, max_processes=settings.max_processes, idle_seconds=idle_seconds)
        project = projects[state.folder]
        self._needs_second_person = not settings.self_approval
        is_skipped = not thread.folder and self.confined(project) != project
        self.skipped_setup = project.setup_command if is_skipped else ""
        self.workspace = Workspace(
            self.folders,
            self.sandbox,
            [self.confined(each) for each in projects.values()],
            cache=settings.home / "projects",
            branch=settings.branch_prefix + thread.session,
            environ=settings.environ,
            credentials=shared_tools.features.git_credentials,
        )
        self._own = [*file_tools(self.folders, self.sandbox), *self.shell.tools()]

    def confined(self, project: Project) -> Project:
        """The project, without its setup command where that may not run unasked.

        The command runs the project's code, so it needs the sandbox. And where a second person must approve, a branch
        that somebody picked in chat is not trusted. The model can then run the command as an ordinary call.
        """
        is_untrusted = self._needs_second_person and project.ref.strip() != project.operators_ref
        return replace(project, setup_command="") if self.sandbox_problem or is_untrusted else project

    def permitted(self, settings: Settings, feature_tools: Sequence[Tool] = ()) -> list[Tool]:
        """What the operator offers here, whether or not the thread has turned it off."""
        # A later tool replaces an earlier one of its name, so a new built-in never displaces an operator's own.
        local = (*self._own, *self.workspace.tools(), *feature_tools, *self._operator_tools(settings))
        tools = {tool.name: tool for tool in local}
        for tool in self._shared_tools.mcp.tools(self._session, self.folders, self.sandbox, self._readers):
            tools.setdefault(tool.name, tool)
        listed = [tool for tool in tools.values() if settings.tools is None or is_named(tool, settings.tools)]
        return [tool for tool in listed if not is_named(tool, settings.tools_off)]

    def _operator_tools(self, settings: Settings) -> list[Tool]:
        """These run with the bot's rights, so guests get only those that their channel lists."""
        own, tools = settings.channels.get(self._channel), self._shared_tools.operator_tools
        listed = (own.tools if own else None) or ()
        return [tool for tool in tools if not self._readers.has_outsiders or is_named(tool, listed)]

    def usable(self, settings: Settings, state: State, feature_tools: Sequence[Tool] = ()) -> dict[str, Tool]:
        """What the model may call, by name."""
        off = state.choice("tools_off").splitlines()
        tools = [tool for tool in self.permitted(settings, feature_tools) if not is_named(tool, off)]
        if len(tools) > MAX_OFFERED:
            tools.append(finder_tool([tool for tool in tools if tool.source != "built-in"]))
        return {tool.name: tool for tool in tools}

    def may_use(self, settings: Settings, state: State, tool: Tool) -> bool:
        """For a feature whose part of the prompt is of no use while its tool is turned off."""
        return self.usable(settings, state, [tool]).get(tool.name) is tool

    def offered(self, settings: Settings, state: State, feature_tools: Sequence[Tool] = ()) -> list[Tool]:
        """The tools whose schemas the model is sent. With too many, it finds the others through `find_tools`."""
        tools = self.usable(settings, state, feature_tools)
        if len(tools) <= MAX_OFFERED:
            return list(tools.values())
        loaded = list(state.loaded_tools)[-MAX_OFFERED:]
        return [tool for tool in tools.values() if tool.source == "built-in" or tool.name in loaded]

    @property
    def busy(self) -> bool:
        """A background process or the project's setup command is running."""
        return self.shell.busy or self.workspace.setting_up

    async def stop_processes(self) -> None:
        await self.workspace.stop_setup()
        await self.shell.stop_all()

    async def release(self) -> None:
        await self.stop_processes()
        await self._shared_tools.mcp.release(self._session)
        if self.sandbox.private_network:
            await self.sandbox.private_network.close()

    async def erase(self) -> None:
        await self.release()
        await erase(self._base)
        self.recipe = None


class Environments:
    """Keeps the environments that are in use, those with processes, and a few recent ones."""

    def __init__(self, shared_tools: SharedTools) -> None:
        self._shared_tools = shared_tools
        self._alive: WeakValueDictionary[str, Environment] = WeakValueDictionary()
        self._recent: LRUCache[str, Environment] = LRUCache(KEPT_ENVIRONMENTS)
        self._busy: list[Environment] = []
        """Holds on to those that left `_recent` while they had processes."""

    async def get(self, thread: Thread, settings: Settings, state: State) -> Environment:
        session = thread.session
        environment = self._alive.get(session)
        if environment is None or environment.recipe != _recipe(thread, settings, state, self._shared_tools):
            if environment:
                await environment.release()
            environment = self._alive[session] = Environment(thread, settings, state, self._shared_tools)
        if session not in self._recent and len(self._recent) == KEPT_ENVIRONMENTS:
            _, oldest = self._recent.popitem()
            self._busy = [each for each in {*self._busy, oldest} if each.busy]
        self._recent[session] = environment
        return environment

    async def stop_processes(self, session: str) -> None:
        if environment := self._alive.get(session):
            await environment.stop_processes()

    async def aclose(self) -> None:
        await asyncio.gather(*(environment.release() for environment in list(self._alive.values())))
