"""Reads the settings of the bot's user, and strips what commands must not get. Methods block."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from threadhand_tools.sandbox.generated import read_or_empty
from threadhand_tools.text.likely_secrets import secrets_in

ANSWER_SECONDS = 20

Kind = Literal["certificate", "proxy", "mirror", "address", "plain"]

# A user name goes too, since a token is often given as one. A proxy's address may lack the scheme.
_USER = re.compile(r"(^|(?<=://))[^/\s]*@")
_QUERY = re.compile(r"\?[^\s,|]*")
URL = re.compile(r"https?://[^\s\"'<>(),|]+")


def kinds(**names: str) -> dict[str, Any]:
    return {name: kind for kind, listed in names.items() for name in listed.split()}


def without_credentials(address: str) -> str:
    return _QUERY.sub("", _USER.sub("", address))


class Operator:
    def __init__(self, environ: Mapping[str, str], *, proxies: bool) -> None:
        """`proxies` is false where commands cannot reach the host's proxy."""
        self.environ = environ
        self._proxies = proxies
        self.home = Path(environ.get("HOME") or Path.home())
        self.user_folder = Path(environ.get("XDG_CONFIG_HOME") or self.home / ".config")
        self.system_folders = [Path(folder) for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
        self.certificates: dict[Path, str] = {}
        """The files of certificates that the settings name, with their text."""
        self.certificate_folders: list[Path] = []
        self.mirrors: set[str] = set()
        self.secrets: set[str] = set()
        """What looks like a token in the path of a mirror's address. Commands need it, so it can only be masked."""
        self._stamps: dict[Path, object] = {}

    @property
    def has_changed(self) -> bool:
        return any(_stamp(file) != stamp for file, stamp in self._stamps.items())

    def watch(self, *files: Path) -> bool:
        """Makes a change of these files count in `has_changed`. True if one of them exists."""
        self._stamps |= {file: _stamp(file) for file in files}
        return any(self._stamps[file] for file in files)

    def read(self, file: Path) -> str:
        self.watch(file)
        return read_or_empty(file)

    def which(self, name: str) -> Path | None:
        found = shutil.which(name, path=self.environ.get("PATH"))
        return Path(found) if found else None

    def ask(self, program: str | Path | None, *arguments: str) -> str:
        """What a program prints. Empty if it is missing or fails."""
        # Corepack's stand-in for a manager would download the real one. A narrow help would break a long address.
        environ = {**self.environ, "COREPACK_ENABLE_NETWORK": "0", "GOTOOLCHAIN": "local", "COLUMNS": "999"}
        with suppress(OSError, subprocess.SubprocessError):
            if program:
                quiet = subprocess.DEVNULL
                # pnpm can be a script with no #! line, which `env` hands to a shell.
                argv = ["/usr/bin/env", program, *arguments]
                printed = subprocess.check_output(
                    argv, env=environ, cwd="/", stdin=quiet, stderr=quiet, timeout=ANSWER_SECONDS
                )
                return os.fsdecode(printed)
        return ""

    def from_environ(self, prefix: str) -> dict[str, str]:
        """pip and npm take each setting from a variable too: `index-url` from `PIP_INDEX_URL`."""
        named = {name.lower().replace("_", "-"): value for name, value in self.environ.items()}
        return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}

    def cleaned(self, settings: Mapping[str, Any], known: Mapping[str, Kind]) -> dict[str, str]:
        return {key: clean for key, value in settings.items() if (clean := self.clean(known.get(key), str(value)))}

    def clean(self, kind: Kind | None, value: str) -> str:
        """The value that commands get, or nothing if it is not for them."""
        match kind:
            case "certificate":
                return self._certificate(value)
            case "proxy" if self._proxies:
                return without_credentials(value)
            case "mirror":
                # A folder of packages is out of a command's sight.
                addresses = " ".join(self.clean("address", word) for word in value.split() if URL.search(word)).strip()
                self.mirrors.update(URL.findall(addresses))
                return addresses
            # `${NAME}` stands for a variable of the host's, which may be a token.
            case "address" if "${" not in (address := without_credentials(value.strip())):
                self.secrets.update(secret for url in URL.findall(address) for secret in secrets_in("", url))
                return address
            case "plain":
                return " ".join(value.split())
        return ""

    def _certificate(self, value: str) -> str:
        path = Path(os.path.realpath(self.home / value.removeprefix("~/")))
        # A folder may hold keys, so it is not opened to commands. The usual ones are visible anyway.
        if value and os.path.isdir(path):
            self.certificate_folders.append(path)
            return str(path)
        text = self.certificates.get(path) or (self.read(path) if os.path.isfile(path) else "")
        if "CERTIFICATE-----" not in text or "PRIVATE KEY" in text:
            return ""
        self.certificates[path] = text
        return str(path)


def _stamp(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
