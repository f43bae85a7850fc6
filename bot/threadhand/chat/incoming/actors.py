"""The actor behind a message or a click on a chat platform."""

from dataclasses import replace

from threadhand.agent.session import Services
from threadhand.chat.platform import Member, Platform
from threadhand.conversations.access import actor_in
from threadhand.conversations.actor import Actor
from threadhand.session.log import Thread


async def chat_actor(
    services: Services, platform: Platform, member: Member, thread: Thread, *, acted_in: Thread
) -> Actor:
    """A client can name any session in a picked value, so only the place that the platform reports proves anything."""
    actor = await actor_in(services, thread, member, platform, via="chat")
    return replace(actor, sees_thread=acted_in.place == thread.place, field_characters=platform.limits.field_characters)
