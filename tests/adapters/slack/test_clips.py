import pytest

from threadhand.adapters.slack import clips

LONG = "please roll the checkout service back to the build from Tuesday"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(clips, "POLL_SECONDS", 0)
    monkeypatch.setattr(clips, "WAIT_SECONDS", 600)


async def heard(rig, words, polls=0):
    return await rig.heard(await rig.chat.say_aloud(rig.dana, rig.chat.direct(rig.dana), words, polls=polls))


@pytest.mark.parametrize("polls", [0, 2])
@pytest.mark.parametrize("words", ["roll it back", LONG])
async def test_a_clip_is_heard_as_its_words(rig, words, polls):
    message = await heard(rig, words, polls)
    assert message.text == f"[Slack's transcript of the attached clip:] {words}"
    assert [each.name for each in message.attachments] == ["audio_message.m4a"]


async def test_a_transcript_that_is_only_partly_there_says_so(rig):
    rig.chat.fail("download", "500")
    assert (await heard(rig, LONG)).text.endswith(f"cut short:] {LONG[:40]}")


async def test_a_clip_with_no_transcript_says_so(rig, monkeypatch):
    monkeypatch.setattr(clips, "WAIT_SECONDS", 0)
    assert "its words are unknown" in (await heard(rig, "late", polls=1)).text
