"""The operator's certificate, proxy and mirror settings for package managers, git and curl, less any credentials.

Commands have a HOME of their own and see little of /etc, so the settings are read here and handed on. Only listed keys
are copied, since the same files hold tokens.
"""

import json
import re
import threading
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from cachetools import LRUCache

from threadhand_tools.sandbox.packages import node, others, python
from threadhand_tools.sandbox.packages.operator import Kind, Operator, kinds

_VARIABLES: dict[str, Kind] = others.GO_KEYS | kinds(
    certificate="SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO "
    "GIT_SSL_CAPATH CARGO_HTTP_CAINFO",
    proxy="HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy",
    mirror="UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL COREPACK_NPM_REGISTRY RUSTUP_DIST_SERVER",
    plain="UV_NATIVE_TLS UV_SYSTEM_CERTS UV_INSECURE_HOST",
)
_READ_BY_MANAGERS = re.compile(
    r"HOME|PATH|LD_LIBRARY_PATH|GO[A-Z]+|(XDG|PIP|UV|P?NPM|YARN|CARGO|GIT_CONFIG|COREPACK)_.*", re.I
)
_LOOPBACK = "localhost,127.0.0.1,::1"
_PNPM_STORE = "~/.cache/pnpm-store"

_read: LRUCache[object, "PackageSettings"] = LRUCache(16)
_reading = threading.Lock()
_secrets: frozenset[str] = frozenset()


def settings_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that the settings depend on."""
    return {name: value for name, value in environ.items() if name in _VARIABLES or _READ_BY_MANAGERS.fullmatch(name)}


def package_settings(environ: Mapping[str, str], *, proxies: bool) -> "PackageSettings":
    """Blocks. All threads share one reading, until a file changes. `proxies` is as for `Operator`."""
    global _secrets
    environ = settings_variables(environ)
    key = (frozenset(environ.items()), proxies)
    with _reading:
        if key not in _read or _read[key].operator.has_changed:
            _read[key] = PackageSettings(Operator(environ, proxies=proxies))
            _secrets |= _read[key].operator.secrets
        return _read[key]


def mirror_secrets() -> frozenset[str]:
    """What looks like a token in any mirror's address that has been read. Commands get it, so it must be masked."""
    return _secrets


class PackageSettings:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.variables = _plain_variables(operator) | python.pip_variables(operator) | others.git_variables(operator)
        self.npm = node.npm_settings(operator)
        self.pnpm = node.pnpm_settings(operator)
        self.yarn_classic = node.yarn_classic_settings(operator)
        self.yarn = node.yarn_settings(operator, self.npm)
        self.uv = python.uv_settings(operator)
        self.go = others.go_settings(operator)
        self.cargo = others.cargo_settings(operator)
        self.maven = others.maven_settings(operator)
        self._uv_file = tomlkit.dumps(self.uv)
        self._cargo_file = tomlkit.dumps(self.cargo)

    def files(self, *, own_certificates: bool) -> dict[str, str]:
        """What `variables_for` leads to. These files rank lowest, so that a project's own settings still win."""
        return {"npmrc": _ini(self.npm, own_certificates), "uv/uv.toml": self._uv_file}

    def variables_for(self, folder: Path) -> dict[str, str]:
        """All the variables for a command that finds `files` in `folder`."""
        return (
            self.variables
            | ({"npm_config_globalconfig": str(folder / "npmrc")} if self.npm else {})
            | ({"XDG_CONFIG_DIRS": f"{folder}:/etc/xdg"} if self.uv else {})
        )

    def home_files(self, *, own_certificates: bool, move_pnpm_store: bool) -> dict[str, str]:
        """For the managers that read only from HOME. An empty text stands for no file.

        pnpm would put its store in the project, because HOME is another mount.
        """
        pnpm = _ini(self.pnpm, own_certificates)
        registries = {key: url for key, url in self.yarn_classic.items() if key.endswith("registry")}
        return {
            ".npmrc": _ini(self.npm, own_certificates),
            ".config/pnpm/rc": pnpm + (f"store-dir={_PNPM_STORE}\n" if move_pnpm_store else ""),
            ".config/pnpm/auth.ini": pnpm,
            ".config/pnpm/config.yaml": f"storeDir: {_PNPM_STORE}\n" if move_pnpm_store else "",
            ".yarnrc": "".join(f"{json.dumps(key)} {json.dumps(url)}\n" for key, url in registries.items()),
            ".yarnrc.yml": "".join(f"{key}: {json.dumps(value)}\n" for key, value in self.yarn.items()),
            ".config/go/env": _ini(self.go, own_certificates),
            ".cargo/config.toml": self._cargo_file,
            ".m2/settings.xml": self.maven,
        }


def _ini(settings: Mapping[str, str], own_certificates: bool) -> str:
    """Without `own_certificates` there is no `cafile`, which would keep a manager from trusting the bot's proxy."""
    return "".join(f"{key}={value}\n" for key, value in settings.items() if own_certificates or key != "cafile")


def _plain_variables(operator: Operator) -> dict[str, str]:
    variables = operator.cleaned(operator.environ, _VARIABLES)
    if any(_VARIABLES[name] == "proxy" for name in variables):
        # A thread's own dev server must not be asked for through the proxy.
        direct = variables.get("no_proxy") or variables.get("NO_PROXY")
        if direct != "*":
            variables["no_proxy"] = variables["NO_PROXY"] = f"{direct},{_LOOPBACK}" if direct else _LOOPBACK
    return variables
