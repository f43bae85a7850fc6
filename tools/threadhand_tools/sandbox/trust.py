"""Whom the proxy trusts, and the files that make commands trust the proxy as well. Functions here block.

One stale setting defeats the others, so every client gets the same list: the system's authorities, the operator's,
and the proxy's own.
"""

import base64
import json
import os
import re
import ssl
import warnings
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import certifi

from threadhand_tools.sandbox.generated import read_or_empty
from threadhand_tools.sandbox.packages.operator import Operator

# `cryptography` is slow to import, and a run may have no command.
if TYPE_CHECKING:
    from cryptography import x509

SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
BUNDLE = "authorities.pem"
FOR_NODE = "node-authorities.pem"
FOR_JAVA = "authorities.p12"
FOR_CHROMIUM = "chromium"

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")


def system_bundle() -> str:
    return next(filter(os.path.isfile, SYSTEM_BUNDLES), "")


def trust_of(operator: Operator) -> "Authorities":
    system = system_bundle() or certifi.where()
    text = _cached_text(system, os.stat(system).st_ctime_ns)
    return _authorities((text, *operator.certificates.values()), tuple(operator.certificate_folders))


class Authorities:
    def __init__(self, texts: tuple[str, ...], folders: tuple[Path, ...]) -> None:
        self._certificates = _certificates_in("".join(texts))
        self._folders = folders

    @cached_property
    def for_real_servers(self) -> ssl.SSLContext:
        """Verifies the certificate and the name. No setting turns that off."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # An operator may have been given a company's intermediate authority, and not its root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["http/1.1"])
        context.load_verify_locations(cadata=b"".join(self._certificates))
        for folder in self._folders:
            context.load_verify_locations(capath=folder)
        return context

    @cached_property
    def files(self) -> dict[str, str | bytes]:
        from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

        from threadhand_tools.network.proxy.authority import authority

        own = _certificates_in(authority().pem)
        every = own | self._certificates
        # Node and Chromium add these to their own lists, and read them at each start.
        public = _certificates_in(certifi.contents())
        added = [der for der in every if der not in public]
        for_java = [pkcs12.PKCS12Certificate(each, b"%d" % number) for number, each in enumerate(every.values())]
        policy = {"CACertificates": [base64.b64encode(der).decode() for der in added]}
        return {
            BUNDLE: "".join(map(ssl.DER_cert_to_PEM_cert, every)),
            FOR_NODE: "".join(map(ssl.DER_cert_to_PEM_cert, added)),
            FOR_JAVA: pkcs12.serialize_java_truststore(for_java, NoEncryption()),
            f"{FOR_CHROMIUM}/policies/managed/authorities.json": json.dumps(policy),
        }


_authorities = lru_cache(maxsize=8)(Authorities)


@lru_cache(maxsize=2)
def _cached_text(path: str, changed_at: int) -> str:
    return read_or_empty(Path(path))


def _certificates_in(text: str) -> "dict[bytes, x509.Certificate]":
    """By their DER form. A broken one is left out, since some clients would refuse the whole list for it."""
    from cryptography import x509

    certificates = {}
    # A few public authorities have a serial number that `cryptography` warns of.
    with warnings.catch_warnings(action="ignore"):
        for encoded in dict.fromkeys(_CERTIFICATE.findall(text)):
            with suppress(ValueError):
                der = base64.b64decode(encoded)
                certificates[der] = x509.load_der_x509_certificate(der)
    return certificates
