"""The operator's settings for git, Go, cargo and Maven."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from threadhand_tools.sandbox.packages.operator import Kind, Operator, kinds, without_credentials
from threadhand_tools.sandbox.system import program

GO_KEYS: dict[str, Kind] = kinds(address="GOPROXY GOSUMDB", plain="GOPRIVATE GONOPROXY GONOSUMDB GOINSECURE")
_GIT_KEYS: dict[str, Kind] = kinds(certificate="sslcainfo sslcapath", proxy="proxy")
_CARGO_KEYS: dict[str, Kind] = kinds(mirror="registry index", plain="replace-with default")

# What is copied of Maven's settings. The rest holds passwords, in `servers`, `proxies` and `properties`.
_MAVEN_POLICY: dict[str, Any] = {"enabled": {}, "updatePolicy": {}, "checksumPolicy": {}}
_MAVEN_REPOSITORY = {"id": {}, "url": {}, "layout": {}, "releases": _MAVEN_POLICY, "snapshots": _MAVEN_POLICY}
_MAVEN_KEPT: dict[str, Any] = {
    "mirrors": {"mirror": {"id": {}, "url": {}, "mirrorOf": {}}},
    "profiles": {
        "profile": {
            "id": {},
            "activation": {"activeByDefault": {}},
            "repositories": {"repository": _MAVEN_REPOSITORY},
            "pluginRepositories": {"pluginRepository": _MAVEN_REPOSITORY},
        }
    },
    "activeProfiles": {"activeProfile": {}},
}


def git_variables(operator: Operator) -> dict[str, str]:
    operator.watch(Path("/etc/gitconfig"), operator.home / ".gitconfig", operator.user_folder / "git/config")
    printed = operator.ask(program("git"), "config", "-z", "--get-regexp", r"^(http\.|url\..*\.insteadof$)")
    settings = []
    for key, _, value in (entry.partition("\n") for entry in printed.split("\0") if entry):
        if key.startswith("url."):
            # A rewrite to SSH is left out, since commands have no key.
            value = without_credentials(value) if key.startswith("url.http") else ""
        else:
            value = operator.clean(_GIT_KEYS.get(key.rpartition(".")[2]), value)
        if value:
            settings.append((without_credentials(key), value))
    variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
    for number, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def go_settings(operator: Operator) -> dict[str, str]:
    operator.watch(Path(operator.environ.get("GOENV") or operator.user_folder / "go/env"))
    with suppress(ValueError):
        return operator.cleaned(json.loads(operator.ask(operator.which("go"), "env", "-json", *GO_KEYS)), GO_KEYS)
    return {}


def cargo_settings(operator: Operator) -> dict[str, Any]:
    """Stable cargo has no command that prints its settings."""
    home = Path(operator.environ.get("CARGO_HOME") or operator.home / ".cargo")
    settings: dict[str, Any] = {}
    with suppress(tomllib.TOMLDecodeError, AttributeError):
        table = tomllib.loads(operator.read(home / "config") or operator.read(home / "config.toml"))
        operator.clean("certificate", table.get("http", {}).get("cainfo", ""))
        for section in ("source", "registries"):
            entries = {name: operator.cleaned(entry, _CARGO_KEYS) for name, entry in table.get(section, {}).items()}
            settings[section] = {name: entry for name, entry in entries.items() if entry}
        settings["registry"] = operator.cleaned(table.get("registry", {}), _CARGO_KEYS)
    for name, value in operator.from_environ("cargo-registries-").items():
        if name.endswith("-index") and (index := operator.clean("mirror", value)):
            settings.setdefault("registries", {})[name.removesuffix("-index")] = {"index": index}
    return {section: entries for section, entries in settings.items() if entries}


def maven_settings(operator: Operator) -> str:
    """The user's settings and the installation's in one file. Maven itself prints them only through a plug-in."""
    files = [operator.home / ".m2/settings.xml"]
    if maven := operator.which("mvn"):
        files.append(Path(os.path.realpath(maven)).parent.parent / "conf/settings.xml")
    merged = Element("settings")
    for file in files:
        with suppress(ElementTree.ParseError):
            for section in _kept(operator, ElementTree.fromstring(operator.read(file).lstrip()), _MAVEN_KEPT):
                if (earlier := merged.find(section.tag)) is None:
                    merged.append(section)
                else:
                    earlier.extend(section)
    return ElementTree.tostring(merged, encoding="unicode") if merged.find(".//url") is not None else ""


def _kept(operator: Operator, parent: Element, wanted: dict[str, Any]) -> Iterator[Element]:
    for child in parent:
        name = re.sub(r"^\{.*\}", "", child.tag)
        # Maven ships with a mirror that is no address, and only blocks plain HTTP.
        if name in wanted and child.findtext("{*}blocked", "").strip() != "true":
            copy = Element(name)
            copy.extend(_kept(operator, child, wanted[name]))
            copy.text = operator.clean("mirror" if name == "url" else "plain", child.text or "")
            if (copy.text or len(copy)) and (copy.findtext("url") or "url" not in wanted[name]):
                yield copy
