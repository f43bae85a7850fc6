import pytest

from tests.adapters.discord.rig import heard, running, thread
from tests.standins.discord.world import CONNECT, VOICE
from threadhand.chat.platform import Member, PlatformError
from threadhand.session.events import Person


@pytest.mark.parametrize(("denied", "kind"), [(0, "public"), (CONNECT, "private")])
async def test_a_voice_channels_chat_needs_connect(chat, listener, dana, denied, kind):
    voice = thread(chat.channel("standup", kind=VOICE, denied_to_all=denied))
    async with running(chat, listener) as platform:
        assert (await platform.channel_info(voice)).kind == kind
        assert await platform.can_see(voice, Member(Person(dana, "dana"), True)) == (not denied)
        assert await platform.readers(voice) == "guests"


async def test_the_bot_needs_connect_too(chat, listener):
    voice = thread(chat.channel("standup", kind=VOICE, denied=CONNECT))
    async with running(chat, listener) as platform:
        with pytest.raises(PlatformError, match="Connect too"):
            await platform.read(voice, limit=1)


async def test_outsiders_read_a_server_that_is_not_in_guilds(chat, listener, dana, general):
    chat.env["THREADHAND_GUILDS"] = "1100000000000000001"
    async with running(chat, listener) as platform:
        assert {await platform.readers(thread(place)) for place in (general, chat.direct(dana))} == {"outsiders"}


async def test_anybody_can_read_the_open_channels_of_a_discoverable_server(chat, listener, dana, general):
    chat.world.features.append("DISCOVERABLE")
    staff = chat.channel("staff", members=[dana])
    async with running(chat, listener) as platform:
        assert [await platform.readers(thread(place)) for place in (general, staff)] == ["outsiders", "members"]


async def test_each_message_of_a_purge_is_reported(chat, platform, listener, dana, general):
    sent = [await chat.say(dana, general, text) for text in "ab"]
    await heard(chat, listener, sent[-1])
    chat.purge(*sent)
    await chat.until(lambda: listener.deletions == [each.id for each in sent])
