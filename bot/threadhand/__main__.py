"""The `threadhand` command, and `python -m threadhand`."""

import os
import sys


def main() -> None:
    _search_current_folder_last()
    from threadhand.cli import main as command_line

    command_line.main()


def _search_current_folder_last() -> None:
    """`python -m` and `PYTHONPATH=.` put the current folder first, where a project's `mcp/` would hide the library."""
    try:
        current = os.getcwd()
    except OSError:
        return  # The folder was deleted, so nothing can be imported from it.
    sys.path.sort(key=lambda entry: os.path.realpath(entry) == current)


if __name__ == "__main__":
    main()
