"""Which hosts and credentials a thread's commands have. The policy, the prompt and the proxy all ask here."""

from collections.abc import Collection, Sequence

from threadhand.settings.schema import DEFAULT_PROJECT, Settings
from threadhand_tools.network.permissions import Credential, HostPermissions


def host_permissions(
    settings: Settings, channel: str, projects: Collection[str], granted: Sequence[str]
) -> HostPermissions:
    """`settings` are the thread's, `projects` its choices as `NAME [REF]`, and `granted` what people allowed."""
    names = {name for choice in projects for name in _names_of(settings, choice)}
    credentials = [
        Credential(name, each.host, each.header, secret, each.methods, each.paths or ())
        for name, each in settings.credentials.items()
        if each.channels is None or channel in each.channels
        if each.projects is None or not names.isdisjoint(each.projects)
        for secret in [settings.environ.get(each.secret_env, "").strip()]
    ]
    return HostPermissions((*settings.allowed_hosts, *granted), settings.upload_hosts, credentials)


def _names_of(settings: Settings, choice: str) -> list[str]:
    """The default project may also have a name in `projects`."""
    named = settings.named_project(choice)
    return [name for name, each in settings.projects.items() if each is named] or [DEFAULT_PROJECT]
