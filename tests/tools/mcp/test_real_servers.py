import re

import pytest

from tests.tools.mcp.servers import browser_entry, filesystem_entry
from threadhand_tools.tool import Risk


@pytest.mark.needs("bwrap", "chromium")
async def test_a_page_written_by_the_filesystem_server_is_photographed_by_the_browser(rig):
    rig.sandboxed = True
    await rig.start(files=filesystem_entry(), browser=browser_entry())
    assert [status.cause for status in rig.hub.servers()] == ["", ""]
    tools = rig.tools()
    assert (tools["files__read_text_file"].risk, tools["files__write_file"].risk) == (Risk.READS, Risk.ACTS)
    assert not [name for name, tool in tools.items() if "follow this JSON schema" in tool.description]

    page = rig.folders().root / "hotel1.html"
    written = await rig.call("files__write_file", path="hotel1.html", content="<title>Harbour House</title>Hello")
    assert page.exists(), written
    assert (await rig.call("files__read_text_file", thread="two", path=str(page))).failed

    assert (await rig.call("files__read_text_file", path=str(rig.home / "mcp.json"))).failed

    # The browser has no rule of its own about files: it is the sandbox that hides the home.
    hidden = await rig.call("browser__new_page", url=(rig.home / "mcp.json").as_uri(), timeout=90_000)
    assert "ERR_FILE_NOT_FOUND" in hidden.text

    opened = await rig.call("browser__new_page", url=page.as_uri(), timeout=90_000)
    tab = re.search(r"(\d+): Harbour House", opened.text)
    assert tab, opened.text
    shot = await rig.call("browser__take_screenshot", pageId=int(tab[1]))
    assert [image.media_type for image in shot.images] == ["image/png"], shot.text
    assert shot.uploads == shot.images
