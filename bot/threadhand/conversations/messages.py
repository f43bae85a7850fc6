"""What a message adds to a session's log."""

from dataclasses import dataclass, field, replace

from threadhand.errors import Refusal
from threadhand.session.events import Decided, Event, Person, Said, ThreadNotice
from threadhand.session.messages import Blob
from threadhand.session.state import State

NEEDS_MENTION = ThreadNotice("Several people are here now, so mention me when you want me. I still read along.")


@dataclass(frozen=True)
class MessageInfo:
    """What a platform knows about a message besides its text."""

    sent: float = 0
    """When the platform says that it was sent. Catching up starts from the newest of these."""
    opens_thread: bool = False
    direct: bool = False
    mentioned: tuple[str, ...] = ()
    timezone: str = ""
    """The author's, if the platform knows it."""


NO_INFO = MessageInfo()


@dataclass
class MessageExtras:
    """What comes with a message. A front end fetches these only once the message has been accepted."""

    earlier: list[Event] = field(default_factory=list)
    """What was said before, to be stored ahead of the message."""
    lines: list[str] = field(default_factory=list)
    """Added to the message's text: one line for each attachment."""
    images: tuple[Blob, ...] = ()
    notices: list[Event] = field(default_factory=list)
    quotes: tuple[str, ...] = ()
    """See `Said.quotes`."""
    accounts: tuple[str, ...] = ()
    """See `Said.accounts`."""


def check_length(text: str, most: int) -> None:
    if len(text) > most:
        raise Refusal(
            f"That is {len(text):,} characters, and the limit is {most:,} (max_message_characters). "
            "Put it in a file instead."
        )


def key_only(author: Person, key: str, info: MessageInfo) -> Said:
    """Stands for a message whose text is not kept, such as a command, so that a redelivery is recognised."""
    return Said(author, "", "command", key, info.sent, opens_thread=info.opens_thread, in_thread=False)


def request_events(state: State, said: Said) -> list[Event]:
    """An addressed message answers an open question if there is one. Otherwise it asks or steers."""
    if any(command.name == "delete" for command in state.queued_commands.values()):
        raise Refusal("This conversation is being erased. Send that again in a moment.")
    cards = state.active.open_cards if state.active else []
    question = next((card for card in cards if card.asked.kind == "question"), None)
    # The model reads an answer only once every card is decided, which is too late for "no, use staging".
    if any(card.asked.kind == "approval" for card in cards):
        return [said]
    # Neither a message that the bot sends in somebody's name nor one that they hand over is their answer.
    if question and said.in_thread and not said.quoted:
        return [replace(said, kind="answer"), Decided(question.seq, said.author, "reply", said.text)]
    return [said]


def joining_notice(state: State, said: Said, *, direct: bool) -> list[Event]:
    """One person alone with the bot needs no mention. When a second joins, the thread is told that this has ended."""
    is_second = said.in_thread and len(state.speakers) == 1 and said.author.id not in state.speakers
    return [NEEDS_MENTION] if is_second and state.began_with_bot and not direct else []


def not_yet_stored(state: State, events: list[Event]) -> list[Event]:
    """Leaves out messages that are stored already, as when two first requests both fetch the earlier talk."""
    return [event for event in events if not (isinstance(event, Said) and event.key in state.message_keys)]
