"""The values in a file like `.env` that look like secrets reach neither the model nor the thread."""

import pytest

from threadhand_tools.text.secrets import MASK
from threadhand_tools.tool import ToolError

pytestmark = pytest.mark.needs("git", "rg")

ENV = (
    'PORT=8080\nAPI_KEY=swordfish\nDB=postgres://app:hunter22@db/app\nPRIVATE_KEY="first-half\nsecond-half"\nMODE=dev\n'
)
SECRETS = ("swordfish", "hunter22", "first-half", "second-half")


def leaked(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.mark.parametrize("name", [".env", "api/.env.production"])
async def test_reading_and_searching(desk, name):
    desk.put(name, ENV)
    text = await desk.text("read_file", path=name)
    assert text.startswith(f"1\tPORT=8080\n2\tAPI_KEY={MASK}\n3\tDB=postgres://app:{MASK}@db/app\n")
    assert "\n6\tMODE=dev\n" in text
    found = await desk.text("grep", pattern=".")
    assert f"{name}:6:MODE=dev" in found
    assert leaked(text + found + await desk.text("read_file", path=name, offset=5)) == []


async def test_either_name_of_a_link_counts(desk):
    desk.put("settings", ENV)
    (desk.root / ".env").symlink_to("settings")
    desk.put("a/.env", ENV)
    (desk.root / "b").symlink_to("a/.env")
    for path in (".env", "b"):
        assert not leaked(await desk.text("read_file", path=path) + await desk.text("grep", pattern=".", path=path))


async def test_other_files_are_left_as_they_are(desk):
    for name in (".env.example", ".env/lib/keys.py"):
        desk.put(name, "API_KEY=swordfish\n")
        assert "swordfish" in await desk.text("read_file", path=name)


async def test_an_edit_keeps_the_secrets_and_its_card_shows_only_new_values(desk):
    file = desk.put(".env", ENV)
    plan = await desk.plan("edit_file", path=".env", old_text="8080\n", new_text="9090\nTOKEN=brand-new\n")
    assert "+TOKEN=brand-new" in plan.preview.body and not leaked(plan.preview.body)
    await plan.run()
    assert file.read_text() == ENV.replace("8080\n", "9090\nTOKEN=brand-new\n")
    assert not leaked((await desk.plan("apply_patch", patch="*** Delete File: .env\n")).preview.body)
    with pytest.raises(ToolError, match="nearest lines") as raised:
        await desk.plan("edit_file", path=".env", old_text="PORTS=9090\nx\ny\nz", new_text="")
    assert not leaked(str(raised.value))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write_file", {"path": ".env", "content": f"PORT=9090\nAPI_KEY={MASK}\n", "overwrite": True}),
        ("edit_file", {"path": ".env", "old_text": f"API_KEY={MASK}", "new_text": f"KEY={MASK}"}),
        ("apply_patch", {"patch": f"*** Delete File: .env\n*** Add File: .env\n+API_KEY={MASK}\n"}),
    ],
)
async def test_the_mask_is_never_written_back(desk, tool, arguments):
    file = desk.put(".env", ENV)
    with pytest.raises(ToolError, match="stands for a hidden value"):
        await desk.call(tool, **arguments)
    assert file.read_text() == ENV


@pytest.mark.parametrize("path", ["app/.env", "app"])
async def test_it_is_not_sent(desk, path):
    desk.put("app/.env", ENV)
    with pytest.raises(ToolError, match="looks like a secret, so nothing was sent"):
        await desk.call("send_file", path=path)
