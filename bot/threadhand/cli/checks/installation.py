"""Checks the home, the programs, the database and the cluster."""

import os
import shlex
from contextlib import suppress

from threadhand.cli.records import opened
from threadhand.features import FEATURES
from threadhand.models.probe import Finding
from threadhand.settings.loading import cut_at_comment, read_text
from threadhand.settings.schema import Settings
from threadhand_tools.sandbox.system import program
from threadhand_tools.shell.resources.limits import MB, free_bytes

PROGRAMS = {"git": "git", "rg": "ripgrep"}
"""Each program that the tools need, with its Debian package."""
CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


def in_container() -> bool:
    return any(map(os.path.exists, CONTAINER_MARKS))


async def check_home(settings: Settings) -> list[Finding]:
    home = settings.home
    if os.access(home, os.W_OK):
        findings = [Finding("Settings", "ok", str(home))]
    else:
        findings = [Finding("Settings", "failed", f"{home} is read-only. Set THREADHAND_HOME to a folder of yours.")]
    if unknown := [name for name in settings.features_off if name not in FEATURES]:
        cure = f"features_off names {', '.join(unknown)}. The features are: {', '.join(FEATURES)}."
        findings.append(Finding("Settings", "failed", cure))
    if (dotenv := home / ".env").exists() and dotenv.stat().st_mode & 0o077:
        findings.append(Finding("Secrets", "warning", f"Others can read them. Run: chmod 600 {dotenv}"))
    for name in cut_at_comment(read_text(dotenv)):
        cure = f"In .env, {name} ends at its #, which starts a comment. To keep the rest, put the value in quotes."
        findings.append(Finding("Settings", "warning", cure))
    if (owner := home.stat().st_uid) != os.geteuid():
        name = f"'#{owner}'"
        with suppress(KeyError):
            name = home.owner()
        cure = (
            f"The home belongs to {name}, and the sandbox may work for you but not for that user. "
            f"Run: sudo -u {name} env THREADHAND_HOME={shlex.quote(str(home))} threadhand doctor"
        )
        findings.append(Finding("User", "warning", cure))
    if (free_mb := free_bytes(home) // MB) < settings.min_free_disk_mb:
        cure = f"{free_mb:,} MB are free, which is below min_free_disk_mb, so no command will start. Free some space."
        findings.append(Finding("Disk", "failed", cure))
    return findings


async def check_programs() -> list[Finding]:
    findings = []
    for name, package in PROGRAMS.items():
        if path := program(name):
            findings.append(Finding(package, "ok", path))
        else:
            findings.append(Finding(package, "failed", f"{name} is not installed. Install it (apt install {package})."))
    return findings


async def check_database(settings: Settings) -> list[Finding]:
    async with opened(settings) as store:
        await store.sessions.recent(limit=1)
        if store.database.is_server or store.database.file:
            return [Finding("Database", "ok", store.database.place)]
    return [Finding("Database", "warning", "It is in memory, so a restart loses everything. Unset database_url.")]


async def check_temporal(settings: Settings) -> list[Finding]:
    if not settings.temporal_address:
        return []
    from threadhand.runners.temporal.check import check_cluster

    return [Finding("Temporal", "ok", await check_cluster(settings))]
