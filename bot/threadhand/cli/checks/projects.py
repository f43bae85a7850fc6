"""Checks that each project can be fetched."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from threadhand.cli.checks.installation import in_container
from threadhand.declarations import feature_modules
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.git.programs import FIRST_ANSWER_SECONDS
from threadhand_tools.workspace.git.repository import Repository
from threadhand_tools.workspace.project import is_url, without_credentials


async def check_projects(settings: Settings) -> list[Finding]:
    chosen = (settings.project, *(each.project for each in settings.channels.values()))
    sources = [name for name in chosen if name and name not in settings.projects]
    sources += [each.source for each in settings.projects.values()]
    return list(await asyncio.gather(*(_check_source(settings, source) for source in dict.fromkeys(sources))))


async def _check_source(settings: Settings, source: str) -> Finding:
    if not is_url(source):
        if os.path.isdir(source):
            return Finding("Project", "ok", source)
        return Finding("Project", "failed", f"{source} is not a folder or a git URL. Correct it in the settings.")
    try:
        await _list_head(source, {**settings.environ, **await _credentials(settings, source)})
    except ToolError as error:
        cure = "Check the URL, and that the bot's user can run `git fetch` on it unprompted."
        if in_container():
            cure += " A container has none of the host's git credentials: see docs/deployment.md#git-credentials."
        return Finding("Project", "failed", without_credentials(f"{source} cannot be fetched. {cure}\n{error}"))
    return Finding("Project", "ok", without_credentials(source))


async def _credentials(settings: Settings, source: str) -> Mapping[str, str]:
    signing_in = [
        each for each in feature_modules("checks", off=settings.features_off) if hasattr(each, "git_environment")
    ]
    return {
        name: value for each in signing_in for name, value in (await each.git_environment(settings, source)).items()
    }


async def _list_head(source: str, environ: Mapping[str, str]) -> None:
    """Makes the first request of a fetch, as the bot would, and downloads nothing."""
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder))
        repository.configure()
        await repository.as_operator(environ, "ls-remote", "--", source, "HEAD", silence=FIRST_ANSWER_SECONDS)
