"""From settings and the usual variables to one API, address and key. A service's key goes to that service only."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from threadhand.errors import UsageProblem
from threadhand.models.services import (
    ANTHROPIC,
    ANY_URL,
    AZURE,
    AZURE_ADDRESS,
    AZURE_VARIABLE,
    OPENAI,
    SERVICES,
    Service,
    origin,
    service_at,
)
from threadhand.settings.schema import ModelSettings, Provider

NOT_SET_UP = "No model service is set. Run `threadhand setup`, or set base_url and model."


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    base_url: str
    model: str = ""
    key: str = field(default="", repr=False)
    key_source: str = "api_key"
    """The setting or variable to name when the key is wrong."""
    service: Service = ANY_URL
    """The known service whose environment variables apply to this address."""

    @cached_property
    def operator(self) -> Service:
        """Who answers at the address. `service` may be another, since OPENAI_BASE_URL can point anywhere."""
        at_address = service_at(self.base_url)
        return self.service if at_address is ANY_URL else at_address

    @property
    def address(self) -> str:
        """Fit to show: without a password or a query."""
        return origin(self.base_url) + urlsplit(self.base_url).path


def resolve(settings: ModelSettings, environ: Mapping[str, str]) -> Endpoint:
    """Raises UsageProblem. The model's name may be empty."""

    def variable(service: Service, suffix: str) -> str:
        return environ.get(service.variable(suffix), "").strip()

    if url := settings.base_url:
        moved = (service for service in SERVICES if variable(service, "BASE_URL").rstrip("/") == url.rstrip("/"))
        service = next(moved, service_at(url))
    else:
        redirected = [service for service in SERVICES if variable(service, "BASE_URL")]
        service = _choose(settings, redirected, [service for service in SERVICES if variable(service, "API_KEY")])
        url = variable(service, "BASE_URL") or service.base_url or _azure_address(environ)
    _check_address(url, "base_url" if settings.base_url else service.variable("BASE_URL"))
    provider = settings.provider or (service if service is ANTHROPIC else service_at(url)).provider
    if service_at(url) is AZURE:
        url = _with_azure_path(url)
        # An Azure resource also hosts models that have no Responses API.
        provider = settings.provider or (
            provider if service is AZURE and not settings.base_url else "openai-compatible"
        )

    if settings.api_key and settings.api_key.get_secret_value().strip():
        key, source = settings.api_key.get_secret_value().strip(), "api_key"
    else:
        source = settings.api_key_env or service.key_variable or "api_key"
        key = "" if source == "api_key" else environ.get(source, "").strip()
    if not key and (settings.api_key_env or service_at(url).key_variable):
        raise UsageProblem(f"There is no API key for {origin(url)}. Set {source}, or run `threadhand setup`.")
    if not re.fullmatch(r"[!-~]*", key):
        raise UsageProblem(f"The key in {source} has a space or a character that no key has. Copy it again.")

    # People paste the address of a request, and Anthropic's SDK adds the /v1 itself.
    ending = r"(/v1(/messages)?)?/*$" if provider == "anthropic" else r"(/chat/completions|/responses)?/*$"
    model = settings.model or variable(service, "MODEL")
    return Endpoint(provider, re.sub(ending, "", url), model, key, source, service)


def _azure_address(environ: Mapping[str, str]) -> str:
    if not (url := environ.get(AZURE_VARIABLE, "").strip()):
        raise UsageProblem(
            f"Azure OpenAI needs an address. Set base_url to {AZURE_ADDRESS}, with your resource's name."
        )
    _check_address(url, AZURE_VARIABLE)
    return url


def _with_azure_path(url: str) -> str:
    """Azure's portal shows the bare address, or that of one request to the older API with its api-version."""
    address = urlsplit(url)
    return f"{origin(url)}/openai/v1" if address.path.strip("/") in ("", "openai") or address.query else url


def _choose(settings: ModelSettings, moved: list[Service], found: list[Service]) -> Service:
    if settings.provider in ("openai", "anthropic"):
        return OPENAI if settings.provider == "openai" else ANTHROPIC
    makers = [service for service in SERVICES if settings.model.lower().startswith(service.model_prefixes)]
    if settings.api_key or settings.api_key_env:
        # With an explicit key, do not guess the service from other services' keys in the environment.
        named = [service for service in SERVICES if service.key_variable == (settings.api_key_env or None)]
        choices = named + moved + makers
    else:
        choices = [service for service in makers if service in moved + found] + moved + makers + found
    for service in choices:
        if not (settings.provider and service is ANTHROPIC):
            return service
    raise UsageProblem(NOT_SET_UP)


def _check_address(url: str, source: str) -> None:
    try:
        address = urlsplit(url)
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise UsageProblem(f"{source} is not a valid address. It should look like http://localhost:11434/v1.")
