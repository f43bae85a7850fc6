"""Who acts: a person, their roles right now, and the way they came."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from threadhand.session.events import Person, Readers, Via
from threadhand.session.log import Thread
from threadhand.views.blocks import Message


@dataclass(frozen=True)
class Member:
    """A person, as their platform knows them."""

    person: Person
    at_home: bool
    """Whether `*` covers them: a full member of the bot's workspace, or of a server in `guilds`."""
    guest: bool = False
    """A guest account, or from another organisation: only their own id lets them in."""
    is_app: bool = False
    is_operator: bool = False
    """Can edit the settings, so holding back a role would guard nothing. No chat platform sets it."""
    has_left: bool = False
    """Deactivated, or no longer on the server. They have no role, whatever names them."""


@dataclass(frozen=True)
class Roles:
    user: bool = False
    approver: bool = False
    admin: bool = False


class FrontEnd(Protocol):
    """What shared code may ask of the place where a person reads and writes: a chat platform or the terminal."""

    def fits(self, message: Message) -> bool:
        """Whether it can be shown as one message."""
        ...

    def address(self, thread: Thread) -> str:
        """The thread's link, from what is known without asking the platform. Empty if there is none."""
        return ""

    async def channel_name(self, channel: str) -> str:
        """Without `#`. Empty for a direct conversation, or if it cannot be looked up."""
        return ""

    def is_own_id(self, id: str) -> bool:
        """Whether an id from the settings can be one of this platform's people or groups."""
        return True

    async def name_of(self, id: str) -> str:
        """A person's or group's name. The id itself if it cannot be looked up."""
        return id

    async def everybody(self, where: Thread) -> str:
        """An id under which `groups` finds each full member of the workspace or server. Empty if there is none."""
        return ""

    async def link(self, thread: Thread, viewer: Member) -> str | None:
        """The thread's link, or None if the viewer cannot see the thread."""
        ...

    async def readers(self, thread: Thread) -> Readers:
        """Never raises. "unknown" counts as the worst case."""
        return "members"

    async def is_direct(self, thread: Thread) -> bool:
        """Whether the conversation is one person's with the bot."""
        return False

    async def member(self, person: Person, where: Thread) -> Member:
        """The person as they are now."""
        ...

    async def groups(self, member: Member, where: Thread, among: Collection[str]) -> set[str]:
        """Which of these ids are groups or roles that the member is in, right now."""
        ...


@dataclass(frozen=True)
class Actor:
    """Nothing here has a default that grants anything: whoever makes an actor must say what the actor may do."""

    member: Member
    roles: Roles
    via: Via
    front_end: FrontEnd
    sees_thread: bool = False
    """The front end knows that they can see the thread, as when they wrote in it. Otherwise the API asks."""
    field_characters: int | None = None
    """The longest text that a form's field can hold there. None: any."""

    @property
    def person(self) -> Person:
        return self.member.person

    @property
    def is_present(self) -> bool:
        """The person typed this, as opposed to the bot acting in their name."""
        return self.via in ("chat", "terminal", "web")
