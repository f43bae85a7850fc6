"""The operator's settings for pip and uv."""

import configparser
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadhand_tools.sandbox.packages.operator import Kind, Operator, kinds

_PIP_KEYS: dict[str, Kind] = kinds(
    certificate="cert", proxy="proxy", mirror="index-url extra-index-url find-links", plain="trusted-host"
)
_UV_KEYS: dict[str, Kind] = kinds(
    mirror="index-url extra-index-url", plain="native-tls system-certs allow-insecure-host"
)


def pip_variables(operator: Operator) -> dict[str, str]:
    files = [*(folder / "pip/pip.conf" for folder in operator.system_folders), Path("/etc/pip.conf")]
    named = operator.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        files = []
    elif named and operator.watch(Path(named)):
        files.append(Path(named))
    else:
        files += [operator.home / ".pip/pip.conf", operator.user_folder / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        with suppress(configparser.Error):
            parser.read_string(operator.read(file))
    settings = {
        key.replace("_", "-"): value
        for section in filter(parser.has_section, ("global", "install"))
        for key, value in parser.items(section)
    }
    cleaned = operator.cleaned(settings | operator.from_environ("pip-"), _PIP_KEYS)
    return {f"PIP_{key.upper().replace('-', '_')}": value for key, value in cleaned.items()}


def uv_settings(operator: Operator) -> dict[str, Any]:
    files = [folder / "uv/uv.toml" for folder in (Path("/etc"), *operator.system_folders, operator.user_folder)]
    if named := operator.environ.get("UV_CONFIG_FILE"):
        files = [Path(named)]
    settings: dict[str, Any] = {}
    for file in files:
        with suppress(tomllib.TOMLDecodeError):
            table = tomllib.loads(operator.read(file))
            settings |= _uv_table(operator, table)
            if isinstance(pip := table.get("pip"), dict) and (for_pip := _uv_table(operator, pip)):
                settings["pip"] = for_pip
    return settings


def _uv_table(operator: Operator, table: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if _UV_KEYS.get(key) == "plain":
            settings[key] = value
        elif key in _UV_KEYS and isinstance(value, list):
            settings[key] = [url for each in value if (url := operator.clean("mirror", str(each)))]
        elif key in _UV_KEYS and (url := operator.clean("mirror", str(value))):
            settings[key] = url
        elif key == "index" and isinstance(value, list):
            settings[key] = list(_uv_indexes(operator, value))
    return settings


def _uv_indexes(operator: Operator, indexes: list[Any]) -> Iterator[dict[str, Any]]:
    for index in indexes:
        if isinstance(index, dict) and (url := operator.clean("mirror", str(index.get("url")))):
            kept = {key: index[key] for key in ("name", "default", "explicit", "format") if key in index}
            yield kept | {"url": url}
