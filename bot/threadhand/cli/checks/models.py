"""Checks every model that the settings name."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from urllib.parse import urlsplit

from threadhand.cli.checks.findings import finding_of, findings_or_failure
from threadhand.cli.checks.installation import in_container
from threadhand.models.catalog import Catalog
from threadhand.models.probe import Finding, Probe
from threadhand.settings.schema import Settings


async def check_models(settings: Settings) -> list[Finding]:
    async with aclosing(Catalog(settings, settings.home / "blobs")) as catalog:
        names = _model_names(settings, catalog)

        async def check(name: str) -> list[Finding]:
            suffix = f" ({name})" if len(names) > 1 else ""
            async with Probe(catalog.entry(name), settings.environ) as model:
                found = [_with_container_cure(finding, model.endpoint.base_url) async for finding in model.findings()]
            return [replace(finding, name=finding.name + suffix) for finding in found]

        by_model = await asyncio.gather(*(findings_or_failure(f"Model {name}".strip(), check(name)) for name in names))
        findings = [finding for found in by_model for finding in found]
        if settings.has_budget and all(finding.state != "failed" for finding in findings):
            findings.append(await finding_of("Prices", _check_prices(catalog)))
        return findings


def _with_container_cure(finding: Finding, base_url: str) -> Finding:
    address = urlsplit(base_url)
    is_unreachable = (finding.name, finding.state) == ("Endpoint", "failed")
    if not (is_unreachable and address.hostname in ("localhost", "127.0.0.1", "::1") and in_container()):
        return finding
    on_host = f"{address.scheme}://host.docker.internal{f':{address.port}' if address.port else ''}{address.path}"
    cure = (
        f"Inside a container, {address.hostname} is the container itself. For a server on the host, set base_url to "
        f"{on_host} and let that server listen on Docker's bridge. See docs/deployment.md#a-model-on-the-host."
    )
    return replace(finding, detail=f"{finding.detail}\n{cure}")


def _model_names(settings: Settings, catalog: Catalog) -> list[str]:
    """With no model set, the empty name is checked, and that check says how to set one."""
    names = [*catalog.names(), *settings.models_for_tasks]
    names += [channel.model or "" for channel in settings.channels.values()]
    return [name for name in dict.fromkeys(names) if name] or [""]


async def _check_prices(catalog: Catalog) -> str:
    await catalog.warm()
    catalog.check()
    return "known for every model, as a budget needs"
