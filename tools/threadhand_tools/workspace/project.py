"""What a thread's workspace is a copy of."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import quote

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@", re.IGNORECASE)
_HOSTED = re.compile(r"(?:https?://([^/]+)/|ssh://(?:[^/@]+@)?([^/:]+)(?::\d+)?/|(?:[^/@]+@)?([^/:]+):(?!//)/?)(.+)")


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


def pull_request_link(source: str, branch: str, target: str) -> str:
    """Empty unless the host's name says GitHub or GitLab."""
    match = _HOSTED.fullmatch(without_credentials(source))
    if not match:
        return ""
    host = (match[1] or match[2] or match[3]).lower()
    host = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}.get(host, host)
    page = f"https://{host}/{quote(match[4].rstrip('/').removesuffix('.git'), safe='/%')}"
    if "github" in host:
        return f"{page}/compare/{quote(target) + '...' if target else ''}{quote(branch)}?expand=1"
    if "gitlab" in host:
        branches = {"source": branch, "target": target}
        query = (f"merge_request%5B{end}_branch%5D={quote(name, safe='')}" for end, name in branches.items() if name)
        return f"{page}/-/merge_requests/new?{'&'.join(query)}"
    return ""
