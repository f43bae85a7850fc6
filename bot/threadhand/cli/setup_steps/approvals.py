"""The step that offers `contained` with the allow-list. It changes nothing unless the answer is yes."""

import asyncio
import os
from ipaddress import ip_address, ip_network

from threadhand.cli.output import agrees, say, table
from threadhand.settings.editing import set_value
from threadhand.settings.schema import Settings

THE_CHOICE = (
    "manual, the default: every edit and command asks first, and commands can reach any host.",
    "contained with the allow-list: they run unasked in a closed sandbox, and a new host or a push asks.",
)


def choose_approvals(settings: Settings) -> None:
    from threadhand.cli.checks.sandbox import sandbox_problem
    from threadhand_tools.network.probe import probe_network

    if settings.approval_mode == "contained" and settings.sandbox_network == "allowlist":
        say("The mode is contained, with the allow-list.")
        if agrees("Look for more package hosts to allow?"):
            _offer_package_hosts(settings)
        return
    say(*THE_CHOICE)
    if not agrees("Use contained with the allow-list? It is recommended."):
        return
    if problem := asyncio.run(sandbox_problem()) or asyncio.run(probe_network()):
        say(f"✗ {problem}", "Nothing was saved. Run `threadhand setup` again when that is mended.")
        return
    say("✓ The sandbox and its private network work here.")
    if settings.sandbox == "off":
        say(set_value(settings.home, "sandbox", "auto"))
    say(
        set_value(settings.home, "sandbox_network", "allowlist"), set_value(settings.home, "approval_mode", "contained")
    )
    _offer_package_hosts(settings)


def _offer_package_hosts(settings: Settings) -> None:
    from threadhand_tools.network.hosts import host_allowed
    from threadhand_tools.sandbox.package_hosts import package_hosts

    found = asyncio.run(package_hosts(os.environ))
    hosts = [host for host in found if not host_allowed(host, settings.allowed_hosts)]
    if hosts:
        say("The package managers on this machine download from:")
        table([("", host, ", ".join(found[host])) for host in hosts])
        if agrees("Let commands reach these?", default=True):
            say(set_value(settings.home, "allowed_hosts", ",".join([*settings.allowed_hosts, *hosts])))
            _offer_private_addresses(settings, hosts)
    say("Any other host raises a card, where an admin can allow it for good.")


def _offer_private_addresses(settings: Settings, hosts: list[str]) -> None:
    """A company's mirror often has a private address, which being allowed does not open."""
    opened = list(settings.private_networks)
    for host, addresses in asyncio.run(_closed_addresses(settings, hosts)).items():
        ranges = [ip_network(address) for address in addresses if ip_network(address) not in opened]
        if ranges and agrees(f"{host} is at {', '.join(addresses)}, which is not public. Open that address?"):
            opened += ranges
            say(set_value(settings.home, "private_networks", ",".join(map(str, opened))))


async def _closed_addresses(settings: Settings, hosts: list[str]) -> dict[str, list[str]]:
    from threadhand_tools.network.addresses import address_problem
    from threadhand_tools.network.hosts import split_host
    from threadhand_tools.network.routes import LOOKUP_SECONDS, own_addresses, system_lookup

    own = own_addresses()

    async def closed(host: str) -> list[str]:
        try:
            addresses = await asyncio.wait_for(system_lookup(split_host(host)[0]), LOOKUP_SECONDS)
        except OSError:
            return []  # Behind a company proxy, outside names often do not resolve.
        unique = dict.fromkeys(addresses)
        return [each for each in unique if address_problem(ip_address(each), settings.private_networks, own)]

    return dict(zip(hosts, await asyncio.gather(*map(closed, hosts)), strict=True))
