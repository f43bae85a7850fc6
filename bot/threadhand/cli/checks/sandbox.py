"""Checks the sandbox and its network, with the global settings and with each channel's own."""

import asyncio
import os
import shlex

from threadhand.models.probe import Finding
from threadhand.policy.permissions import containment_problem
from threadhand.settings.schema import Settings
from threadhand_tools.network.hosts import split_host
from threadhand_tools.network.probe import probe_network
from threadhand_tools.network.proxy.credentials import secret_problem
from threadhand_tools.network.routes import AddressRefused, HostUnreachable, find_route
from threadhand_tools.sandbox.sandbox import probe
from threadhand_tools.sandbox.system import program

OPEN_NETWORK = (
    "It is open{where}, so a command can send the project to any host, and reach this machine's services. "
    "To close it, run `threadhand setup`, or unset sandbox_network and list allowed_hosts."
)


async def sandbox_problem() -> str:
    """Empty if bubblewrap works. Otherwise the cause and the cure."""
    problem = await probe()
    return f"{problem}\n{apparmor_commands()}" if "AppArmor" in problem else problem


def apparmor_commands() -> str:
    """An installation from a wheel has no `config` folder, so these commands write the profile themselves."""
    profile = (
        "abi <abi/4.0>,",
        "include <tunables/global>",
        f"profile threadhand-bwrap {os.path.realpath(program('bwrap') or 'bwrap')} flags=(unconfined) {{ userns, }}",
    )
    return (
        "These two commands install that profile:\n"
        f"printf '%s\\n' {shlex.join(profile)} | sudo tee /etc/apparmor.d/threadhand-bwrap\n"
        "sudo apparmor_parser -r /etc/apparmor.d/threadhand-bwrap"
    )


async def check_sandbox(settings: Settings) -> list[Finding]:
    places = _places(settings)
    sandboxed = {name: each for name, each in places.items() if each.sandbox != "off"}
    findings = []
    if off := [name for name in places if name not in sandboxed]:
        detail = f"It is off{_where(off, places)}, so a command can touch all that the bot's user can."
        findings.append(Finding("Sandbox", "warning", detail))
    problem = await sandbox_problem() if sandboxed else ""
    if problem:
        findings.append(Finding("Sandbox", "failed", problem))
    elif sandboxed:
        findings.append(Finding("Sandbox", "ok", "bubblewrap starts"))
        findings += await _check_network(sandboxed, places)
    return findings + _check_credentials(settings, places) + _check_mode(places, problem)


def _places(settings: Settings) -> dict[str, Settings]:
    """The settings in force for each channel that has its own, and under the empty name those for all the others."""
    return {"": settings} | {channel: settings.for_channel(channel) for channel in settings.channels}


def _where(names: list[str], places: dict[str, Settings]) -> str:
    if "" not in names:
        return f" in {', '.join(names)}"
    others = [name for name in places if name not in names]
    return f" except in {', '.join(others)}" if others else ""


async def _check_network(sandboxed: dict[str, Settings], places: dict[str, Settings]) -> list[Finding]:
    findings = []
    if opened := [name for name, each in sandboxed.items() if each.sandbox_network is True]:
        findings.append(Finding("Network", "warning", OPEN_NETWORK.format(where=_where(opened, places))))
    private = [each for each in sandboxed.values() if each.sandbox_network == "allowlist"]
    if not private:
        return findings or [Finding("Network", "ok", "commands have none")]
    if problem := await probe_network():
        return [*findings, Finding("Network", "failed", f"{problem} Until then, commands have no network.")]
    findings.append(Finding("Network", "ok", "a private network starts, and its proxy lets only allowed hosts through"))
    settings = places[""]
    hosts = [host for each in private for host in (*each.allowed_hosts, *each.upload_hosts)]
    hosts += [credential.host for credential in settings.credentials.values()]
    hosts += [host for project in settings.projects.values() for host in project.allowed_hosts]
    problems = await asyncio.gather(*(_host_problem(host, settings) for host in dict.fromkeys(hosts)))
    return findings + [Finding("Allowed host", "warning", problem) for problem in problems if problem]


async def _host_problem(host: str, settings: Settings) -> str:
    """Looks the name up as the proxy would, and dials nothing."""
    name, port = split_host(host)
    if name.startswith("*."):
        return ""
    try:
        await find_route(
            name, port or 443, scheme="https", private_networks=settings.private_networks, environ=settings.environ
        )
    except (AddressRefused, HostUnreachable) as error:
        return str(error)
    return ""


def _check_credentials(settings: Settings, places: dict[str, Settings]) -> list[Finding]:
    has_proxy = any(each.sandbox != "off" and each.sandbox_network == "allowlist" for each in places.values())
    findings = []
    for name, each in settings.credentials.items():
        if problem := secret_problem(name, settings.environ.get(each.secret_env, "").strip()):
            findings.append(Finding("Credential", "failed", problem))
        elif not has_proxy:
            detail = f"No command gets {name}, because only the proxy can add it. Set sandbox_network to allowlist."
            findings.append(Finding("Credential", "warning", detail))
        else:
            findings.append(
                Finding("Credential", "ok", f"{name} is added to {', '.join(each.methods)} for {each.host}")
            )
    return findings


def _check_mode(places: dict[str, Settings], sandbox_problem: str) -> list[Finding]:
    by_cause: dict[str, list[str]] = {}
    for name, settings in places.items():
        if settings.approval_mode == "contained" and (cause := containment_problem(settings, sandbox_problem)):
            by_cause.setdefault(cause, []).append(name)
    return [
        Finding("Approval mode", "warning", f"contained acts as manual{_where(names, places)}, because {cause}.")
        for cause, names in by_cause.items()
    ]
