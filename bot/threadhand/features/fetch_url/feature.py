"""fetch_url: gives the model a web page as Markdown, or a document as text."""

from collections.abc import Sequence

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.fetch_url.download import Downloader
from threadhand.features.fetch_url.tool import fetch_tool, new_page_cache
from threadhand.host import Host
from threadhand_tools.tool import Tool


def feature(host: Host) -> Feature:
    pages = new_page_cache()

    def tools(session: Session) -> Sequence[Tool]:
        settings = session.settings
        if settings.sandbox_network is False:
            return []
        downloader = Downloader(settings.private_networks, settings.environ)
        return [fetch_tool(downloader, pages, session.thread.session)]

    return Feature(tools=tools)
