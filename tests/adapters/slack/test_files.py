from dataclasses import replace

import pytest
from yarl import URL

from tests.standins.slack import SlackStandIn
from threadhand.adapters.slack.api import BOT_TOKEN, Api
from threadhand.chat.platform import PlatformError
from threadhand_tools.tool import File


async def attached(rig):
    return (await rig.hears(rig.general, "see", files={"a.txt": b"hello"})).attachments[0]


@pytest.mark.parametrize(
    ("address", "trusted"),
    [
        ("https://files.slack.com/a", True),
        ("https://files.slack-gov.com/a", True),
        ("http://files.slack.com/a", False),
        ("https://files.slack.com:8443/a", False),
        ("https://notslack.com/a", False),
        ("https://slack.com.example/a", False),
        ("https://files.slack.com@a.example/a", False),
        ("", False),
    ],
)
def test_which_addresses_count_as_slacks(address, trusted):
    assert Api(BOT_TOKEN, "xoxb-1", {}).is_slack(URL(address)) is trusted


async def test_the_token_goes_to_no_other_host_even_by_a_redirect(rig):
    attachment = await attached(rig)
    async with SlackStandIn() as other:
        elsewhere = other.add_file("a.txt", b"hello")["url_private_download"]
        (file,) = rig.chat.workspace.files.values()
        file["moved_to"] = elsewhere
        other.fail("download", "500")
        for each in (attachment, replace(attachment, source=elsewhere)):
            with pytest.raises(PlatformError, match="not stored in Slack"):
                await rig.platform.download(each, 100)
        assert other.server.faults["download"][0] == 1


async def test_the_sign_in_page_is_not_taken_for_the_file(rig):
    rig.chat.scopes.remove("files:read")
    with pytest.raises(PlatformError, match=r"files:read.*reinstall"):
        await rig.platform.download(await attached(rig), 1_000)


async def test_a_stub_from_another_organisation_is_looked_up_and_held_to_the_limit(rig):
    stub = {"id": rig.chat.add_file("a.txt", b"hello")["id"], "file_access": "check_file_info"}
    sent = await rig.chat.write(rig.general, user=rig.dana, subtype="file_share", text="", files=[stub])
    (attachment,) = (await rig.heard(sent)).attachments
    assert await rig.platform.download(attachment, 5) == b"hello"
    with pytest.raises(PlatformError, match="larger than the limit of 4 bytes"):
        await rig.platform.download(attachment, 4)


async def test_an_upload_waits_until_slack_has_shared_it(rig):
    thread, place = await rig.thread()
    rig.chat.methods.sharing_seconds = 0.5
    await rig.platform.upload(thread, File("big.bin", "application/octet-stream", bytes(2**21)), "k")
    assert rig.chat.shown(place)[-1].files == {"big.bin": bytes(2**21)}


async def test_an_empty_file_is_refused_by_name(rig):
    thread, _ = await rig.thread()
    with pytest.raises(PlatformError, match=r"a\.txt is empty"):
        await rig.platform.upload(thread, File("a.txt", "text/plain", b""), "k")
