"""Types for the settings whose values have a form of their own: ids, paths, hosts, addresses and variables.

No message here repeats the value, which may be a secret that was pasted in the wrong place.
"""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, IPvAnyNetwork, TypeAdapter, ValidationError

from threadhand_tools.network.hosts import normalize_host

_SLACK_CHANNEL = r"[CDG](?:[A-Z\d]*\d[A-Z\d]*|[A-Z]{8,10})"
_DISCORD_CHANNEL = r"-?\d+"
_TERMINAL_FOLDER = r"/.*"
_OTHER_PLATFORM = r"[^:/]+:[^/].*"
_CHANNEL = re.compile("|".join((_SLACK_CHANNEL, _DISCORD_CHANNEL, _TERMINAL_FOLDER, _OTHER_PLATFORM)))


def _check_id(text: str) -> str:
    """A name in an id's place would match nothing, and a channel would go without its stricter settings."""
    if not text or re.search(r"^[@#<]|[\s,;]", text):
        raise ValueError("it must be one id, such as U012ABCDEF or C034GHIJKL, not a name or a mention")
    return text.upper() if re.fullmatch(r"[cdgsuw]0[a-z\d]{7,}", text, re.IGNORECASE) else text


def _absolute(path: Path) -> Path:
    path = Path(os.path.expanduser(path))
    if not path.is_absolute():
        raise ValueError("the path must start with / or ~")
    return path


def _channel_id(text: str) -> str:
    """A name would match no channel, and the channel would go without its stricter settings."""
    if re.fullmatch(r"[cdg]0[a-z\d]{7,}", text, re.IGNORECASE):
        return text.upper()
    if not _CHANNEL.fullmatch(text):
        raise ValueError(
            "it must be one id, not a name. In Slack, click the channel's name: the id, such as C034GHIJKL, is at the "
            "bottom of About. In Discord, switch on Developer Mode, right-click the channel and choose Copy Channel "
            "ID. For the terminal, give the folder's full path"
        )
    return text


def _branch_prefix(text: str) -> str:
    if not re.fullmatch(r"(?:\w[\w.-]{0,60}/){0,4}(?:\w[\w.-]{0,60})?", text) or re.search(
        r"\.\.|\.lock/|^refs/", text
    ):
        raise ValueError("it must be the start of a branch's name, such as bot/ or bot-")
    return text


def _commit_author(text: str) -> str:
    if not (match := re.fullmatch(r"\s*([^<>\s][^<>\n]*?)\s*<([^<>\s]+@[^<>\s]+)>\s*|", text)):
        raise ValueError("it must be a name and an address, such as Acme Bot <bot@acme.example>")
    return text and f"{match[1]} <{match[2]}>"


def _network_mode(value: object) -> object:
    if isinstance(value, bool):
        return value
    word = re.sub(r"[-_\s\"']", "", str(value)).lower()
    if word == "allowlist":
        return word
    try:
        return TypeAdapter(bool).validate_python(value if isinstance(value, int | float) else word)
    except ValidationError:
        raise ValueError('it must be true or false, or "allowlist"') from None


def _host(text: str) -> str:
    try:
        return normalize_host(text)
    except ValueError:
        raise ValueError(
            "it must be one host, with no https:// and no path, such as example.com, *.example.com or example.com:8443"
        ) from None


def _address_range(value: object) -> object:
    try:
        return ipaddress.ip_network(str(value).strip())
    except ValueError:
        raise ValueError("it must be the first address of a range and its size, such as 10.20.0.0/16") from None


def web_address(text: str) -> str:
    address = urlsplit(text)
    if text and (address.scheme not in ("http", "https") or not address.hostname):
        raise ValueError("the address must start with http:// or https:// and name a host")
    return text


def _time_zone(text: str) -> str:
    """Gives the zone's own spelling, since zones are looked up as files and so by exact letter case."""
    wanted = text.replace(" ", "_").lower()
    for zone in available_timezones():
        if zone.lower() == wanted:
            return zone
    raise ValueError("it must be the IANA name of a time zone, such as Europe/Berlin or America/New_York")


def _variable_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("a variable's name is made of letters, digits and _")
    return text


def _variable_value(value: object) -> object:
    """TOML reads `CI = true` as a boolean."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a variable cannot hold a NUL character")
    return str(value).lower() if isinstance(value, bool) else value


Id = Annotated[str, AfterValidator(_check_id)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
ChannelId = Annotated[str, AfterValidator(_channel_id)]
SandboxNetwork = Annotated[bool | Literal["allowlist"], BeforeValidator(_network_mode)]
Host = Annotated[str, AfterValidator(_host)]
AddressRange = Annotated[IPvAnyNetwork, BeforeValidator(_address_range)]
WebAddress = Annotated[str, AfterValidator(web_address)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Variables = dict[Annotated[str, AfterValidator(_variable_name)], Annotated[str, BeforeValidator(_variable_value)]]
BranchPrefix = Annotated[str, AfterValidator(_branch_prefix)]
CommitAuthor = Annotated[str, AfterValidator(_commit_author)]
