"""The standard `OTEL_*` variables. The SDK meets a wrong one with a traceback, in silence, or by logging a secret, so
they are checked first. This module loads without the SDK."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from threadhand.errors import UsageProblem
from threadhand.extras import install_command
from threadhand.features.traces import DECLARATION

PACKAGES = "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
DEFAULT_ENDPOINT = "http://localhost:4318"
_NUMBER = r"\d*\.?\d+"
_FORMS = {
    "OTEL_TRACES_EXPORTER": ("otlp", "otlp or none"),
    "PROTOCOL": ("http/protobuf", "http/protobuf, which a collector usually takes on port 4318"),
    "COMPRESSION": ("gzip|deflate|none", "gzip, deflate or none"),
    "TIMEOUT": (rf"(?![0.]+$){_NUMBER}", "a number of seconds"),
    "OTEL_TRACES_SAMPLER": (
        "(parentbased_)?(always_on|always_off|traceidratio)",
        "always_on, always_off or traceidratio, with or without parentbased_ in front",
    ),
    "OTEL_TRACES_SAMPLER_ARG": (r"0|0?\.\d+|1(\.0*)?", "a number from 0 to 1"),
    "OTEL_RESOURCE_ATTRIBUTES": ("[^,=]+=[^,]*(,[^,=]+=[^,]*)*", "name=value pairs with commas between them"),
    **dict.fromkeys(
        (
            f"OTEL_BSP_{each}"
            for each in ("SCHEDULE_DELAY", "EXPORT_TIMEOUT", "MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE")
        ),
        (r"\d+", "a whole number"),
    ),
}
"""By variable or exporter's option: the pattern of its value, and that in words."""
_HEADER = re.compile(r" *([\w.-]+) *=([ -~]*)", re.ASCII)


@dataclass(frozen=True, repr=False)
class Target:
    url: str
    headers: Mapping[str, str]
    variables: Mapping[str, str]

    def option(self, name: str) -> str | None:
        """An option of the exporter, such as `TIMEOUT`."""
        return self.variables.get(_name_of(name, self.variables))

    @property
    def address(self) -> str:
        """Fit to show: without a password or a query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def configured(environ: Mapping[str, str]) -> Iterator[Target | None]:
    """Where traces go, or None if they are off. Import the SDK and make its objects inside."""
    given = {name: value.strip() for name, value in environ.items() if name.startswith("OTEL_") and value.strip()}
    is_disabled = given.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if (
        is_disabled
        or given.get("OTEL_TRACES_EXPORTER", "").lower() == "none"
        or not given.keys() & DECLARATION.variables
    ):
        yield None
        return
    _check(given)
    try:
        yield Target(_url(given), _headers(given), given)
    except ImportError:
        raise UsageProblem(f"Traces need the otel extra. Run: {install_command(PACKAGES)}") from None
    except ValueError as error:
        raise UsageProblem(f"An OTEL_ variable is wrong: {error}") from None


def _name_of(option: str, given: Mapping[str, str]) -> str:
    """An exporter's option for traces goes before that for all signals."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{option}"
    return own if own in given else f"OTEL_EXPORTER_OTLP_{option}"


def _check(given: Mapping[str, str]) -> None:
    for key, (pattern, words) in _FORMS.items():
        name = key if key.startswith("OTEL_") else _name_of(key, given)
        if name in given and not re.fullmatch(pattern, given[name], re.IGNORECASE | re.ASCII):
            raise UsageProblem(f"{name} must be {words}.")
    for option in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"):
        if (name := _name_of(option, given)) in given and not os.access(given[name], os.R_OK):
            raise UsageProblem(f"{name} must be the path of a PEM file that the bot can read.")


def _url(given: Mapping[str, str]) -> str:
    name = _name_of("ENDPOINT", given)
    url = given.get(name, DEFAULT_ENDPOINT if "OTEL_TRACES_EXPORTER" in given else "")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", url):
        raise UsageProblem(f"{name} must be the collector's address, such as {DEFAULT_ENDPOINT}.")
    # The specification adds the path to the address for all signals. People often paste it with the path.
    return url if "_TRACES_" in name else f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/traces"


def _headers(given: Mapping[str, str]) -> dict[str, str]:
    name, headers = _name_of("HEADERS", given), {}
    for pair in filter(str.strip, given.get(name, "").split(",")):
        if not (header := _HEADER.fullmatch(unquote(pair))):
            raise UsageProblem(f"{name} must be name=value pairs with commas between them, as in api-key=KEY,team=ops.")
        headers[header[1]] = header[2].strip()
    return headers
