"""The settings that follow from a thread's readers, and from the rules of all its projects together."""

from functools import lru_cache

from threadhand.policy.channels import operators_table
from threadhand.policy.holdings import HeldProject, Holdings
from threadhand.session.events import EVERY_CHANNEL
from threadhand.session.log import Thread
from threadhand.settings.schema import DEFAULT_PROJECT, ChannelSettings, ProjectSettings, Settings
from threadhand_tools.mcp.config import Readers
from threadhand_tools.network.hosts import host_allowed
from threadhand_tools.workspace.source import repository_key, repository_name

NO_RULES = ProjectSettings(source="")
"""Stands for a project that is given by its address alone."""
CLOSED_TO_CHANNEL = (
    "This thread's project may be used only in its own channels. Ask there, or choose another project with !project."
)
CLOSED_SINCE = "This thread has the files of a project that may no longer be used here. Start a new thread."
CLOSED_TO_NEWCOMERS = (
    "This thread has results from somebody's own account, and guests or outsiders have joined since they agreed to "
    "show them. Start a new thread."
)

_key = lru_cache(maxsize=1_024)(repository_key)


def settings_for(settings: Settings, thread: Thread, holdings: Holdings) -> Settings:
    """`settings` are the global ones."""
    settings = settings.for_channel(thread.channel)
    if thread.folder:
        return settings
    settings = _for_readers(settings, thread.channel, holdings)
    if holdings.has_foreign_code:
        settings = settings.model_copy(update={"sandbox_env": (), "credentials": {}})
    rules = list(rules_of(settings, holdings).values())
    if all(each.self_approval and not each.allowed_hosts for each in rules):
        return settings
    # Any command can read all the thread's projects, so a host must be allowed for each of them.
    listed = dict.fromkeys(host for each in rules for host in each.allowed_hosts)
    hosts = [host for host in listed if all(host_allowed(host, each.allowed_hosts) for each in rules)]
    changes = {
        "allowed_hosts": (*settings.allowed_hosts, *hosts),
        "self_approval": settings.self_approval and all(each.self_approval for each in rules),
    }
    return settings.model_copy(update=changes)


def rules_of(settings: Settings, holdings: Holdings) -> dict[str, ProjectSettings]:
    """The projects whose rules hold in the thread, by name. An empty workspace has none."""
    return {name: rules for held in holdings.projects for name, rules in _rules_of(settings, held).items()}


def project_label(settings: Settings, choice: str) -> str:
    """The name that people know the project by, with the chosen ref. Empty if there is no project."""
    name, _, ref = choice.partition(" ")
    if name in ("", DEFAULT_PROJECT) and name not in settings.projects:
        name = settings.project if settings.project in settings.projects else repository_name(settings.project)
    return f"{name} {ref}".strip() if name else ""


def reason_closed(settings: Settings, thread: Thread, holdings: Holdings) -> str:
    """Why the thread may do nothing with its files. Empty if it may. `settings` are the thread's."""
    if thread.folder:
        return ""
    if holdings.has_unagreed_readers:
        return CLOSED_TO_NEWCOMERS

    def is_closed(held: HeldProject) -> bool:
        rules = _rules_of(settings, held).values()
        if holdings.has_outsiders and held.source and any(each is NO_RULES for each in rules):
            return not _is_same(held.source, settings.project)
        return any(each.channels is not None and thread.channel not in each.channels for each in rules)

    if any(map(is_closed, holdings.earlier)):
        return f"{CLOSED_SINCE} {why_withheld(thread, holdings)}".strip()
    return CLOSED_TO_CHANNEL if is_closed(HeldProject(holdings.choice)) else ""


def why_withheld(thread: Thread, holdings: Holdings) -> str:
    """The reason and the cure, for a thread that guests read. It names no project and no server."""
    if not holdings.has_outsiders:
        return ""
    who = "A guest" if holdings.readers.readers == "guests" else "Somebody from outside the organisation"
    return (
        f"{who} can read this conversation, so it gets only the projects and MCP servers that name it. "
        f"The operator can set project under [channels.{thread.channel}], "
        f"or add {holdings.readers.person or thread.channel} to the channels of a project or server."
    )


def mcp_readers(thread: Thread, holdings: Holdings) -> Readers:
    return Readers((thread.channel, holdings.readers.person), holdings.has_outsiders)


def is_project_withheld(settings: Settings, thread: Thread, holdings: Holdings) -> bool:
    """Whether a thread of members would start with a project here, and this one does not."""
    return bool(settings.for_channel(thread.channel).project) and not settings_for(settings, thread, holdings).project


def _for_readers(settings: Settings, channel: str, holdings: Holdings) -> Settings:
    """Leaves each project's `channels` holding this channel, or None, exactly if the project may be used here."""
    table = operators_table(settings, channel)
    own, here = table or ChannelSettings(), {channel, holdings.readers.person}
    changes: dict[str, object] = {}
    closed, corrected = set(), {}
    for name, project in settings.projects.items():
        is_general = project.channels is None or EVERY_CHANNEL in project.channels
        is_open = not here.isdisjoint(project.channels or ())
        is_open |= is_general and (not holdings.has_outsiders or own.project == name)
        if not is_open:
            closed.add(name)
        if is_open != (project.channels is None or channel in project.channels):
            corrected[name] = project.model_copy(update={"channels": None if is_open else ()})
    if corrected:
        changes["projects"] = settings.projects | corrected
    if holdings.has_outsiders:
        if settings.project in closed or (settings.project not in settings.projects and own.project is None):
            changes |= {"project": "", "setup_command": ""}
        named = {name: each for name, each in settings.credentials.items() if channel in (each.channels or ())}
        changes |= {"sandbox_env": own.sandbox_env or (), "credentials": named}
        if table is None:
            changes |= {"sandbox_read": (), "private_networks": ()}
    return settings.model_copy(update=changes) if changes else settings


def _rules_of(settings: Settings, held: HeldProject) -> dict[str, ProjectSettings]:
    """Rules follow the files, also where a project is given by its address, or has been renamed since."""
    named, source = settings.named_project(held.choice), held.source
    if source is None:
        source = named.source if named else settings.project
    if not source.strip():
        return {}
    found = {name: each for name, each in settings.projects.items() if each is named}
    if not (named and _is_same(named.source, source)):
        found |= {name: each for name, each in settings.projects.items() if _has_rules(each, source)}
    return found or {DEFAULT_PROJECT: NO_RULES}


def _has_rules(project: ProjectSettings, source: str) -> bool:
    is_strict = project.approvers is not None or project.channels is not None or not project.self_approval
    return is_strict and _is_same(project.source, source)


def _is_same(source: str, other: str) -> bool:
    return source == other or (bool(source and other) and _key(source) == _key(other))
