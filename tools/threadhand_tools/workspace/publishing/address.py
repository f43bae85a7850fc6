"""Where on the web a repository is, going by its git URL."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from threadhand_tools.workspace.project import is_url, without_credentials

_SCP_STYLE = re.compile(r"(?:[^/@]+@)?([^/:]+):(?!//)/?(.+)")
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com", "api.github.com": "github.com"}
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    origin: str = ""
    """The scheme, the host and any unusual port. Empty for a folder or a broken URL."""
    path: str = ""
    """Such as `owner/name`, without `.git`."""

    @property
    def host(self) -> str:
        return urlsplit(self.origin).hostname or ""


def address_of(url: str) -> Address:
    """An SSH address gives HTTPS on its host."""
    url = without_credentials(url.strip())
    if not is_url(url):
        return Address()
    if scp := _SCP_STYLE.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts = urlsplit(url)
        scheme, port = (parts.scheme, parts.port) if parts.scheme in _DEFAULT_PORTS else ("https", None)
    except ValueError:
        return Address()
    if not (host := parts.hostname):
        return Address()
    host = f"[{host}]" if ":" in host else _WEB_HOSTS.get(host, host)
    if port not in (None, _DEFAULT_PORTS[scheme]):
        host += f":{port}"
    return Address(f"{scheme}://{host}", unquote(parts.path).strip("/").removesuffix(".git"))


def pull_request_link(source: str, branch: str, target: str) -> str:
    """The page that opens a pull request. Empty unless the host's name says GitHub or GitLab."""
    address = address_of(source)
    page = f"{address.origin}/{quote(address.path)}"
    if "github" in address.host:
        return f"{page}/compare/{quote(target) + '...' if target else ''}{quote(branch)}?expand=1"
    if "gitlab" in address.host:
        branches = {"source": branch, "target": target}
        query = (f"merge_request%5B{end}_branch%5D={quote(name, safe='')}" for end, name in branches.items() if name)
        return f"{page}/-/merge_requests/new?{'&'.join(query)}"
    return ""
