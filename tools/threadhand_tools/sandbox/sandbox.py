"""What a process may touch: bubblewrap's arguments and an allow-listed environment."""

import asyncio
import copy
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from threadhand_tools.folders import Folders
from threadhand_tools.network.access import NetworkAccess
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.sandbox import proxy_clients
from threadhand_tools.sandbox.generated import passwd_with_home, write_changed, write_into_home
from threadhand_tools.sandbox.mounts import THROWAWAY, Mounts
from threadhand_tools.sandbox.packages.settings import PackageSettings, package_settings, settings_variables
from threadhand_tools.sandbox.system import SYSTEM, configuration, program, toolchains, within
from threadhand_tools.sandbox.trust import trust_of
from threadhand_tools.shell.resources.disk import DiskMeter
from threadhand_tools.shell.resources.limits import LowDiskAlarm, ResourceLimits
from threadhand_tools.shell.resources.watchdog import Watchdog
from threadhand_tools.tool import ToolError

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_INHERITED = ("TZ", "USER", "LOGNAME", "JAVA_HOME", "GOROOT", "PYENV_VERSION", "RUSTUP_HOME")
_DEFAULTS = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "PYTHONUNBUFFERED": "1",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "Threadhand",
    "GIT_AUTHOR_EMAIL": "threadhand@localhost",
    "GIT_COMMITTER_NAME": "Threadhand",
    "GIT_COMMITTER_EMAIL": "threadhand@localhost",
    # A command's input is a terminal, where these programs would stop and ask.
    "PIP_NO_INPUT": "1",
    "npm_config_yes": "true",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    # The cache and the workspace are separate mounts, so uv cannot link between them, and would warn each time.
    "UV_LINK_MODE": "copy",
}
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_OTHERWISE = 'or set sandbox = "off" if the bot already runs in a container or machine of its own.'


@dataclass(frozen=True)
class ProcessSpec:
    argv: list[str]
    env: dict[str, str]
    cwd: Path


async def probe() -> str:
    """Empty if bubblewrap works here, or else the cause and the cure."""
    if sys.platform != "linux":
        return f"The sandbox needs Linux. Run the bot there, {_OTHERWISE}"
    bwrap = program("bwrap")
    if bwrap is None:
        return f"bubblewrap is not installed. Install it (apt install bubblewrap), {_OTHERWISE}"
    trial = (*_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", program("true") or "true")
    process = await asyncio.create_subprocess_exec(bwrap, *trial, env={}, stderr=asyncio.subprocess.PIPE)
    _, complaint = await process.communicate()
    if process.returncode == 0:
        return ""
    cause = complaint.decode(errors="replace").strip().partition("\n")[0]
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            f"bubblewrap cannot start ({cause}), because AppArmor restricts user namespaces, as on Ubuntu 24.04. "
            "As root on the host, copy config/apparmor-bwrap to /etc/apparmor.d/threadhand-bwrap and run "
            f"apparmor_parser -r on it (see docs/deployment.md), {_OTHERWISE}"
        )
    return f"bubblewrap cannot start ({cause}). Allow user namespaces (see docs/sandbox.md), {_OTHERWISE}"


