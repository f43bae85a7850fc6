"""The step that offers `contained` with the allow-list, the package hosts and a budget. Enter takes each."""

import asyncio
import math
from ipaddress import ip_address, ip_network

from threadhand.cli.output import agrees, ask, say, table
from threadhand.errors import Problem
from threadhand.settings.editing import set_value
from threadhand.settings.schema import Settings

THE_CHOICE = (
    "manual: every edit and command asks first.",
    "contained: they run unasked in a closed sandbox, and a new host, an upload or a push asks.",
)
RECOMMENDED_DAILY_BUDGET = 20


def choose_approvals(settings: Settings) -> None:
    if settings.approval_mode == "contained" and settings.sandbox_network == "allowlist":
        say("The mode is contained, with the allow-list.")
        if agrees("Look for more package hosts to allow?"):
            _offer_package_hosts(settings)
    elif _offer_contained(settings) or (settings.sandbox_network == "allowlist" and settings.sandbox != "off"):
        _offer_package_hosts(settings)
    if not settings.has_budget:
        _offer_budget(settings)


def _offer_contained(settings: Settings) -> bool:
    """True if it was chosen and saved."""
    from threadhand.cli.checks.sandbox import sandbox_problem
    from threadhand_tools.network.probe import probe_network

    say(*THE_CHOICE)
    # Enter must not undo what an operator has chosen before.
    is_chosen = "approval_mode" in settings.model_fields_set or settings.sandbox == "off"
    is_chosen |= "sandbox_network" in settings.model_fields_set and settings.sandbox_network != "allowlist"
    if not agrees("Use contained with the allow-list? It is recommended.", default=not is_chosen):
        if not is_chosen:
            say(set_value(settings.home, "approval_mode", settings.approval_mode))
        return False
    if problem := asyncio.run(sandbox_problem()) or asyncio.run(probe_network()):
        say(f"✗ {problem}", "The mode was not changed. Run `threadhand setup` again when that is mended.")
        return False
    say("✓ The sandbox and its private network work here.")
    if settings.sandbox == "off":
        say(set_value(settings.home, "sandbox", "auto"))
    if settings.sandbox_network != "allowlist":
        say(set_value(settings.home, "sandbox_network", "allowlist"))
    say(set_value(settings.home, "approval_mode", "contained"))
    return True


def _offer_budget(settings: Settings) -> None:
    if problem := asyncio.run(_price_problem(settings)):
        say(f"No budget can be set yet. {problem}")
        return
    say("One message can lead to hundreds of model calls. At a budget, the work waits for an approver.")
    while True:
        answer = ask(f"US dollars for one person in a day, or none? [{RECOMMENDED_DAILY_BUDGET}]").lower()
        if answer in ("none", "no", "n"):
            return
        try:
            dollars = RECOMMENDED_DAILY_BUDGET if answer in ("", "y", "yes") else float(answer.strip("$ "))
        except ValueError:
            dollars = 0
        if 0 < dollars < math.inf:
            say(set_value(settings.home, "daily_budget", f"{dollars:g}"))
            return
        say("Write an amount above 0, such as 20 or 7.50, or none.")


async def _price_problem(settings: Settings) -> str:
    """Under a budget, the bot does not start with a model whose price it does not know."""
    from threadhand.models.catalog import PRICE_LINE, Catalog

    catalog = Catalog(settings.model_copy(update={"daily_budget": RECOMMENDED_DAILY_BUDGET}), settings.home / "blobs")
    try:
        await catalog.warm()
        catalog.check()
    except Problem:
        return f"It needs each model, with its price. For an unlisted model, add to config.toml: {PRICE_LINE}"
    finally:
        await catalog.aclose()
    return ""


def _offer_package_hosts(settings: Settings) -> None:
    from threadhand_tools.network.hosts import host_allowed
    from threadhand_tools.sandbox.packages.hosts import package_hosts

    found = package_hosts(settings.environ)
    hosts = [host for host in found if not host_allowed(host, settings.allowed_hosts)]
    if hosts:
        say("The package managers on this machine download from:")
        table([("", host, ", ".join(found[host])) for host in hosts])
        if agrees("Let commands download from these?", default=True):
            say(set_value(settings.home, "allowed_hosts", ",".join([*settings.allowed_hosts, *hosts])))
            _offer_private_addresses(settings, hosts)
    say("Any other host raises a card, where an admin can allow it for good.")


def _offer_private_addresses(settings: Settings, hosts: list[str]) -> None:
    """A company's mirror often has a private address, which being allowed does not open."""
    opened = list(settings.private_networks)
    for host, addresses in asyncio.run(_closed_addresses(settings, hosts)).items():
        ranges = [ip_network(address) for address in addresses if ip_network(address) not in opened]
        if ranges and agrees(
            f"{host} is at {', '.join(addresses)}, which is not public. Open that address?", default=True
        ):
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
