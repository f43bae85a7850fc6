"""The host's certificate, proxy and mirror settings for pip, uv, npm, pnpm, git and curl, less any credentials.

Commands have a HOME of their own and see little of /etc, so the settings are read here and handed on. Only the keys
that are listed here are copied, since the same files hold tokens.
"""

import configparser
import os
import re
import shutil
import subprocess
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import tomlkit

from threadhand_tools.sandbox.generated import read_or_empty, write_if_changed
from threadhand_tools.sandbox.system import program

Kind = Literal["certificate", "proxy", "mirror", "plain"]


def _kinds(**names: str) -> dict[str, Any]:
    return {name: kind for kind, listed in names.items() for name in listed.split()}


_VARIABLES: dict[str, Kind] = _kinds(
    certificate="SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO "
    "GIT_SSL_CAPATH CARGO_HTTP_CAINFO",
    proxy="HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy",
    mirror="UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL COREPACK_NPM_REGISTRY GOPROXY",
    plain="UV_NATIVE_TLS UV_SYSTEM_CERTS UV_INSECURE_HOST",
)
_PIP_KEYS: dict[str, Kind] = _kinds(
    certificate="cert", proxy="proxy", mirror="index-url extra-index-url find-links", plain="trusted-host"
)
_NPM_KEYS: dict[str, Kind] = _kinds(
    certificate="cafile", proxy="proxy https-proxy noproxy", mirror="registry", plain="strict-ssl"
)
_UV_KEYS: dict[str, Kind] = _kinds(
    mirror="index-url extra-index-url", plain="native-tls system-certs allow-insecure-host"
)
_GIT_KEYS: dict[str, Kind] = _kinds(certificate="sslcainfo sslcapath", proxy="proxy")

_LOOPBACK = "localhost,127.0.0.1,::1"
# A user name goes too, since a token is often given as one. A proxy's address may lack the scheme.
_USER = re.compile(r"(^|(?<=://))[^/\s]*@")
_QUERY = re.compile(r"\?[^\s,|]*")


def without_credentials(address: str) -> str:
    return _QUERY.sub("", _USER.sub("", address))


