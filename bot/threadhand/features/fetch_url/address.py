"""A URL from a model or from a redirect, in the one spelling that is shown, checked and fetched."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from yarl import URL

from threadhand_tools.network.hosts import host_label, join_host, split_host
from threadhand_tools.tool import ToolError

MAX_URL = 4_000
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class WebAddress:
    url: URL
    name: str
    port: int

    @property
    def host(self) -> str:
        """As in `allowed_hosts`, on cards and in the audit."""
        return host_label(self.name, self.port)


def web_address(text: str) -> WebAddress:
    """The URL is put together again from the checked host, so no parser can read another host out of it."""
    text = text.strip()
    if len(text) > MAX_URL or not text.isprintable():
        raise ToolError(f"A URL has at most {MAX_URL:,} characters, on one line.")
    try:
        parts = urlsplit(text if "://" in text.partition("?")[0] else f"https://{text}")
        if parts.scheme not in _DEFAULT_PORTS:
            raise ToolError("fetch_url takes only http and https URLs. Use read_file for a file.")
        if "@" in parts.netloc:
            raise ToolError("fetch_url sends no user name or password. Give a URL without them.")
        name, port = split_host(parts.netloc)
        if name.startswith("*"):
            raise ValueError("A URL names one host, with no *.")
        query = f"?{parts.query}" if parts.query else ""
        url = URL(f"{parts.scheme}://{join_host(name, port)}{parts.path or '/'}{query}")
    except ValueError as error:
        raise ToolError(f"This is no valid URL. {error}") from None
    return WebAddress(url, name, port or _DEFAULT_PORTS[parts.scheme])
