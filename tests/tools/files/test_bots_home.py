import io
import zipfile

import pytest

from tests.tools.files.conftest import Desk
from threadhand_tools.tool import ToolError


@pytest.fixture
def home(tmp_path):
    (tmp_path / "bot/tools").mkdir(parents=True)
    (tmp_path / "bot/.env").write_text("planted")
    return tmp_path / "bot"


def terminal(folder, home):
    return Desk(home / "workspaces/a", in_place=folder, hide=[home])


@pytest.mark.parametrize("folder", ["..", "."])
async def test_it_is_closed_inside_the_current_folder(home, folder):
    desk = terminal((home / folder).resolve(), home)
    with pytest.raises(ToolError, match="outside the workspace"):
        await desk.plan("read_file", path=str(home / ".env"))
    with pytest.raises(ToolError, match="outside the workspace"):
        await desk.plan("write_file", path=str(home / "tools/new.py"), content="")
    await desk.call("write_file", path=str(desk.folders.scratch / "note"), content="")


@pytest.mark.needs("rg")
async def test_searches_listings_and_zips_leave_it_out(home):
    desk = terminal(home.parent, home)
    desk.put("notes", "planted")
    assert await desk.text("grep", pattern="planted") == "notes:1:planted"
    assert await desk.text("list_directory", glob="*") == "notes (7 B)"
    (upload,) = (await desk.call("send_file", path=".")).uploads
    assert zipfile.ZipFile(io.BytesIO(upload.data)).namelist() == ["notes"]


async def test_a_current_folder_inside_it_is_open(home):
    await terminal(home / "tools", home).call("write_file", path="new.py", content="")
    assert (home / "tools/new.py").exists()
