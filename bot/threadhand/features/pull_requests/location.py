"""Which forge a project lives on, going by the settings alone."""

import re
from dataclasses import dataclass

from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import TOKEN_VARIABLES, Forge, ForgeSettings, ProjectForgeSettings
from threadhand.settings.schema import Settings
from threadhand_tools.workspace.project import without_credentials
from threadhand_tools.workspace.publishing.address import address_of

FEATURE_NAME = "pull_requests"
FORGE_NAMES: dict[Forge, str] = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea"}


@dataclass(frozen=True)
class ForgeProject:
    forge: Forge
    site: str
    """The forge's web address, without a final slash."""
    path: str
    """`owner/name`. On GitLab the owner may be a nested group."""

    @property
    def forge_name(self) -> str:
        return FORGE_NAMES[self.forge]

    @property
    def url(self) -> str:
        return f"{self.site}/{self.path}"

    def label(self, number: int) -> str:
        """A pull request's number as people write it there."""
        return f"{'!' if self.forge == 'gitlab' else '#'}{number}"

    def serves(self, source: str) -> bool:
        """Whether git reaches `source` over HTTP(S) at this very forge, and may therefore be given the token."""
        return (
            source.lower().startswith(("http://", "https://"))
            and address_of(source).origin == address_of(self.site).origin
        )


def uses_forge(settings: Settings) -> bool:
    is_set = settings.of(ForgeSettings).forge or any(
        project.of(ProjectForgeSettings).forge for project in settings.projects.values()
    )
    return bool(is_set) and FEATURE_NAME not in settings.features_off


def configured_sources(settings: Settings) -> list[str]:
    """Every project that a thread can have, the default one first, without credentials."""
    names = [settings.project, *settings.projects, *(channel.project for channel in settings.channels.values())]
    sources = (settings.projects[name].source if name in settings.projects else name for name in filter(None, names))
    return list(dict.fromkeys(without_credentials(source.strip()) for source in sources))


def locate(settings: Settings, source: str) -> ForgeProject | None:
    """None if the project has no forge. Raises `UsageProblem` if its settings cannot work."""
    project = _as_configured(settings, without_credentials(source)) if source and uses_forge(settings) else None
    if project is None:
        return None
    # There is one token for each kind of forge, so it belongs to the first site of that kind.
    for other_source in configured_sources(settings):
        try:
            other = _as_configured(settings, other_source)
        except UsageProblem:
            continue
        if other and other.forge == project.forge:
            if other.site != project.site:
                raise UsageProblem(
                    f"{TOKEN_VARIABLES[project.forge]} belongs to {other.site}, so it is not sent to {project.site}. "
                    f"One bot serves one {project.forge_name}: remove `forge` from one of the projects."
                )
            break
    return project


def parse_project(forge: Forge, source: str, forge_url: str = "") -> ForgeProject:
    """Raises `UsageProblem`."""
    address = address_of(source)
    origin, parts = address.origin, address.path.split("/")
    if not origin or len(parts) < 2 or not all(parts):
        raise UsageProblem(
            f"`forge` needs the project's git URL, such as https://HOST/OWNER/NAME.git, but the project is "
            f"{without_credentials(source)}. Give the URL, or remove `forge`."
        )
    if forge_url:
        origin, prefix = _site_of(forge_url)
    else:
        prefix = "" if forge == "gitlab" else "/".join(parts[:-2])
    name = "/".join(parts).removeprefix(f"{prefix}/") if forge == "gitlab" else "/".join(parts[-2:])
    return ForgeProject(forge, f"{origin}/{prefix}".rstrip("/"), name)


def guess_forge(source: str) -> Forge | None:
    """From the name of the URL's host."""
    host = _host(source)
    hints: dict[str, Forge] = {"github": "github", ".ghe.com": "github", "gitlab": "gitlab", "gitea": "gitea"}
    return next((forge for hint, forge in hints.items() if hint in host), None)


def _as_configured(settings: Settings, source: str) -> ForgeProject | None:
    shared = settings.of(ForgeSettings)
    for named in settings.projects.values():
        own = named.of(ProjectForgeSettings)
        if own.forge and without_credentials(named.source) == source:
            inherited_url = shared.forge_url if _host(shared.forge_url) == _host(source) else ""
            return parse_project(own.forge, source, own.forge_url or inherited_url)
    if not shared.forge or not (sources := configured_sources(settings)):
        return None
    # The top-level `forge` covers the default project, and the others that lie on the same host.
    is_default = bool(settings.project) and source == sources[0]
    hosts = {_host(shared.forge_url)}
    if settings.project:
        hosts.add(_host(sources[0]))
    elif not shared.forge_url:
        hosts.add(next(filter(None, map(_host, sources)), ""))
    if is_default or _host(source) in hosts - {""}:
        return parse_project(shared.forge, source, shared.forge_url)
    return None


def _site_of(forge_url: str) -> tuple[str, str]:
    address = address_of(forge_url)
    if not address.origin or not forge_url.lower().startswith(("http://", "https://")):
        raise UsageProblem("`forge_url` must start with https:// or http://, and name the forge's host.")
    return address.origin, re.sub(r"(^|/)api/v\d$", "", address.path)


def _host(url: str) -> str:
    return address_of(url).host
