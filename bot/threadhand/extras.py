"""How to add the packages of an extra to this installation."""

import shlex
import sys
from importlib.util import find_spec


def install_command(packages: str) -> str:
    """uv's environments have no pip."""
    python = shlex.quote(sys.executable)
    return f"{python} -m pip install {packages}" if find_spec("pip") else f"uv pip install --python {python} {packages}"