class PackageSettings:
    """Reads the host's settings when it is made. `proxies` is false where commands cannot reach the host's proxy."""

    def __init__(self, environ: Mapping[str, str], *, proxies: bool) -> None:
        self._environ = environ
        self._proxies = proxies
        self._home = Path(environ.get("HOME") or Path.home())
        self._user_folder = Path(environ.get("XDG_CONFIG_HOME") or self._home / ".config")
        self._system_folders = [Path(folder) for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
        self.certificates: list[Path] = []
        """The files that commands must be able to read."""
        self.variables = self._plain_variables() | self._pip_variables() | self._git_variables()
        self.npm = self._npm_settings()
        self.uv = self._uv_settings()

    def install(self, folder: Path) -> dict[str, str]:
        """Writes the files that npm, pnpm and uv read, and returns all the variables for a command.

        Those three get files of the lowest rank rather than variables, so that a project's own settings still win.
        """
        variables = dict(self.variables)
        if self.npm:
            write_if_changed(folder / "npmrc", "".join(f"{key}={value}\n" for key, value in self.npm.items()))
            variables["npm_config_globalconfig"] = str(folder / "npmrc")
        if self.uv:
            write_if_changed(folder / "uv/uv.toml", tomlkit.dumps(self.uv))
            variables["XDG_CONFIG_DIRS"] = f"{folder}:/etc/xdg"
        return variables

    def _clean(self, kind: Kind | None, value: str) -> str:
        """The value that commands get, or nothing if it is not for them."""
        match kind:
            case "certificate":
                return self._certificate(value)
            case "proxy" if self._proxies:
                return without_credentials(value)
            case "mirror":
                # A folder of packages is out of a command's sight.
                addresses = (word for word in value.split() if re.search("https?://", word))
                return " ".join(map(without_credentials, addresses))
            case "plain":
                return " ".join(value.split())
        return ""

    def _certificate(self, value: str) -> str:
        path = Path(os.path.realpath(self._home / value.removeprefix("~/")))
        with suppress(OSError):
            content = path.read_bytes() if path.is_file() else b""
            if b"CERTIFICATE-----" in content and b"PRIVATE KEY" not in content:
                self.certificates.append(path)
                return str(path)
            # A folder may hold keys, so it is not opened to commands. The usual ones are visible anyway.
            if value and path.is_dir():
                return str(path)
        return ""

    def _cleaned(self, settings: Mapping[str, str], kinds: Mapping[str, Kind]) -> dict[str, str]:
        return {key: clean for key, value in settings.items() if (clean := self._clean(kinds.get(key), value))}

    def _from_environ(self, prefix: str) -> dict[str, str]:
        """pip and npm take each setting from a variable too: `index-url` from `PIP_INDEX_URL`."""
        named = {name.lower().replace("_", "-"): value for name, value in self._environ.items()}
        return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}

    def _plain_variables(self) -> dict[str, str]:
        variables = self._cleaned(self._environ, _VARIABLES)
        if any(_VARIABLES[name] == "proxy" for name in variables):
            # A thread's own dev server must not be asked for through the proxy.
            direct = variables.get("no_proxy") or variables.get("NO_PROXY")
            if direct != "*":
                variables["no_proxy"] = variables["NO_PROXY"] = f"{direct},{_LOOPBACK}" if direct else _LOOPBACK
        return variables

    def _pip_variables(self) -> dict[str, str]:
        files = [*(folder / "pip/pip.conf" for folder in self._system_folders), Path("/etc/pip.conf")]
        named = self._environ.get("PIP_CONFIG_FILE")
        if named == os.devnull:
            files = []
        elif named and os.path.exists(named):
            files.append(Path(named))
        else:
            files += [self._home / ".pip/pip.conf", self._user_folder / "pip/pip.conf"]
        parser = configparser.RawConfigParser(strict=False)
        for file in files:
            with suppress(configparser.Error):
                parser.read_string(read_or_empty(file))
        settings = {
            key.replace("_", "-"): value
            for section in filter(parser.has_section, ("global", "install"))
            for key, value in parser.items(section)
        }
        cleaned = self._cleaned(settings | self._from_environ("pip-"), _PIP_KEYS)
        return {f"PIP_{key.upper().replace('-', '_')}": value for key, value in cleaned.items()}

    def _npm_settings(self) -> dict[str, str]:
        given = self._from_environ("npm-config-")
        node = Path(os.path.realpath(shutil.which("node", path=self._environ.get("PATH")) or "/usr/bin/node"))
        files = [
            Path("/etc/npmrc"),
            Path(given.get("globalconfig") or node.parent.parent / "etc/npmrc"),
            self._user_folder / "pnpm/rc",
            Path(given.get("userconfig") or self._home / ".npmrc"),
        ]
        settings = {}
        for file in files:
            for line in read_or_empty(file).splitlines():
                key, _, value = line.partition("=")
                # `${NAME}` stands for a variable of the host's, which may be a token.
                if "${" not in value:
                    settings[key.strip()] = value.strip().strip("\"'")
        scopes: dict[str, Kind] = {key: "mirror" for key in settings if re.fullmatch(r"@[\w.-]+:registry", key)}
        return self._cleaned(settings | given, _NPM_KEYS | scopes)

    def _uv_settings(self) -> dict[str, Any]:
        files = [folder / "uv/uv.toml" for folder in (Path("/etc"), *self._system_folders, self._user_folder)]
        if named := self._environ.get("UV_CONFIG_FILE"):
            files = [Path(named)]
        settings: dict[str, Any] = {}
        for file in files:
            with suppress(tomllib.TOMLDecodeError):
                table = tomllib.loads(read_or_empty(file))
                settings |= self._uv_table(table)
                if isinstance(pip := table.get("pip"), dict) and (for_pip := self._uv_table(pip)):
                    settings["pip"] = for_pip
        return settings

    def _uv_table(self, table: Mapping[str, Any]) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for key, value in table.items():
            if _UV_KEYS.get(key) == "plain":
                settings[key] = value
            elif key in _UV_KEYS and isinstance(value, list):
                settings[key] = [url for each in value if (url := self._clean("mirror", str(each)))]
            elif key in _UV_KEYS and (url := self._clean("mirror", str(value))):
                settings[key] = url
            elif key == "index" and isinstance(value, list):
                settings[key] = list(self._uv_indexes(value))
        return settings

    def _uv_indexes(self, indexes: list[Any]) -> Iterator[dict[str, Any]]:
        for index in indexes:
            if isinstance(index, dict) and (url := self._clean("mirror", str(index.get("url")))):
                yield {key: index[key] for key in ("name", "default", "explicit", "format") if key in index} | {
                    "url": url
                }

    def _git_variables(self) -> dict[str, str]:
        settings = []
        for key, value in self._git_configuration():
            if key.startswith("url."):
                # A rewrite to SSH is left out, since commands have no key.
                key, value = without_credentials(key), without_credentials(value) if key.startswith("url.http") else ""
            else:
                key, value = without_credentials(key), self._clean(_GIT_KEYS.get(key.rpartition(".")[2]), value)
            if value:
                settings.append((key, value))
        variables = {"GIT_CONFIG_COUNT": str(len(settings))} if settings else {}
        for number, (key, value) in enumerate(settings):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return variables

    def _git_configuration(self) -> list[tuple[str, str]]:
        argv = [program("git") or "git", "config", "-z", "--get-regexp", r"^(http\.|url\..*\.insteadof$)"]
        try:
            printed = subprocess.run(argv, env=self._environ, cwd="/", capture_output=True, timeout=5, check=False)
        except (OSError, subprocess.TimeoutExpired):
            return []
        entries = (entry.partition("\n") for entry in os.fsdecode(printed.stdout).split("\0") if entry)
        return [(key, value) for key, _, value in entries]
