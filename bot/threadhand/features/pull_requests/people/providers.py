"""Each forge as something that a person can `connect`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import httpx

from threadhand.accounts.provider import Endpoints, Identity, Provider
from threadhand.errors import Problem, Refusal, UsageProblem
from threadhand.features.pull_requests import Forge, ForgeSettings, ProjectForgeSettings
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.forge import ForgeError
from threadhand.features.pull_requests.forges.api import REQUEST_SECONDS
from threadhand.features.pull_requests.forges.credentials import FixedToken
from threadhand.features.pull_requests.forges.github import GitHub
from threadhand.features.pull_requests.location import ForgeProject, configured_sources, locate
from threadhand.settings.schema import Settings

_Table = ForgeSettings | ProjectForgeSettings

# A GitHub App ignores scopes. Gitea grants the whole account if none is named, and refuses a second sign-in whose
# scopes differ from the first's, so changing its list would lock everybody out.
SCOPES: dict[Forge, tuple[str, ...]] = {
    "github": ("repo",),
    "gitlab": ("api",),
    "gitea": ("write:repository", "read:user"),
}
KEY_NEEDS: dict[Forge, str] = {
    "github": "write access to Pull requests and read access to Contents (a classic token: the `repo` scope)",
    "gitlab": "the `api` scope",
    "gitea": "the `write:repository` and `read:user` scopes",
}


def providers_of(settings: Settings, clients: ForgeClients) -> dict[Forge, Provider]:
    """A bot serves one site of each kind, so any project of a kind stands for the site."""
    projects: dict[Forge, ForgeProject] = {}
    for source in configured_sources(settings):
        with suppress(UsageProblem):
            if project := locate(settings, source):
                projects.setdefault(project.forge, project)
    return {forge: _provider(project, settings, list(projects), clients) for forge, project in projects.items()}


def problems_with_applications(settings: Settings, providers: Mapping[Forge, Provider]) -> Iterator[str]:
    """For `doctor`."""
    tables: list[_Table] = [each.of(ProjectForgeSettings) for each in settings.projects.values()]
    for table in (settings.of(ForgeSettings), *tables):
        client_id, variable = table.forge_client_id.strip(), table.forge_client_secret_env
        if variable and not client_id:
            yield "`forge_client_secret_env` needs `forge_client_id` beside it."
        elif variable and not settings.environ.get(variable, "").strip():
            yield f"{variable} is not set. Put the OAuth application's secret there, in .env."
        elif client_id and client_id not in (provider.client_id for provider in providers.values()):
            yield f"The OAuth application {client_id} is not used. Give each forge one, beside its `forge`."
        elif client_id and not variable and _serves_nobody(client_id, providers):
            yield "Without a secret, GitHub signs in only the people in `forge_accounts`. Set one or the other."


def _serves_nobody(client_id: str, providers: Mapping[Forge, Provider]) -> bool:
    github = providers.get("github")
    return github is not None and github.client_id == client_id and not (github.client_secret or github.logins)


def _application_of(settings: Settings, forge: Forge, forges: Sequence[Forge]) -> _Table:
    """The table that names the forge's OAuth application. A secret must not go to another of the `forges`."""
    own = (project.of(ProjectForgeSettings) for project in settings.projects.values())
    shared = settings.of(ForgeSettings)
    is_meant = shared.forge == forge or (not shared.forge and len(forges) == 1)
    fallback = shared if is_meant else ProjectForgeSettings()
    return next((each for each in own if each.forge == forge and each.forge_client_id), fallback)


def _provider(project: ForgeProject, settings: Settings, forges: Sequence[Forge], clients: ForgeClients) -> Provider:
    application = _application_of(settings, project.forge, forges)
    client_id = application.forge_client_id.strip()
    secret = settings.environ.get(application.forge_client_secret_env, "").strip()
    can_revoke = project.forge == "github" and secret
    return Provider(
        name=project.forge,
        url=project.site,
        endpoints=_endpoints(project, has_secret=bool(secret)),
        client_id=client_id,
        client_secret=secret,
        scopes=SCOPES[project.forge],
        identify=partial(_identify, clients, project),
        logins=settings.of(ForgeSettings).forge_accounts,
        revoke=partial(_revoke_on_github, clients.http, project.site, client_id, secret) if can_revoke else None,
    )


def _endpoints(project: ForgeProject, *, has_secret: bool) -> Endpoints:
    site = project.site
    if project.forge == "gitlab":
        return Endpoints(
            token=f"{site}/oauth/token", authorize=f"{site}/oauth/authorize", revoke=f"{site}/oauth/revoke"
        )
    token = f"{site}/login/oauth/access_token"
    if project.forge == "github" and not has_secret:
        # GitHub redeems a code only with the secret, even under PKCE.
        return Endpoints(token=token, device=f"{site}/login/device/code")
    return Endpoints(token=token, authorize=f"{site}/login/oauth/authorize")


async def _identify(clients: ForgeClients, project: ForgeProject, token: str) -> Identity:
    try:
        account = await clients.personal(project, FixedToken("The key", token)).client.account()
    except ForgeError as error:
        if error.status not in (401, 403):
            raise Problem(str(error)) from None
        needs = KEY_NEEDS[project.forge]
        raise Refusal(f"{project.forge_name} does not accept it. Use a personal token that has {needs}.") from None
    return Identity(str(account.id), account.login, {"name": account.name, "email": account.email})


async def _revoke_on_github(http: httpx.AsyncClient, site: str, client_id: str, secret: str, token: str) -> None:
    url, body = f"{GitHub.api_root(site)}/applications/{quote(client_id, safe='')}/token", {"access_token": token}
    try:
        response = await http.request("DELETE", url, json=body, auth=(client_id, secret), timeout=REQUEST_SECONDS)
    except httpx.HTTPError:
        raise Problem(f"{site} could not be reached.") from None
    if not response.is_success:
        raise Problem(f"GitHub answered {response.status_code}.")
