"""The certificate authority with which the proxy opens TLS. Each process makes its own, and no key reaches a disk."""

import os
import ssl
import threading
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cachetools import TTLCache, cached
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_DAYS = 3_650
HOST_DAYS = 30
MAX_KEPT_HOSTS = 256
_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Threadhand sandbox proxy")])
_HOST_NAME = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Threadhand sandbox proxy")])


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._contexts: TTLCache[str, ssl.SSLContext] = TTLCache(MAX_KEPT_HOSTS, timedelta(days=1).total_seconds())
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        constraints = x509.BasicConstraints(ca=True, path_length=0)
        self.pem = self._sign(_NAME, self._key, AUTHORITY_DAYS, critical=[constraints, signs_only], others=[]).decode()

    def context_for(self, name: str) -> ssl.SSLContext:
        """The TLS settings with which the proxy answers as the host `name`."""
        if (context := self._contexts.get(name)) is None:
            context = self._contexts[name] = self._new_context(name)
        return context

    def _new_context(self, name: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        extensions = [
            x509.SubjectAlternativeName(_names_for(name)),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            # Python 3.13 and later refuse a certificate without this.
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        constraints = x509.BasicConstraints(ca=False, path_length=None)
        certificate = self._sign(_HOST_NAME, key, HOST_DAYS, critical=[constraints], others=extensions)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # `ssl` loads a key only from a path, and this path leads to memory.
        with open(os.memfd_create("key"), "wb", buffering=0) as file:
            file.write(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        days: int,
        *,
        critical: list[x509.ExtensionType],
        others: list[x509.ExtensionType],
    ) -> bytes:
        start = datetime.now(UTC) - timedelta(days=1)
        builder = x509.CertificateBuilder(
            _NAME, subject, key.public_key(), x509.random_serial_number(), start, start + timedelta(days=days)
        )
        for extension in (*critical, *others, x509.SubjectKeyIdentifier.from_public_key(key.public_key())):
            builder = builder.add_extension(extension, critical=extension in critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)


@cached({}, lock=threading.Lock())
def authority() -> Authority:
    """The process's one authority. Where two threads make one at once, `cached` gives both the first."""
    return Authority()


def _names_for(name: str) -> list[x509.GeneralName]:
    try:
        # Behind a proxy, npm and pnpm check the certificate of a bare address against the name localhost.
        return [x509.IPAddress(ip_address(name)), x509.DNSName("localhost")]
    except ValueError:
        return [x509.DNSName(name)]
