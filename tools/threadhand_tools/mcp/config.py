"""Reads mcp.json, as people paste it from other MCP clients."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from threadhand_tools.mcp.names import server_prefix
from threadhand_tools.text.likely_secrets import secrets_in
from threadhand_tools.tool import Json, ToolError

WORKSPACE = "${workspace}"
MAX_BYTES = 200_000
VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")
TRANSPORTS = {"streamablehttp": "http", "ws": "websocket", "local": "stdio", "remote": "http"}
SPELLINGS = {"type": "transport", "serverurl": "url", "httpurl": "url", "environment": "env"}
FORGES = ("github", "gitlab", "gitea")
"""`connect` takes these names for the forges."""
SHAPE = 'It should look like {"mcpServers": {"NAME": {"command": "..."}}}.'
_FRAGMENT = re.compile(r'(?:\s|//.*\n)*"[\w-]+"\s*:')
"""READMEs often show `"mcpServers": {...}` without the braces around it."""

Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value)]
Trimmed = Annotated[Text, AfterValidator(str.strip)]
# Some clients give timeouts in milliseconds. Nobody means more than an hour, so a larger number is read as that.
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), AfterValidator(lambda n: n / 1000 if n > 3600 else n)]


def _channel_id(text: str) -> str:
    if text.startswith(("#", "@")):
        raise ValueError(f"{text} is a name. Give the id, such as C0123ABCD")
    return text


ChannelIds = Annotated[
    tuple[Annotated[Trimmed, AfterValidator(_channel_id)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]


@dataclass(frozen=True)
class Readers:
    """Who reads a thread, which decides the servers that it gets."""

    ids: tuple[str, ...]
    """The thread's channel and, in a direct conversation, the person."""
    has_outsiders: bool
    """A guest, or somebody of another organisation, can read the thread."""


def _plain(word: str) -> str:
    """One spelling for `startup_timeout`, `startupTimeout` and `Startup-Timeout`."""
    return re.sub(r"[-_\s]", "", word).lower()


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=_plain)


class OAuthClient(_Section):
    client_id: str = ""
    client_secret: str = Field(default="", repr=False)
    client_metadata_url: str = ""
    callback_port: int = Field(default=0, ge=0, le=65535)


class ServerEntry(_Section):
    name: str
    transport: Literal["stdio", "http", "sse", "websocket"]
    scope: Literal["shared", "thread"]
    command: Trimmed = ""
    args: tuple[Text, ...] = Field(default=(), repr=False)
    env: dict[Trimmed, Text] = Field(default={}, repr=False)
    cwd: str = ""
    url: Trimmed = Field(default="", repr=False)
    headers: dict[Trimmed, Trimmed] = Field(default={}, repr=False)
    oauth: OAuthClient = OAuthClient()
    identity: Annotated[Literal["shared", "personal"], BeforeValidator(lambda word: _plain(str(word)))] = "shared"
    """Whose account the calls use: one for everybody, or that of whoever asks."""
    trusted: bool = False
    timeout: Seconds = 120
    startup_timeout: Seconds = 60
    channels: ChannelIds = ("*",)
    """`*` is every thread that no outsider can read."""

    def is_open_to(self, readers: Readers) -> bool:
        return any(id in self.channels for id in readers.ids if id) or (
            "*" in self.channels and not readers.has_outsiders
        )


class _Switch(BaseModel):
    disabled: bool = False
    enabled: bool = True


@dataclass
class Config:
    entries: dict[str, ServerEntry] = field(default_factory=dict)
    disabled: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)


def read_config(home: Path, environ: Mapping[str, str]) -> Config:
    """A bad entry is left out and listed in `problems`. Raises ToolError when the whole file is unusable."""
    config = Config()
    for name, raw in _servers(home / "mcp.json").items():
        try:
            _add(config, name.strip(), raw, environ)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            config.problems.append(f"mcp.json, server {name}: {faults}.")
        except ValueError as error:
            config.problems.append(f"mcp.json, server {name}: {error}")
    return config


def _servers(path: Path) -> Json:
    if not path.exists():
        return {}
    import json5

    try:
        if path.stat().st_size > MAX_BYTES:
            raise ToolError(f"{path} is larger than {MAX_BYTES:,} bytes. Keep only the server entries in it.")
        text = path.read_text(encoding="utf-8-sig")
        # An empty file is more likely a failed save than a wish to stop every server.
        if not text.strip():
            raise ToolError(f"{path} is empty. {SHAPE}")
        if _FRAGMENT.match(text):
            text = f"{{{text}\n}}"
        document = json5.loads(text, allow_duplicate_keys=False)
    except UnicodeError:
        raise ToolError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ToolError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}. {SHAPE}") from None
    if not isinstance(document, dict):
        raise ToolError(f"{path} is not a JSON object. {SHAPE}")
    if isinstance(document.get("mcp"), dict):  # VS Code's settings.json
        document = document["mcp"]
    sections = [value for key, value in document.items() if _plain(key) in ("mcpservers", "servers")]
    if (document and not sections) or not all(isinstance(section, dict) for section in sections):
        raise ToolError(f"{path} has no mcpServers object. {SHAPE}")
    servers = {name: raw for section in sections for name, raw in section.items()}
    if len(servers) < sum(map(len, sections)):
        raise ToolError(f"{path} names one server under both mcpServers and servers. Remove one of them.")
    return servers


