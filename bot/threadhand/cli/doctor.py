"""`threadhand doctor`. The checks in `checks` and the features' own run together, and are printed in a fixed order."""

import asyncio
from contextlib import aclosing

from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.cli.checks import installation, platforms, projects
from threadhand.cli.checks.findings import findings_or_failure
from threadhand.cli.checks.mirrors import check_mirrors
from threadhand.cli.checks.models import check_models
from threadhand.cli.checks.sandbox import check_sandbox
from threadhand.cli.checks.tools import check_tools
from threadhand.cli.output import say
from threadhand.declarations import feature_modules
from threadhand.errors import UsageProblem
from threadhand.feature import Features
from threadhand.models.probe import Finding
from threadhand.settings.loading import load_settings
from threadhand.settings.secrets import check_secrets
from threadhand_tools.text.secrets import mask

MARKS = {"ok": "ok  ", "warning": "warn", "failed": "FAIL"}


async def examine() -> int:
    """Returns the exit code."""
    try:
        settings = load_settings()
        check_secrets(settings)
    except UsageProblem as problem:
        _print([Finding("Settings", "failed", str(problem)), *await installation.check_programs()], ())
        say("\nThe other checks need the settings. Mend them, and run doctor again.")
        return 2
    findings: list[Finding] = []
    feature_checks = feature_modules("checks", off=settings.features_off)
    async with aclosing(SharedTools(settings, Features({}))) as shared_tools:
        await shared_tools.start(patience=0)
        checks = {
            "Settings": installation.check_home(settings),
            "Programs": installation.check_programs(),
            "Sandbox": check_sandbox(settings),
            "Mirrors": check_mirrors(settings),
            "Database": installation.check_database(settings),
            "Projects": projects.check_projects(settings),
            "Model": check_models(settings),
            "Slack": platforms.check_slack(settings),
            "Discord": platforms.check_discord(settings),
            "Tools": check_tools(settings, shared_tools),
            **{each.__name__.split(".")[-2]: each.check(settings) for each in feature_checks},
            "Temporal": installation.check_temporal(settings),
        }
        tasks = [asyncio.create_task(findings_or_failure(name, check)) for name, check in checks.items()]
        try:
            for task in tasks:
                _print(await task, shared_tools.secrets)
                findings += task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
    failures = sum(finding.state == "failed" for finding in findings)
    say(f"\n{failures} of {len(findings)} checks failed." if failures else "\nNothing failed.")
    return 1 if failures else 0


def _print(findings: list[Finding], secrets: tuple[str, ...]) -> None:
    for finding in findings:
        text = mask(f"{finding.name}: {finding.detail}", secrets).replace("\n", "\n      ")
        say(f"{MARKS[finding.state]}  {text}")
