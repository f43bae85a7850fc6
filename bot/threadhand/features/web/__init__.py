from typing import Annotated

from pydantic import AfterValidator, Field

from threadhand.declarations import Declaration
from threadhand.settings.table import Table
from threadhand.settings.values import web_address


def _origin(text: str) -> str:
    """The address as a browser writes it in `Origin`."""
    if not text:
        return text
    from yarl import URL

    url = URL(web_address(text))
    if url.path not in ("", "/") or url.query_string or url.fragment or url.user:
        raise ValueError("the console needs a host name of its own and no path, as in https://bot.example.com")
    return str(url.origin())


class WebSettings(Table):
    web_port: int | None = Field(None, ge=1, le=65535)
    """Serves the web console on this port."""
    web_host: str = "127.0.0.1"
    """The address that the console listens on."""
    web_url: Annotated[str, AfterValidator(_origin)] = ""
    """The one address under which people open the console. Unset: `http://localhost:PORT`."""

    def web_origin(self) -> str:
        """Empty while the console is off."""
        return (self.web_url or _origin(f"http://localhost:{self.web_port}")) if self.web_port else ""


DECLARATION = Declaration(settings=WebSettings, set_at_start=("web_port", "web_host", "web_url"))
