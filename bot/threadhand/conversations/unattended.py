"""What schedules and triggers share: acting for an owner who is not there, and posting without a request."""

from hashlib import sha256

from threadhand.conversations.actor import Actor, Via
from threadhand.conversations.api import Conversations
from threadhand.conversations.messages import NO_INFO, key_only
from threadhand.errors import Refusal
from threadhand.session.events import Person, ThreadNotice
from threadhand.session.log import UNOPENED, Thread


def new_thread(platform: str, channel: str, name: str) -> Thread:
    """A thread that is opened once its run has something to post. The same name gives the same session."""
    return Thread(platform, channel, UNOPENED, own_session=_session_named(platform, channel, name))


def top_level(platform: str, channel: str, name: str) -> Thread:
    """For notices in the channel itself. With a session of their own, they do not make the channel a conversation."""
    return Thread(platform, channel, own_session=_session_named(platform, channel, name))


def _session_named(platform: str, channel: str, name: str) -> str:
    return sha256(f"{platform}:{channel}::{name}".encode(errors="replace")).hexdigest()[:16]


async def owner_as_actor(conversations: Conversations, owner: Person, thread: Thread, *, via: Via) -> Actor:
    """Raises `Refusal` unless the owner could make the request there in person, right now."""
    place = thread if thread.is_opened else Thread(thread.platform, thread.channel)
    actor = await conversations.actor_for(owner, place, via=via)
    if not actor.roles.user:
        raise Refusal(f"Its owner, {actor.person.name}, does not have access to this bot.")
    if await actor.front_end.link(place, actor.member) is None:
        raise Refusal(f"Its owner, {actor.person.name}, cannot see the channel that it posts in.")
    return actor


async def announce(conversations: Conversations, thread: Thread, by: Person, key: str, notice: ThreadNotice) -> None:
    """Posts the notice once, however often this is called with the same key."""
    await conversations.store.sessions.create(thread.session, thread, by)
    journal = await conversations.services.journals.open(thread.session)
    await journal.record(lambda: [] if key in journal.state.message_keys else [key_only(by, key, NO_INFO), notice])
