"""For `setup` and `doctor`: where a token is made, and what a token may do."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing

import httpx

from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import TOKEN_VARIABLES, Forge
from threadhand.features.pull_requests.clients import CLIENT_CLASSES, ForgeClients
from threadhand.features.pull_requests.forge import AccessProbe, ForgeError
from threadhand.features.pull_requests.forges.api import REQUEST_SECONDS, ForgeApi
from threadhand.features.pull_requests.location import (
    ForgeProject,
    configured_sources,
    locate,
    parse_project,
    uses_forge,
)
from threadhand.features.pull_requests.people.providers import problems_with_applications, providers_of
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings

NAME = "Forge"
_TOKEN_PAGES: dict[Forge, str] = {
    "github": "/settings/personal-access-tokens/new",
    "gitlab": "/-/user_settings/personal_access_tokens",
    "gitea": "/user/settings/applications",
}


def token_advice(forge: Forge, source: str, forge_url: str = "") -> str:
    project = parse_project(forge, source, forge_url)
    page = project.site + _TOKEN_PAGES[forge]
    return f"Make a token for {project.path} at {page}\nIt needs {CLIENT_CLASSES[forge].needs}."


async def git_environment(settings: Settings, source: str) -> Mapping[str, str]:
    """The variables with which git signs in to a project. Empty without a forge. May raise `ToolError`."""
    async with aclosing(ForgeClients(lambda secret: None)) as clients:
        return await clients.git_environment(settings, source)


async def check(settings: Settings) -> list[Finding]:
    if not uses_forge(settings):
        return []
    findings = []
    async with aclosing(ForgeClients(lambda secret: None)) as clients:
        for source in configured_sources(settings):
            try:
                if project := locate(settings, source):
                    findings += await _check_project(clients, settings, project, source)
            except (UsageProblem, ForgeError) as problem:
                findings.append(Finding(NAME, "failed", str(problem)))
        problems = problems_with_applications(settings, providers_of(settings, clients))
        findings += [Finding(NAME, "failed", problem) for problem in problems]
    if not findings:
        findings.append(Finding(NAME, "failed", "`forge` is set, but no project lies on it. Set `project` to its URL."))
    given = {*settings.sandbox_env, *(name for each in settings.channels.values() for name in each.sandbox_env or ())}
    for variable in sorted(given & set(TOKEN_VARIABLES.values())):
        exposed = f"`sandbox_env` gives {variable} to commands, which can then push and merge unasked. Remove it there."
        findings.append(Finding(NAME, "warning", exposed))
    return findings


async def _check_project(
    clients: ForgeClients, settings: Settings, project: ForgeProject, source: str
) -> list[Finding]:
    access = clients.access(settings, project)
    probes = access.client.probes(await access.client.default_branch())
    allowed, warnings = ["read"], []
    lacking: list[str] = []
    if project.serves(source):
        (allowed if await _may_push(clients, settings, project) else lacking).append("push")
    for probe in probes:
        if await _is_allowed(access.api, probe):
            allowed.append(probe.ability)
        elif probe.without:
            detail = f"{project.path}: the token may not {probe.ability}, so {probe.without}."
            warnings.append(Finding(NAME, "warning", detail))
        else:
            lacking.append(probe.ability)
    if lacking:
        needs = CLIENT_CLASSES[project.forge].needs
        return [Finding(NAME, "failed", f"{project.path}: the token may not {' or '.join(lacking)}. It needs {needs}.")]
    return [Finding(NAME, "ok", f"{project.url}: the token may {', '.join(allowed)}."), *warnings]


async def _is_allowed(api: ForgeApi, probe: AccessProbe) -> bool:
    try:
        await (api.get(probe.path) if probe.method == "GET" else api.send("POST", probe.path, {}))
    except ForgeError as error:
        # A complaint about the empty request, or about an empty repository, comes after the check of permission.
        if error.status in (400, 409, 422):
            return True
        if error.status in (403, 404, 410):
            return False
        raise
    return True


async def _may_push(clients: ForgeClients, settings: Settings, project: ForgeProject) -> bool:
    """Makes the first request of a push, which changes nothing."""
    headers = {"Authorization": await clients.git_authorization(settings, project)}
    url = f"{project.url}.git/info/refs?service=git-receive-pack"
    try:
        async with asyncio.timeout(REQUEST_SECONDS), clients.http.stream("GET", url, headers=headers) as response:
            return response.status_code == 200
    except (httpx.HTTPError, TimeoutError):
        raise ForgeError(f"{project.url}.git could not be reached. Check the project's URL.") from None
