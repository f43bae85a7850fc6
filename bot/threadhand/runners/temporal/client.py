"""Connects to Temporal, and explains why it could not."""

import ssl
from datetime import timedelta
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from threadhand.errors import Problem, UsageProblem
from threadhand.settings.schema import Settings

CHECK_TIMEOUT = timedelta(seconds=10)
_CERTIFICATE_REFUSALS = ("certificaterequired", "badcertificate", "alertreceived(unknownca")
"""The TLS alerts with which a server refuses a client, as the SDK's errors spell them."""


class TemporalUnreachable(Problem):
    """Temporal gave no answer, which waiting may mend."""


async def connect(settings: Settings, *, identity: str | None = None, lazy: bool = False) -> Client:
    """A lazy client connects at its first call."""
    key = settings.temporal_api_key.get_secret_value() if settings.temporal_api_key else None
    tls = _tls(settings)
    address, namespace = settings.temporal_address, settings.temporal_namespace
    if "/" in address or not address.rpartition(":")[2].isdecimal():
        raise UsageProblem(f"temporal_address must be a host and a port, like temporal:7233, not {address}.")
    try:
        return await Client.connect(address, namespace=namespace, api_key=key, tls=tls, identity=identity, lazy=lazy)
    except (RuntimeError, ValueError) as error:
        raise explain(error, settings) from None


def _tls(settings: Settings) -> TLSConfig | bool:
    authority = _read(settings.temporal_tls_ca, "temporal_tls_ca")
    certificate = _read(settings.temporal_tls_cert, "temporal_tls_cert")
    key = _read(settings.temporal_tls_key, "temporal_tls_key")
    if (certificate is None) != (key is None):
        raise UsageProblem("A client certificate needs both temporal_tls_cert and temporal_tls_key. Set the other too.")
    if settings.temporal_tls_cert and settings.temporal_tls_key:
        _check_pair(settings.temporal_tls_cert, settings.temporal_tls_key)
    if authority is None and certificate is None:
        return settings.temporal_tls or bool(settings.temporal_api_key)
    return TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)


def _read(file: Path | None, setting: str) -> bytes | None:
    try:
        return file.read_bytes() if file else None
    except OSError as error:
        raise UsageProblem(f"Cannot read {file}: {error.strerror}. Correct {setting}.") from None


def _check_pair(certificate: Path, key: Path) -> None:
    """Temporal's SDK would report a bad pair only as a failed connection."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise UsageProblem(
            f"{certificate} and {key} are not a certificate and its key. "
            "Give temporal_tls_cert and temporal_tls_key in PEM format, and the key without a password."
        ) from None


async def check_namespace(client: Client, settings: Settings) -> None:
    request = DescribeNamespaceRequest(namespace=settings.temporal_namespace)
    try:
        await client.workflow_service.describe_namespace(request, timeout=CHECK_TIMEOUT)
    except (RPCError, RuntimeError) as error:
        raise explain(error, settings) from None


def explain(error: Exception, settings: Settings) -> Problem:
    place, text = f"Temporal at {settings.temporal_address}", str(error).lower()
    status = error.status if isinstance(error, RPCError) else None
    refusals = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
    if status in refusals or "unauthenticated" in text or "permissiondenied" in text:
        return Problem(f"{place} refused the key. Check temporal_api_key and temporal_namespace.")
    if status == RPCStatusCode.NOT_FOUND:
        namespace = settings.temporal_namespace
        return Problem(f"{place} has no namespace {namespace}. Create it, or correct temporal_namespace.")
    if any(alert in text for alert in _CERTIFICATE_REFUSALS):
        return Problem(
            f"{place} wants a client certificate that it trusts. Check temporal_tls_cert and temporal_tls_key."
        )
    if "certificate" in text:
        return Problem(f"The certificate of {place} is not trusted. Check the host's name, and temporal_tls_ca.")
    if "corrupt" in text or "invalidcontenttype" in text:
        return Problem(f"{place} does not speak TLS. Turn TLS on there, or unset temporal_tls and temporal_api_key.")
    cause = "refused" if "refused" in text else "no answer"
    if isinstance(error, RPCError):
        cause = error.message
    return TemporalUnreachable(
        f"Cannot use {place} ({cause}). Check that it runs, and temporal_address and temporal_tls. "
        "If it asks for a client certificate, check temporal_tls_cert."
    )
