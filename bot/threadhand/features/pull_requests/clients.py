"""Makes and keeps a client for each project, and gives git the token."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from cachetools import LRUCache, TTLCache

from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import TOKEN_VARIABLES, Forge, ForgeSettings
from threadhand.features.pull_requests.forge import Account, Comment, ForgeClient, ForgeError
from threadhand.features.pull_requests.forges.api import Credentials, ForgeApi, ForgeSite
from threadhand.features.pull_requests.forges.credentials import AppSignature, FixedToken, InstallationToken
from threadhand.features.pull_requests.forges.gitea import Gitea
from threadhand.features.pull_requests.forges.github import GitHub
from threadhand.features.pull_requests.forges.gitlab import GitLab
from threadhand.features.pull_requests.location import ForgeProject, locate
from threadhand.settings.schema import Settings

CLIENT_CLASSES: dict[Forge, type[GitHub] | type[GitLab] | type[Gitea]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "gitea": Gitea,
}
KEPT_CLIENTS = 256
PERMISSION_SECONDS = 300


@dataclass
class ProjectAccess:
    client: ForgeClient
    api: ForgeApi
    _account: Account | None = None
    _writers: TTLCache[tuple[str, bool], bool] = field(default_factory=lambda: TTLCache(10_000, PERMISSION_SECONDS))

    @property
    def project(self) -> ForgeProject:
        return self.api.project

    async def account(self) -> Account | None:
        """None where the token may not read its own account."""
        try:
            self._account = self._account or await self.client.account()
        except ForgeError as error:
            if error.status != 403:
                raise
        return self._account

    async def is_by_writer(self, comment: Comment) -> bool:
        person = (comment.author, comment.by_writer)
        if (known := self._writers.get(person)) is None:
            known = self._writers[person] = await self.client.is_reviewer(comment)
        return known


class ForgeClients:
    def __init__(self, add_secret: Callable[[str], None]) -> None:
        self._add_secret = add_secret
        # ForgeApi bounds each exchange as a whole, so httpx needs no timeouts of its own.
        # With a cap on connections, a forge that hangs would take them all from the others.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        # A cookie that one person's token earned would go out with everybody's requests.
        cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
        self.http = httpx.AsyncClient(
            timeout=None, limits=limits, cookies=cookies, headers={"User-Agent": "threadhand"}
        )
        self._sites: LRUCache[object, ForgeSite] = LRUCache(8)
        self._projects: LRUCache[object, ProjectAccess] = LRUCache(KEPT_CLIENTS)

    def for_source(self, settings: Settings, source: str) -> ProjectAccess:
        """Raises `ForgeError` unless the project has a forge whose settings can work."""
        try:
            project = locate(settings, source)
        except UsageProblem as problem:
            raise ForgeError(str(problem)) from None
        if project is None:
            raise ForgeError("That project has no forge. The operator can set `forge` for it.")
        return self.access(settings, project)

    def access(self, settings: Settings, project: ForgeProject) -> ProjectAccess:
        """A reload that changes the token gives a new client, with a new cache and a new rate limit."""
        variable = TOKEN_VARIABLES[project.forge]
        sign_in = (
            project.site,
            settings.environ.get(variable),
            settings.of(ForgeSettings).github_app_id,
            settings.of(ForgeSettings).github_app_key_file,
        )
        if access := self._projects.get((project, sign_in)):
            return access
        site = self._sites.setdefault(sign_in, ForgeSite(self.http))
        client_class = CLIENT_CLASSES[project.forge]

        def api_with(credentials: Credentials) -> ForgeApi:
            return ForgeApi(site, project, client_class.api_root(project.site), credentials, client_class.needs)

        if _uses_app(settings, project):
            as_app = api_with(
                AppSignature(settings.of(ForgeSettings).github_app_id, settings.of(ForgeSettings).github_app_key_file)
            )
            api = api_with(InstallationToken(as_app, self._add_secret))
        else:
            api = api_with(FixedToken(variable, settings.environ.get(variable, "")))
        access = self._projects[project, sign_in] = ProjectAccess(client_class(api), api)
        return access

    def personal(self, project: ForgeProject, credentials: Credentials) -> ProjectAccess:
        """For one use of a person's token. It shares no cached reply and no rate limit with the bot."""
        client_class = CLIENT_CLASSES[project.forge]
        root = client_class.api_root(project.site)
        api = ForgeApi(ForgeSite(self.http), project, root, credentials, client_class.needs)
        return ProjectAccess(client_class(api), api)

    async def git_authorization(self, settings: Settings, project: ForgeProject) -> str:
        """The `Authorization` header for git over HTTP(S)."""
        token = await self.access(settings, project).api.credentials.token()
        return "Basic " + base64.b64encode(f"{CLIENT_CLASSES[project.forge].git_user}:{token}".encode()).decode()

    async def git_environment(self, settings: Settings, source: str) -> Mapping[str, str]:
        """Git takes the token from its environment, so no command line or file holds it."""
        try:
            project = locate(settings, source)
        except UsageProblem:
            # The project can still be read. `publish` and `doctor` name the setting that is wrong.
            return {}
        if project is None or not project.serves(source):
            return {}
        has_token = _uses_app(settings, project) or settings.environ.get(TOKEN_VARIABLES[project.forge], "").strip()
        if not has_token:
            return {}
        scope = httpx.URL(project.site).copy_with(path="/")
        options = [
            # An empty value clears the operator's own headers and helpers, which would sign in as somebody else.
            (f"http.{scope}.extraHeader", ""),
            (f"http.{scope}.extraHeader", f"Authorization: {await self.git_authorization(settings, project)}"),
            ("credential.helper", ""),
            # After a redirect, git would send the header to the new host.
            (f"http.{scope}.followRedirects", "false"),
        ]
        if not (url := source.rstrip("/")).endswith(".git"):
            # GitLab answers a URL without the ending with a redirect.
            options.append((f"url.{url}.git.insteadOf", source))
        given = settings.environ.get("GIT_CONFIG_COUNT", "")
        first = int(given) if given.isdecimal() else 0
        variables = {"GIT_CONFIG_COUNT": str(first + len(options)), "GIT_ASKPASS": ""}
        for index, (key, value) in enumerate(options, first):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables

    async def aclose(self) -> None:
        await self.http.aclose()


def _uses_app(settings: Settings, project: ForgeProject) -> bool:
    return project.forge == "github" and bool(
        settings.of(ForgeSettings).github_app_id or settings.of(ForgeSettings).github_app_key_file
    )
