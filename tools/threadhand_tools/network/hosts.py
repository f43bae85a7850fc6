"""How a host is written, and which patterns allow it. Nothing here touches the network."""

import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache

DEFAULT_PORTS = (80, 443)
MAX_NAME = 253
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

_FORMS = "Write name, *.name, name:port or an address, such as example.com, *.example.com or example.com:8443."
_LABEL = re.compile(r"[a-z0-9_-]{1,63}")
# Resolvers read 2130706433 and 0x7f.1 as addresses, which an approver would not recognise.
_NUMBER = re.compile(r"\d+|0x[0-9a-f]*")


def normalize_host(text: str) -> str:
    """The one spelling of `name`, `*.name`, `name:port` or an address. Raises `ValueError` with cause and cure."""
    return join_host(*split_host(text))


def host_allowed(host: str, patterns: Iterable[str]) -> bool:
    """Whether `patterns` cover all that `host` names. A host or pattern with no port means both 80 and 443."""
    try:
        name, port = split_host(host)
    except ValueError:
        return False
    return allowed_ports(name, patterns).issuperset(_ports(port))


def allowed_ports(name: str, patterns: Iterable[str]) -> set[int]:
    ports: set[int] = set()
    for pattern in patterns:
        try:
            pattern_name, pattern_port = split_host(pattern)
        except ValueError:
            continue
        if name == pattern_name or (pattern_name.startswith("*.") and name.endswith(pattern_name[1:])):
            ports.update(_ports(pattern_port))
    return ports


def host_label(name: str, port: int) -> str:
    """How a connection's host is shown and asked for: without the port where that is 80 or 443."""
    return join_host(name, None if port in DEFAULT_PORTS else port)


def join_host(name: str, port: int | None) -> str:
    written = f"[{name}]" if ":" in name else name
    return written if port is None else f"{written}:{port}"


@lru_cache(maxsize=1024)
def split_host(text: str) -> tuple[str, int | None]:
    """The normalised name, in which an IPv6 address has no brackets, and the port if one is written."""
    text = text.strip()
    try:
        if len(text) > MAX_NAME + len("*..:65535"):
            raise ValueError("it is too long")
        if "/" in text:
            raise ValueError("a host has no scheme, path or address range")
        if bracketed := re.fullmatch(r"\[([^\]]*)\](?::(.*))?", text):
            return _ipv6(bracketed[1]), _port(bracketed[2])
        if text.count(":") > 1:
            return _ipv6(text), None
        name, colon, port = text.partition(":")
        return _name(name), _port(port if colon else None)
    except ValueError as error:
        raise ValueError(f"{text[:80]!r} is not a host: {error}. {_FORMS}") from None


def _ports(port: int | None) -> tuple[int, ...]:
    return DEFAULT_PORTS if port is None else (port,)


def _port(text: str | None) -> int | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise ValueError("the port must be a number from 1 to 65535")
    return int(text)


def _ipv6(text: str) -> str:
    if "%" in text:
        raise ValueError("an address may not name an interface")
    try:
        return str(ipaddress.IPv6Address(text))
    except ValueError:
        raise ValueError("only an IPv6 address may hold brackets or several colons") from None


def _name(text: str) -> str:
    wildcard = "*." if text.startswith("*.") else ""
    name = _to_ascii(text.removeprefix(wildcard)).removesuffix(".")
    labels = name.split(".")
    if "*" in name:
        raise ValueError("* may only stand for the start of a name")
    if len(name) > MAX_NAME or not all(_LABEL.fullmatch(label) for label in labels):
        raise ValueError("a name is made of letters, digits and hyphens, with dots between its parts")
    if not _NUMBER.fullmatch(labels[-1]):
        return wildcard + name
    try:
        return str(ipaddress.IPv4Address(wildcard + name))
    except ValueError:
        raise ValueError("an IPv4 address is four numbers from 0 to 255") from None


def _to_ascii(name: str) -> str:
    """Cards show the punycode form, so that a look-alike letter cannot pass for a known host."""
    if name.isascii():
        return name.lower()
    import idna  # Its tables are large, and few hosts need them.

    try:
        return idna.encode(name, uts46=True).decode()
    except UnicodeError:
        raise ValueError("it holds a character that no host name can have") from None