class Sandbox:
    def __init__(
        self,
        folders: Folders,
        *,
        enabled: bool,
        network: bool,
        hide: Sequence[Path],
        read: Sequence[Path] = (),
        env: Mapping[str, str] = {},
        reveal: Sequence[Path] = (),
        variables: Mapping[str, str] = {},
        private_network: ThreadNetwork | None = None,
        limits: ResourceLimits | None = None,
        low_disk_alarm: LowDiskAlarm | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """Commands get both `env`, whose values are secrets, and `variables`, whose values are not.

        Commands can read the folders in `reveal`, even where they lie in one of `hide`. `environ` is the host's
        environment, from which the certificate, proxy and mirror settings come.
        """
        self.enabled = enabled
        self.private_network = private_network if enabled else None
        self.network = not enabled or (network and not private_network)
        """Whether commands use the host's network."""
        self.hidden = (*hide, folders.private)
        self.secrets = tuple(env.values())
        self.limits = limits or ResourceLimits()
        self.disk = DiskMeter(folders, self.limits, low_disk_alarm or LowDiskAlarm())
        self.watchdog = Watchdog(self.limits, self.disk)
        self.folders = folders
        self._read = read
        self._shown: dict[Path, Path] = {}
        self._only_downloads = False
        self._reveal = reveal
        self._given = {**variables, **env}
        # The operator's settings are found through the bot's own HOME and PATH, whatever commands are given.
        own = {name: value for name, value in self._given.items() if not name.startswith(("HOME", "PATH", "XDG_"))}
        self._environ = settings_variables({**environ, **own})

    def command(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        own_session: bool = False,
        read_only: bool = False,
        cover: Sequence[Path] = (),
        downloads: bool = False,
        access: NetworkAccess | None = None,
        seccomp: int | None = None,
    ) -> ProcessSpec:
        """Wraps `argv` in the sandbox.

        - `read` and `write` open more folders to the command, and `cover` hides more paths from it.
        - `own_session` says that the caller detaches the command from the bot's terminal.
        - With `read_only` the command has no network, and can write only to its `$TMPDIR`.
        - With `downloads` the command gets the host's certificate, proxy and mirror settings.
        - `access` comes from `join_network`. Without it, a thread with a private network gives the command none.
        - `seccomp` is a descriptor that holds a filter. The caller passes the descriptor on to the process.
        """
        if (read_only or cover) and not self.enabled:
            raise ToolError("This needs the sandbox, which is off.")
        self.folders.create()
        environment = self._base_environment()
        is_proxied = bool(access and access.has_network and not read_only)
        if downloads:
            settings = self._package_settings()
            self._write_settings(settings, is_proxied=is_proxied)
            environment |= settings.variables_for(self._settings_folder)
            certificates = [] if is_proxied else settings.operator.certificates
            read = [*read, self._settings_folder, *self._outside_own_folders(list(certificates))]
        environment |= self._given | {"HOME": str(self.folders.home), "SCRATCH": str(self.folders.scratch)}
        environment |= env or {}
        if not self.enabled:
            return ProcessSpec(list(argv), environment, cwd)

        wrapper = [program("bwrap") or "/usr/bin/bwrap", *_ISOLATION]
        wrapper += [] if own_session else ["--new-session"]
        wrapper += [] if seccomp is None else ["--seccomp", str(seccomp)]
        mounts = self._mounts(read, write, cover, read_only=read_only)
        if downloads:
            # Maven and Gradle keep their downloads in the home that /etc/passwd names.
            replaced = {Path("/etc/passwd"): self._settings_folder / "passwd"}
            replaced |= proxy_clients.replaced_paths(self._settings_folder) if is_proxied else {}
            for path, source in replaced.items():
                mounts.replace_path(path, source)
        wrapper += mounts.arguments()
        if read_only:
            environment["TMPDIR"] = str(THROWAWAY)
        elif access and is_proxied:
            environment = proxy_clients.environment_for(access, environment, self._settings_folder)
            wrapper = access.wrap(wrapper)
        elif self.network:
            wrapper.append("--share-net")
        return ProcessSpec([*wrapper, "--chdir", str(cwd), "--", *argv], environment, Path("/"))

    def showing(self, folders: Mapping[Path, Path]) -> "Sandbox":
        """The same sandbox, except that commands find another folder in the place of each of these own folders."""
        other = copy.copy(self)
        other._shown = dict(folders)
        return other

    def only_downloading(self) -> "Sandbox":
        """The same sandbox, except that its commands get no credential and may send to no host."""
        other = copy.copy(self)
        other._only_downloads = True
        return other

    async def join_network(self, hosts: Sequence[str] = ()) -> NetworkAccess | None:
        """One command's place in the thread's private network, if there is one. The caller closes it."""
        if not self.private_network:
            return None
        return await self.private_network.join(
            hosts,
            lambda: trust_of(self._package_settings().operator).for_real_servers,
            only_downloads=self._only_downloads,
        )

    @asynccontextmanager
    async def server_command(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str] | None = None
    ) -> AsyncIterator[ProcessSpec]:
        """For a thread's own MCP server, which shares the network of its commands. Stay in the block while it runs."""
        access = await self.join_network()
        with access or nullcontext():
            yield await asyncio.to_thread(self.command, argv, cwd=cwd, env=env, downloads=True, access=access)

    async def credential_names(self) -> list[str]:
        """The credentials that the proxy now adds for this thread's commands."""
        credentials = (await self.private_network.permissions()).credentials if self.private_network else ()
        return [f"{each.name} {each.host} {each.paths}" for each in credentials]

    @property
    def _settings_folder(self) -> Path:
        return self.folders.private / "package-settings"

    def _package_settings(self) -> PackageSettings:
        return package_settings(self._environ, proxies=self.network)

    def _write_settings(self, settings: PackageSettings, *, is_proxied: bool) -> None:
        files = {**settings.files(own_certificates=not is_proxied), "passwd": passwd_with_home(self.folders.home)}
        write_changed(self._settings_folder, files)
        if is_proxied:
            write_changed(self._settings_folder, {**proxy_clients.FILES, **trust_of(settings.operator).files})
        # pnpm refuses to add to a node_modules that came from another store, so a store in the project stays in use.
        has_store = (self.folders.root / ".pnpm-store").exists()
        in_home = settings.home_files(own_certificates=not is_proxied, move_pnpm_store=not has_store)
        shown = self._shown.get(self.folders.home)
        copies = (shown.parent if shown else self.folders.private) / "home-settings"
        write_into_home(shown or self.folders.home, in_home, copies=copies)

    def _outside_own_folders(self, paths: Sequence[Path]) -> list[Path]:
        """Commands see their own folders already, and could turn a path in them into a link to anywhere."""
        if not paths:
            return []
        own = [path.resolve() for path in self.folders.writable]
        hidden = [path.resolve() for path in self.hidden]
        return [path for path in paths if path.exists() and (within(path, *hidden) or not within(path, *own))]

    def _base_environment(self) -> dict[str, str]:
        environment = _DEFAULTS | {name: os.environ[name] for name in _INHERITED if name in os.environ}
        if os.path.isdir(rustup := Path.home() / ".rustup"):
            environment.setdefault("RUSTUP_HOME", str(rustup))
        search = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        environment["PATH"] = os.pathsep.join([*search, str(self.folders.home / ".local/bin")])
        # pip, uv and pnpm keep their downloads under ~/.cache as well, so that one folder can seed a new thread.
        environment["npm_config_cache"] = str(self.folders.home / ".cache/npm")
        return environment

    def _mounts(self, read: Sequence[Path], write: Sequence[Path], cover: Sequence[Path], *, read_only: bool) -> Mounts:
        folders = self.folders
        own = folders.writable
        tools = toolchains(self._given.get("PATH") or os.environ.get("PATH", ""), Path.home(), own)
        history = [folders.history] if folders.history.exists() and folders.history not in cover else []
        mounts = Mounts(folders, [*self.hidden, *cover], read_only=read_only, tmpfs_bytes=self.limits.memory_bytes // 2)
        mounts.add_system([*SYSTEM, *configuration(), *tools, *self._read])
        mounts.add_own([*read, *history, *self._outside_own_folders(self._reveal)], write)
        for path, source in self._shown.items():
            mounts.replace_folder(path, source)
        return mounts
