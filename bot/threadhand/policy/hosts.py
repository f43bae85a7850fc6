"""Which hosts and credentials a thread's commands have. The policy, the prompt and the proxy all ask here."""

from collections.abc import Sequence

from threadhand.policy.holdings import Holdings
from threadhand.policy.projects import rules_of
from threadhand.settings.schema import DEFAULT_PROJECT, Settings
from threadhand_tools.network.permissions import Credential, HostPermissions


def host_permissions(settings: Settings, channel: str, holdings: Holdings, granted: Sequence[str]) -> HostPermissions:
    """`settings` are the thread's, and `granted` what people allowed. A credential must be for all its projects."""
    names = set(rules_of(settings, holdings)) or {DEFAULT_PROJECT}
    credentials = [
        Credential(name, each.host, each.header, secret, each.methods, each.paths or ())
        for name, each in settings.credentials.items()
        if each.channels is None or channel in each.channels
        if each.projects is None or names.issubset(each.projects)
        for secret in [settings.environ.get(each.secret_env, "").strip()]
    ]
    return HostPermissions((*settings.allowed_hosts, *granted), settings.upload_hosts, credentials)
