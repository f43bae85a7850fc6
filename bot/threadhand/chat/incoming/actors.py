"""The actor behind a message or a click on a chat platform."""

from dataclasses import replace

from threadhand.chat.platform import Member, Platform
from threadhand.conversations.actor import Actor
from threadhand.conversations.api import Conversations
from threadhand.session.log import Thread


async def chat_actor(conversations: Conversations, platform: Platform, member: Member, thread: Thread) -> Actor:
    actor = await conversations.actor(member, thread, platform, via="chat")
    return replace(actor, field_characters=platform.limits.field_characters)
