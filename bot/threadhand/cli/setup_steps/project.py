"""The step that names the project, and turns pull requests on."""

import asyncio
import os
from typing import get_args

from threadhand.cli.output import agrees, ask, say
from threadhand.cli.setup_steps.prompts import ask_secret, fault_line, matches
from threadhand.errors import Problem
from threadhand.features.pull_requests import TOKEN_VARIABLES, Forge, ForgeSettings
from threadhand.features.pull_requests.location import guess_forge, parse_project
from threadhand.settings.editing import set_value
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand_tools.workspace.git.mirror import is_git, located
from threadhand_tools.workspace.project import is_url, without_credentials

FORGES: tuple[Forge, ...] = get_args(Forge)
MARKS = {"ok": "✓", "warning": "!", "failed": "✗"}


def choose_project(settings: Settings) -> None:
    if settings.project:
        say(f"The project is {without_credentials(settings.project)}.")
        if not agrees("Change it, or its pull requests?"):
            return
    else:
        say("Each thread works on its own copy of the project. Without a project, a thread starts in an empty folder.")
    if source := _ask_for_source(settings):
        say(set_value(settings.home, "project", source))
        forge = settings.of(ForgeSettings).forge
        if forge and _site(forge, source) != _site(forge, settings.project):
            # The forge's token must not follow the project to another host unasked.
            say(*(set_value(settings.home, key, "") for key in ("forge", "forge_url") if getattr(settings, key)))
        settings = load_settings()
    named = settings.projects.get(settings.project)
    source = named.source if named else settings.project
    _ask_for_check(settings)
    # Enter alone must not send a token that is already set to a host that it was not meant for.
    has_token = any(_has_token(settings, forge) for forge in FORGES)
    question = "Should it open pull requests, and follow their checks and reviews?"
    if is_url(source) and agrees(question, default=not has_token):
        _connect_forge(settings, source)


def _has_token(settings: Settings, forge: Forge) -> bool:
    is_app = forge == "github" and settings.of(ForgeSettings).github_app_id
    return bool(settings.environ.get(TOKEN_VARIABLES[forge]) or is_app)


def _ask_for_check(settings: Settings) -> None:
    named = settings.projects.get(settings.project)
    if not is_git(located(named.source if named else settings.project)):
        return
    present = (named or settings).check_command
    say("Before each publish, the bot can run the project's tests on exactly those files, and show the result.")
    if command := ask(f"The command, such as `make test` (Enter {f'keeps `{present}`' if present else 'skips'}):"):
        key = f'projects."{settings.project}".check_command' if named else "check_command"
        say(set_value(settings.home, key, command))


def _site(forge: Forge, source: str) -> str:
    try:
        return parse_project(forge, source).site
    except Problem:
        return ""


def _ask_for_source(settings: Settings) -> str:
    hint = " (Enter keeps it)" if settings.project else ""
    while answer := ask(f"The project's git URL or folder{hint}:").strip("\"'"):
        if is_url(answer) or answer in settings.projects:
            return answer
        if os.path.isdir(folder := os.path.abspath(os.path.expanduser(answer))):
            return folder
        say(f"✗ There is no folder {folder}. A git URL looks like https://HOST/OWNER/NAME.git.")
    return ""


def _ask_for_forge(guess: Forge | None) -> Forge | None:
    while answer := ask(f"Is it on github, gitlab or gitea? {f'[{guess}]' if guess else '(Enter skips)'}"):
        picked = matches(answer, FORGES, 0)
        if len(picked) == 1:
            return next(forge for forge in FORGES if forge == picked[0])
    return guess


def _connect_forge(settings: Settings, source: str) -> None:
    """Saves the forge and its token only once the token has passed its check."""
    from threadhand.features.pull_requests.checks import check as check_forges
    from threadhand.features.pull_requests.checks import token_advice

    if not (forge := _ask_for_forge(settings.of(ForgeSettings).forge or guess_forge(source))):
        return
    try:
        say(token_advice(forge, source, settings.of(ForgeSettings).forge_url))
    except Problem as problem:
        say(fault_line(problem))
        return
    variable = TOKEN_VARIABLES[forge]
    is_set = _has_token(settings, forge)
    hint = "Enter tries the one that is set" if is_set else "Enter skips"
    while (token := ask_secret(f"The token (not shown; {hint}):")) or is_set:
        if not (token.isascii() and token.isprintable()) or " " in token:
            say("✗ A token has no spaces, and only plain letters, digits and signs. Paste the token alone.")
            continue
        environ = settings.environ | ({variable: token} if token else {})
        findings = asyncio.run(check_forges(settings.model_copy(update={"forge": forge, "environ": environ})))
        say(*(f"{MARKS[finding.state]} {finding.detail}" for finding in findings))
        if all(finding.state != "failed" for finding in findings):
            if token:
                say(set_value(settings.home, variable, token))
            say(set_value(settings.home, "forge", forge))
            return
        is_set, hint = False, "Enter skips"
    say("Pull requests are unchanged. Run `threadhand setup` again when you have a token.")
