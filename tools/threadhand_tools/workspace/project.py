"""What a thread's workspace is a copy of."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@", re.IGNORECASE)


@dataclass(frozen=True)
class Project:
    source: str = ""
    """A folder or git URL. Empty: the workspace starts as an empty folder."""
    ref: str = ""
    """A branch, tag or commit. Empty: the default branch."""
    setup_command: str = ""
    configured_ref: str | None = None
    """The `ref` in the settings, which differs when somebody chose another in chat. None: the same as `ref`."""
    check_command: str = ""
    commit_author: str = ""
    name: str = field(default="", compare=False)
    """As the settings list it, or else the repository's, followed by any ref that was chosen in chat."""
    submodule_sources: tuple[str, ...] = field(default=(), compare=False)
    """The repositories from which a submodule may be filled."""

    @property
    def operators_ref(self) -> str:
        return (self.ref if self.configured_ref is None else self.configured_ref).strip()


GitCredentials = Callable[[str], Awaitable[Mapping[str, str]]]
"""Gives the variables with which git signs in to a source, for one run of git. They are never stored."""


async def no_credentials(source: str) -> Mapping[str, str]:
    return {}


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def is_url(source: str) -> bool:
    """As git decides it: a URL has a colon before its first slash."""
    return ":" in source.partition("/")[0]
