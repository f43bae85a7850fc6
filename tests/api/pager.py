"""A chat platform in memory, with none of the optional methods."""

import asyncio

from threadhand import IncomingMessage, Limits, Line, Markdown, Member, Person, Platform, Rate, Thread

DANA, EVE = Member(Person("dana", "Dana"), at_home=True), Member(Person("eve", "Eve"), at_home=True)
THREAD = Thread("pager", "pager:ops", "1")


def message(text, id="1", author=DANA, **more):
    return IncomingMessage(THREAD, id, 1.0, author, text, **{"mentions_bot": True, "top_level": id == "1"} | more)


class Pager(Platform):
    name = "pager"
    limits = Limits(0.1, Rate(100, 1), Rate(100, 1), field_characters=1_000, upload_bytes=1_000)
    is_connected = True

    def __init__(self, *incoming):
        self.incoming, self.posted, self.whispered = incoming, asyncio.Queue(), []

    async def run(self, listener):
        await listener.connected()
        for each in self.incoming:
            await listener.hear(each)
        await asyncio.Event().wait()

    async def answer(self):
        while True:
            for block in (await self.posted.get()).blocks:
                if isinstance(block, Markdown):
                    return block.text

    def fits(self, message):
        return True

    async def post(self, thread, message, key, *, title=""):
        self.posted.put_nowait(message)
        return key

    async def upload(self, thread, file, key, *, title=""):
        return key

    async def find(self, thread, key, since):
        return None

    async def edit(self, thread, message_id, message, key):
        pass

    async def whisper(self, to, message, *, confidential=False):
        self.whispered += [block for block in message.blocks if isinstance(block, Line)]

    async def open_thread(self, channel, root, *, key=""):
        return THREAD

    async def history(self, thread, *, after=0, before="", limit):
        return []

    async def download(self, attachment, max_bytes):
        return b"a,b\n"

    async def groups(self, member, where, among):
        return set()

    async def link(self, thread, viewer):
        return ""
