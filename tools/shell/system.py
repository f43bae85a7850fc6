"""The parts of the machine that a sandboxed command may read."""

import os
import shutil
import stat
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store"))

# Listed rather than filtered: operators keep keys in /etc under any name, and root can read them all.
_ETC = (
    "alternatives ca-certificates chromium* crypto-policies fonts gai.conf group hosts java* ld.so.* localtime "
    "mime.types nsswitch.conf os-release passwd php pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3* "
    "resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf timezone"
)
# A toolchain's other files, such as ~/.cargo/credentials.toml, stay out.
_TOOLCHAIN_PARTS = "bin lib lib64 libexec include share shims versions version plugins installs ssl pyvenv.cfg"


def program(name: str) -> str | None:
    """For what runs outside the sandbox. System folders go first, since PATH may lead into a workspace."""
    return shutil.which(name, path="/usr/local/bin:/usr/bin:/bin") or shutil.which(name)


def within(path: Path, *folders: Path) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


@lru_cache(maxsize=1)
def configuration() -> tuple[Path, ...]:
    found = (path for pattern in _ETC.split() for path in Path("/etc").glob(pattern))
    return tuple(path for path in found if path.exists() and path.stat().st_mode & stat.S_IROTH)


def _toolchain(folder: Path, home: Path) -> Iterator[Path]:
    """What the programs in `folder` need in order to run."""
    prefix = folder.parent
    yield folder
    if prefix == home / ".local":
        yield prefix / "lib"
    elif prefix.name == "node_modules" or (prefix / "go.env").exists():
        yield prefix
    elif folder.name in ("bin", "shims") and not within(home, prefix):
        yield from (prefix / part for part in _TOOLCHAIN_PARTS.split())


def _link_targets(folder: Path, home: Path) -> Iterator[Path]:
    """Such as the interpreter behind a virtual environment, or a pipx application."""
    for link in folder.iterdir():
        if link.is_symlink() and os.path.isfile(link) and os.access(link, os.X_OK):
            for target in {Path(os.path.normpath(folder / link.readlink())), link.resolve()}:
                yield from _toolchain(target.parent, home) if target.parent.name == "bin" else (target,)


@lru_cache(maxsize=32)
def toolchains(search_path: str, home: Path, untrusted: tuple[Path, ...]) -> tuple[Path, ...]:
    """Links in `untrusted` folders are never followed, because a command may have made them."""
    found: set[Path] = set()
    for folder in map(Path, search_path.split(os.pathsep)):
        if not folder.is_absolute() or not os.path.isdir(folder) or not os.access(folder, os.R_OK):
            continue
        if not any(within(path, *SYSTEM, *untrusted) for path in (folder, folder.resolve())):
            found.update(_toolchain(folder, home), _link_targets(folder, home))
        if folder == home / ".cargo/bin":
            found.add(home / ".rustup")
    return tuple(
        path
        for path in sorted(found)
        if os.path.exists(path) and not within(home.resolve(), path.resolve()) and not within(path, *SYSTEM)
    )