def _add(config: Config, name: str, raw: Any, environ: Mapping[str, str]) -> None:
    if not isinstance(raw, dict):
        raise ValueError('the entry must be an object, such as {"command": "..."} or {"url": "..."}.')
    fields = {SPELLINGS.get(_plain(key), _plain(key)): value for key, value in raw.items() if value not in (None, "")}
    switch = _Switch.model_validate(fields)
    if switch.disabled or not switch.enabled:
        config.disabled.append(name)
        return
    prefix = server_prefix(name)
    if not prefix or name in ("built-in", "operator") or prefix in map(server_prefix, config.entries):
        raise ValueError("its tools could not be told from others by this name. Rename it, with letters and digits.")
    known = list(map(_plain, ServerEntry.model_fields))
    # Other clients' keys are ignored, but ignoring this one would have everybody share one account.
    for key, value in fields.items():
        if key not in known and "personal" in (key, _plain(str(value))) and "identity" not in fields:
            raise ValueError(f'"{key}" is not a setting. For each person\'s own account, write "identity": "personal".')
    fields = {key: _expand(fields[key], environ, config.secrets) for key in known if key in fields}
    if isinstance(oauth := fields.get("oauth"), dict):
        fields["oauth"] = {_plain(key): value for key, value in oauth.items()}
    entry = ServerEntry.model_validate(
        fields | {"name": name, "transport": _transport(fields), "scope": _scope(fields)}
    )
    if not all((key + value).isascii() and (key + value).isprintable() for key, value in entry.headers.items()):
        raise ValueError("a header holds a line break or a character outside ASCII. Type it again.")
    if entry.transport == "websocket" and entry.headers:
        raise ValueError("headers cannot be sent over a websocket. Put the key in the URL, or use HTTP.")
    if entry.identity == "personal":
        _check_personal(entry)
    config.secrets |= _keys_of(entry)
    config.entries[name] = entry


def _check_personal(entry: ServerEntry) -> None:
    if entry.name.lower() in FORGES:
        raise ValueError(
            f"people connect their account on the forge under this name. Rename the server, say to {entry.name}-tools."
        )
    if entry.transport not in ("http", "sse") or entry.scope != "shared":
        raise ValueError('"identity": "personal" is for a remote server. Give an http(s) "url", and no "scope".')
    if "authorization" in map(str.lower, entry.headers) or urlsplit(entry.url).username:
        raise ValueError(
            'with "identity": "personal", each person brings their own token. '
            'Remove the Authorization header, and any user name in "url".'
        )


def _keys_of(entry: ServerEntry) -> set[str]:
    # Each argument is labelled with the one before it, as in `--token VALUE`.
    labelled = [*pairwise(("", *entry.args)), *entry.env.items(), *entry.headers.items()]
    labelled += [("", entry.url), ("secret", entry.oauth.client_secret)]
    return {key for label, value in labelled for key in secrets_in(label, value)}


def _expand(value: Any, environ: Mapping[str, str], secrets: set[str]) -> Any:
    """Fills in `${NAME}` at any depth, and adds the values that look like keys to `secrets`."""

    def look_up(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name in ("workspace", "workspaceFolder"):
            return WORKSPACE
        if name.startswith("input:"):
            raise ValueError(f"nobody is there to type {match[0]}. Use ${{NAME}}, and set NAME in the home's .env.")
        found = environ.get("HOME" if name == "userHome" else name) or default
        if found is None:
            raise ValueError(f"the variable {name} is not set. Set it in the environment or in the home's .env.")
        secrets.update(secrets_in(name, found))
        return found

    if isinstance(value, dict):
        return {key: _expand(item, environ, secrets) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand(item, environ, secrets) for item in value]
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _transport(fields: Json) -> str:
    if ("command" in fields) == ("url" in fields):
        raise ValueError(
            'give either "command", for a local server that Threadhand starts, '
            'or "url", for a remote server that is already running.'
        )
    stated = _plain(str(fields.get("transport", "")))
    if "command" in fields:
        possible = ["stdio"]
    else:
        try:
            url = urlsplit(str(fields["url"]).strip())
            usable = url.scheme in ("http", "https", "ws", "wss") and url.hostname and url.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise ValueError('"url" must be an http://, https://, ws:// or wss:// address.')
        over_http = ["sse", "http"] if url.path.rstrip("/").endswith("/sse") else ["http", "sse"]
        possible = ["websocket"] if url.scheme.startswith("ws") else over_http
    transport = TRANSPORTS.get(stated, stated) or possible[0]
    if transport not in possible:
        raise ValueError(f'"type" does not fit this entry. Use {" or ".join(possible)}, or leave it out.')
    return transport


def _scope(fields: Json) -> str:
    stated = _plain(str(fields.get("scope", "")))
    if WORKSPACE not in json.dumps(fields):
        return stated or "shared"
    if stated == "shared" or "url" in fields:
        raise ValueError(f'{WORKSPACE} is for a local server that runs once per thread: no "url", no shared "scope".')
    return stated or "thread"
