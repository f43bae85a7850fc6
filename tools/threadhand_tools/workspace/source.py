"""What a project's folder or URL says about its repository."""

from pathlib import Path

from threadhand_tools.workspace.git.mirror import located
from threadhand_tools.workspace.publishing.address import address_of


def repository_key(source: str) -> str:
    """The same for the usual ways to write one repository: HTTPS or SSH, with `.git` or without, in any case."""
    address = address_of(source)
    path = f"{address.host}/{address.path}" if address.host else located(source).removeprefix("file://")
    return path.rstrip("/").removesuffix(".git").lower()


def repository_name(source: str) -> str:
    return Path(address_of(source).path or source.strip()).name.removesuffix(".git")
