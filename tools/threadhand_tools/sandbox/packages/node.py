"""The operator's settings for npm, pnpm and Yarn."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from threadhand_tools.sandbox.packages.operator import Kind, Operator, kinds

_NPM_KEYS: dict[str, Kind] = kinds(
    certificate="cafile", proxy="proxy https-proxy noproxy", mirror="registry", plain="strict-ssl"
)
_REGISTRY_KEY = re.compile(r"(?:@([\w.-]+):)?registry")
_YARN_CLASSIC_LINE = re.compile(r'^"?([@\w.:-]+)"?\s+"?([^"\s]+)', re.MULTILINE)


def npm_settings(operator: Operator) -> dict[str, str]:
    given = operator.from_environ("npm-config-")
    node = Path(os.path.realpath(operator.which("node") or "/usr/bin/node"))
    files = [
        Path("/etc/npmrc"),
        Path(given.get("globalconfig") or node.parent.parent / "etc/npmrc"),
        Path(given.get("userconfig") or operator.home / ".npmrc"),
    ]
    lines = (line.partition("=") for file in files for line in operator.read(file).splitlines())
    return _cleaned(operator, {key.strip(): value.strip().strip("\"'") for key, _, value in lines} | given)


def pnpm_settings(operator: Operator) -> dict[str, str]:
    """Each major version keeps these in another file and form, so pnpm is asked, where it has any of its own."""
    has_files = operator.watch(*(operator.user_folder / "pnpm" / name for name in ("rc", "auth.ini", "config.yaml")))
    if has_files or operator.from_environ("pnpm-config-"):
        with suppress(ValueError):
            return _cleaned(operator, json.loads(operator.ask(operator.which("pnpm"), "config", "list", "--json")))
    return {}


def yarn_classic_settings(operator: Operator) -> dict[str, str]:
    settings = dict(_YARN_CLASSIC_LINE.findall(operator.read(operator.home / ".yarnrc")))
    return _cleaned(operator, settings | operator.from_environ("yarn-"))


def yarn_settings(operator: Operator, npm: Mapping[str, str]) -> dict[str, Any]:
    """The settings of Yarn 2 and later. It ignores npm's registries, so they are added where it names none itself."""
    registries = {match[1] or "": url for key, url in npm.items() if (match := _REGISTRY_KEY.fullmatch(key))}
    own: dict[str, Any] = {}
    with suppress(yaml.YAMLError, AttributeError):
        table = yaml.safe_load(operator.read(operator.home / ".yarnrc.yml")) or {}
        operator.clean("certificate", str(table.get("httpsCaFilePath") or table.get("caFilePath") or ""))
        own[""] = operator.environ.get("YARN_NPM_REGISTRY_SERVER") or table.get("npmRegistryServer")
        own |= {scope: each.get("npmRegistryServer") for scope, each in table.get("npmScopes", {}).items()}
    registries |= operator.cleaned(own, dict.fromkeys(own, "mirror"))
    settings = {
        "unsafeHttpWhitelist": sorted(
            {urlsplit(url).hostname or "" for url in registries.values() if url[:5] == "http:"}
        ),
        "npmRegistryServer": registries.pop("", ""),
        "npmScopes": {scope: {"npmRegistryServer": url} for scope, url in registries.items()},
    }
    return {key: value for key, value in settings.items() if value}


def _cleaned(operator: Operator, settings: Mapping[str, Any]) -> dict[str, str]:
    scopes: dict[str, Kind] = dict.fromkeys(filter(_REGISTRY_KEY.fullmatch, settings), "mirror")
    texts = {
        key: json.dumps(value) if isinstance(value, bool) else value
        for key, value in settings.items()
        if value is not None
    }
    return operator.cleaned(texts, _NPM_KEYS | scopes)
