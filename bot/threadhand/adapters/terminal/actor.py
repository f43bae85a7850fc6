"""The person at the terminal."""

from collections.abc import Collection

from threadhand.conversations.actor import Actor, FrontEnd, Member, Roles
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.views.blocks import Message

EVERY_ROLE = Roles(user=True, approver=True, admin=True)


class TerminalFrontEnd(FrontEnd):
    """Shows messages of any size, and has no links and no groups."""

    def fits(self, message: Message) -> bool:
        return True

    def address(self, thread: Thread) -> str:
        return ""

    async def link(self, thread: Thread, viewer: Member) -> str | None:
        return ""

    async def member(self, person: Person, where: Thread) -> Member:
        return Member(person, at_home=True)

    async def groups(self, member: Member, where: Thread, among: Collection[str]) -> set[str]:
        return set()


def terminal_actor(person: Person) -> Actor:
    return Actor(Member(person, at_home=True, is_operator=True), EVERY_ROLE, "terminal", TerminalFrontEnd())
