import re
from typing import Annotated

from pydantic import AfterValidator

from threadhand.declarations import Declaration
from threadhand.settings.table import Table
from threadhand.settings.values import web_address


def _port_range(text: str) -> str:
    if not text:
        return text
    found = re.fullmatch(r"([0-9]{1,5})(?:\s*(?:-|–|\.\.)\s*([0-9]{1,5}))?", text)
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise ValueError("it must be one port or a range of them, such as 8100-8119")
    return f"{found[1]}-{found[2]}" if found[2] else found[1]


def _preview_address(text: str) -> str:
    text = re.sub(r"\$?\{port\}", "{port}", text, flags=re.IGNORECASE)
    if text and "{port}" not in text:
        raise ValueError("each preview has its own port, so it must hold {port}, as in http://bot.example.com:{port}")
    return web_address(text)


class PreviewSettings(Table):
    preview_host: str = "127.0.0.1"
    """The address that previews listen on."""
    preview_ports: Annotated[str, AfterValidator(_port_range)] = ""
    """The ports that previews may use, such as `8100-8119`. Unset: any that is free."""
    preview_url: Annotated[str, AfterValidator(_preview_address)] = ""
    """The address through which people open a preview, with `{port}` in it."""


DECLARATION = Declaration(tools=("preview",), settings=PreviewSettings)
