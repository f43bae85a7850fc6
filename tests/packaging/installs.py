"""Installs the working tree outside the checkout, as a user's pip would, with no network.

The new environment borrows its dependencies from the one that runs the tests. It cannot see the checkout.
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def install_from_wheel(folder):
    """Returns the path of the `threadhand` program."""
    # The wheel is built from the source archive, so that a file missing from either one shows.
    _run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", ROOT)
    (wheel,) = (folder / "dist").glob("*.whl")
    return _install(folder / "venv", wheel)


def install_from_git(folder):
    """Returns the path of the `threadhand` program."""
    repository = folder / "threadhand.git"
    _run("git", "init", "--bare", repository)
    git = ("git", "-C", ROOT, f"--git-dir={repository}", f"--work-tree={ROOT}")
    _run(*git, "add", "--all")
    author = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    _run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "--message=The working tree")
    return _install(folder / "venv", f"git+{repository.as_uri()}")


def _install(environment, source):
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    # Python reads no .pth file in a folder added this way, which keeps out the checkout's editable install.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-cache-dir")
    _run(environment / "bin/python", "-m", "pip", "install", *options, source, cwd=environment)
    return environment / "bin/threadhand"


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
