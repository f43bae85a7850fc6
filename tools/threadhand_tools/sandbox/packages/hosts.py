"""The hosts that the installed package managers download from, for `setup` to offer as `allowed_hosts`."""

import json
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

from threadhand_tools.network.hosts import host_label, split_host
from threadhand_tools.sandbox.packages.operator import URL
from threadhand_tools.sandbox.packages.settings import PackageSettings, package_settings


def package_hosts(environ: Mapping[str, str]) -> dict[str, list[str]]:
    """Each host, with the managers that use it. It blocks while the managers are asked, and downloads nothing."""
    settings = package_settings(environ, proxies=False)
    operator, variables = settings.operator, settings.variables
    # The help of pip and uv names the index that they use unless another is set.
    questions = [
        (operator.which("pip3") or operator.which("pip"), "install", "--help"),
        (operator.which("uv"), "pip", "install", "--help"),
        *((operator.which(name), "config", "get", "registry") for name in ("npm", "pnpm", "yarn")),
        (operator.which("yarn"), "config", "get", "npmRegistryServer"),
    ]
    with ThreadPoolExecutor() as threads:
        pip, uv, npm, pnpm, yarn_classic, yarn = threads.map(lambda question: operator.ask(*question), questions)
    pip_extra = [variables.get(name, "") for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS")]
    uv_own = [json.dumps(settings.uv, default=str), *(variables[name] for name in variables if name.startswith("UV_"))]
    scopes = [url for key, url in (settings.npm | settings.pnpm).items() if key.startswith("@")]
    answers = {
        "pip": pip and [variables.get("PIP_INDEX_URL") or _default_index(pip), *pip_extra],
        "uv": uv and [*uv_own, "" if _replaces_uv_default(settings) else _default_index(uv)],
        "npm": npm and [npm, *scopes],
        "pnpm": pnpm and [pnpm, *scopes],
        "yarn": operator.which("yarn")
        and [json.dumps(settings.yarn), *([] if "npmRegistryServer" in settings.yarn else [yarn]), yarn_classic],
        "go": [settings.go.get("GOPROXY", "")],
        "cargo": operator.which("cargo") and [json.dumps(settings.cargo)],
        "mvn": operator.which("mvn") and [settings.maven],
    }
    hosts: dict[str, list[str]] = {}
    for manager, texts in answers.items():
        for host in _hosts_in(texts or ()):
            hosts.setdefault(host, []).append(manager)
    return hosts


def _default_index(help_text: str) -> str:
    default = re.search(rf"default:?\s+<?({URL.pattern})", help_text)
    return default[1] if default else ""


def _replaces_uv_default(settings: PackageSettings) -> bool:
    in_file = "index-url" in settings.uv or any(index.get("default") for index in settings.uv.get("index", ()))
    return in_file or not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}.isdisjoint(settings.variables)


def _hosts_in(texts: Iterable[str]) -> list[str]:
    hosts = []
    for url in URL.findall(" ".join(texts)):
        with suppress(ValueError):
            name, port = split_host(urlsplit(url).netloc.rpartition("@")[2])
            hosts.append(host_label(name, port or 443))
    return list(dict.fromkeys(hosts))
