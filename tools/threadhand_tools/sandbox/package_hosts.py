"""The hosts that the installed package managers download from, for `setup` to offer as `allowed_hosts`."""

import asyncio
import json
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from urllib.parse import urlsplit

from threadhand_tools.network.hosts import host_label, split_host
from threadhand_tools.sandbox.package_settings import PackageSettings
from threadhand_tools.sandbox.sandbox import ProcessSpec
from threadhand_tools.shell.child import child
from threadhand_tools.tool import ToolError

ANSWER_SECONDS = 20
_URL = re.compile(r"https?://[^\s\"'<>(),|]+")


async def package_hosts(environ: Mapping[str, str]) -> dict[str, list[str]]:
    """Each host, with the managers that use it. The managers are asked themselves, and nothing is downloaded.

    A registry may send its files from a second host, which no manager knows beforehand. A card teaches that one.
    """
    settings = await asyncio.to_thread(PackageSettings, environ, proxies=False)
    variables = settings.variables
    # The help of pip and uv names the index that they use unless another is set.
    pip, uv, npm, pnpm, yarn, go = await asyncio.gather(
        _ask(environ, "pip3" if shutil.which("pip3", path=environ.get("PATH")) else "pip", "install", "--help"),
        _ask(environ, "uv", "pip", "install", "--help"),
        *(_ask(environ, name, "config", "get", "registry") for name in ("npm", "pnpm", "yarn")),
        _ask(environ, "go", "env", "GOPROXY"),
    )
    pip_extra = [variables.get(name, "") for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS")]
    uv_own = [json.dumps(settings.uv, default=str), *(variables[name] for name in variables if name.startswith("UV_"))]
    scopes = [url for key, url in settings.npm.items() if key.startswith("@")]
    answers = {
        "pip": pip and [variables.get("PIP_INDEX_URL") or _default_index(pip), *pip_extra],
        "uv": uv and [*uv_own, "" if _replaces_uv_default(settings) else _default_index(uv)],
        "npm": npm and [npm, *scopes],
        "pnpm": pnpm and [pnpm, *scopes],
        "yarn": [yarn],
        "go": [go],
    }
    hosts: dict[str, list[str]] = {}
    for manager, texts in answers.items():
        for host in _hosts_in(texts):
            hosts.setdefault(host, []).append(manager)
    return hosts


async def _ask(environ: Mapping[str, str], name: str, *arguments: str) -> str:
    """Empty if the manager is missing or fails."""
    if path := shutil.which(name, path=environ.get("PATH")):
        # Corepack's stand-in for a manager would download the real one. A narrow help would break a long address.
        command = ProcessSpec(
            [path, *arguments], {**environ, "COREPACK_ENABLE_NETWORK": "0", "COLUMNS": "999"}, Path("/")
        )
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS), child(command, stderr=DEVNULL) as process:
                printed, _ = await process.communicate()
                return printed.decode(errors="replace") if process.returncode == 0 else ""
    return ""


def _default_index(help_text: str) -> str:
    default = re.search(rf"default:?\s+<?({_URL.pattern})", help_text)
    return default[1] if default else ""


def _replaces_uv_default(settings: PackageSettings) -> bool:
    in_file = "index-url" in settings.uv or any(index.get("default") for index in settings.uv.get("index", ()))
    return in_file or not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}.isdisjoint(settings.variables)


def _hosts_in(texts: Iterable[str]) -> list[str]:
    hosts = []
    for url in _URL.findall(" ".join(texts)):
        with suppress(ValueError):
            name, port = split_host(urlsplit(url).netloc.rpartition("@")[2])
            hosts.append(host_label(name, port or 443))
    return list(dict.fromkeys(hosts))
