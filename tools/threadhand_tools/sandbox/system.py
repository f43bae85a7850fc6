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
    "alternatives ca-certificates chromium* crypto-policies debian_version fonts gai.conf group hosts ld.so.* "
    "locale.alias localtime magic magic.mime mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem "
    "pki/tls/certs protocols resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone "
    # Distributions move a toolchain's configuration here, and leave a link. Maven's settings.xml holds passwords.
    "ImageMagick-* R/Makeconf R/Renviron R/ldpaths R/repositories dotnet groff groovy java* maven/logging "
    "maven/m2.conf maven/toolchains.xml mono perl php python3* texmf"
)
# A toolchain's other files, such as ~/.cargo/credentials.toml or Maven's conf/settings.xml, stay out.
_TOOLCHAIN_PARTS = (
    "bin lib lib64 libexec include share shims versions version plugins installs ssl pyvenv.cfg "
    "boot jmods release conf/logging conf/logging.properties conf/net.properties conf/security"
)


def program(name: str) -> str | None:
    """Finds a program to run outside the sandbox. System folders go first, since PATH may lead into a workspace."""
    return shutil.which(name, path="/usr/local/bin:/usr/bin:/bin") or shutil.which(name)


def within(path: Path, *folders: Path) -> bool:
    text = str(path) + "/"
    return any(text.startswith(str(folder).rstrip("/") + "/") for folder in folders)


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
    elif folder.name in ("bin", "shims") and not within(home, prefix) and not within(folder, *SYSTEM):
        yield from (prefix / part for part in _TOOLCHAIN_PARTS.split())


def _link_targets(folder: Path, home: Path) -> Iterator[Path]:
    """What the folder's links lead to, such as a virtual environment's interpreter or a Node in /opt."""
    # /bin is usually a link to /usr/bin, which need not be read twice.
    listed = folder.resolve() if within(folder, *SYSTEM) else folder
    for target in map(Path, _targets_outside_system(listed)):
        yield from _toolchain(target.parent, home) if target.parent.name == "bin" else (target,)


@lru_cache(maxsize=256)
def _targets_outside_system(folder: Path) -> frozenset[str]:
    """/usr/bin holds hundreds of links, so this works on strings, which are much quicker than `Path`."""
    targets = set()
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and os.path.isfile(entry) and os.access(entry, os.X_OK):
                targets.add(os.path.normpath(os.path.join(folder, os.readlink(entry))))
                targets.add(os.path.realpath(entry))
    system = tuple(f"{path}/" for path in (*SYSTEM, "/etc"))
    return frozenset(target for target in targets if not target.startswith(system))


@lru_cache(maxsize=256)
def _needed_by(folder: Path, home: Path) -> tuple[Path, ...]:
    """What the programs in one folder of PATH need, beyond the system's folders."""
    found = {*_toolchain(folder, home), *_link_targets(folder, home)}
    if folder == home / ".cargo/bin":
        found.add(home / ".rustup")
    return tuple(
        path
        for path in found
        if not within(path, *SYSTEM, Path("/etc"))
        and os.path.exists(path)
        and not within(home.resolve(), path.resolve())
    )


@lru_cache(maxsize=256)
def toolchains(search_path: str, home: Path, untrusted: tuple[Path, ...]) -> tuple[Path, ...]:
    """Links in `untrusted` folders are never followed, because a command may have made them."""
    found: set[Path] = set()
    for folder in map(Path, search_path.split(os.pathsep)):
        if not folder.is_absolute() or not os.path.isdir(folder) or not os.access(folder, os.R_OK):
            continue
        if not any(within(path, *untrusted) for path in (folder, folder.resolve())):
            found.update(_needed_by(folder, home))
    return tuple(sorted(found))
