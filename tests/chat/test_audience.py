import pytest

from threadhand.chat.audience import NOT_SEEN, Audience
from threadhand.chat.platform import ChannelInfo
from threadhand.session.events import Person
from threadhand.session.log import Thread

HERE = Thread("discord", "1", "2")


class OneChannel:
    def __init__(self, info):
        self.info = info

    async def channel_info(self, thread):
        return self.info


@pytest.mark.parametrize(
    ("here", "admitted"),
    [(ChannelInfo("a", "public", "ours"), True), (ChannelInfo("a", "public", "theirs"), False), (None, False)],
)
async def test_a_public_channel_is_public_only_on_its_own_server(here, admitted):
    audience = Audience(OneChannel(here), HERE, [Person("7", "dana")])
    assert await audience.admits(ChannelInfo("b", "public", "ours")) is admitted


async def test_nothing_crosses_between_platforms():
    assert await Audience(None, HERE, []).refusal(Thread("slack", "1", "2")) == NOT_SEEN
