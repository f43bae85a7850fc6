"""What a story can do on either chat stand-in: act as people, and read what they would see."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Place:
    """A thread, or with no `thread` the top level of a channel or direct conversation."""

    channel: str
    thread: str = ""


@dataclass
class Shown:
    """One message of the bot's. It is kept up to date as the bot edits it."""

    id: str
    place: Place
    text: str = ""
    """As a person reads it: escapes undone, the bot's own bold and code marks gone, the model's Markdown kept."""
    buttons: list[str] = field(default_factory=list)
    pickers: list[dict[str, bool]] = field(default_factory=list)
    """For each picker, its labels and whether they are chosen."""
    files: dict[str, bytes] = field(default_factory=dict)
    pinged: set[str] = field(default_factory=set)
    """Everybody whom the real platform would have notified, on sending or on any edit."""
    unfurls: bool = False
    versions: list[tuple[float, str]] = field(default_factory=list)
    """Each text that it has had, with `time.monotonic()`."""
    raw: dict = field(default_factory=dict)


@dataclass
class OpenForm:
    title: str
    values: dict[str, str]
    """What each field holds, by label."""
    options: dict[str, list[str]]
    raw: dict


@dataclass
class Reaction:
    """What the person who clicked, submitted or used the slash command gets."""

    acknowledged: bool
    """False if the bot was down or missed the deadline."""
    message: Shown | None = None
    form: OpenForm | None = None
    error: str = ""
    """A form's error, where the platform shows it beside the field."""

    @property
    def text(self):
        return self.error or (self.message.text if self.message else "")


@dataclass
class Sent:
    id: str
    place: Place
    """Where the bot would answer."""


class ChatStandIn(ABC):
    """A loopback server for the unpatched SDK. Use it with `async with`."""

    name: str
    env: dict[str, str]
    """The tokens and addresses that point the bot at it."""
    refusals: list[str]
    """Requests that the real service would have refused: sizes, rates, deadlines. Faults are not listed."""
    rate_limited: bool = True
    """Off for runs that must go faster than the real service allows."""

    async def until(self, probe, seconds=30):
        """Returns the first true value of `probe()`."""
        try:
            async with asyncio.timeout(seconds):
                while not (found := probe()):
                    await asyncio.sleep(0.01)
        except TimeoutError:
            seen = "\n".join(f"{shown.text!r} {shown.buttons}" for shown in self.shown())
            raise AssertionError(f"It never happened. Refusals: {self.refusals}\nShown:\n{seen}") from None
        return found

    @property
    @abstractmethod
    def connected(self) -> bool: ...

    @abstractmethod
    def person(self, name, *, guest=False, time_zone="") -> str:
        """Adds somebody and returns their id. A guest belongs to another workspace or server.
        Only Slack tells a bot the time zone."""

    @abstractmethod
    def deactivate(self, person) -> None:
        """The person leaves the workspace or server."""

    @abstractmethod
    def group(self, name, members) -> str:
        """Adds a user group or role, or replaces its members."""

    @abstractmethod
    def channel(self, name, *, members=None, bot=True) -> Place:
        """Adds a channel, or replaces its members. With `members` it is private."""

    @abstractmethod
    def direct(self, person) -> Place: ...

    @abstractmethod
    async def say(self, person, place, text, *, mention=False, files=None) -> Sent:
        """Posts `text`, in which `<@id>` mentions somebody. With the bot connected, returns once the
        event is delivered (and acknowledged or overdue, where the platform has acknowledgements)."""

    @abstractmethod
    async def app_says(self, place, text, *, name=None) -> Sent:
        """Another app posts, with the text only in a block or an embed."""

    @abstractmethod
    def app_id(self, name) -> str:
        """The id of the other app of that name."""

    @abstractmethod
    def earlier(self, person, place, text, *, at) -> Sent:
        """Adds a message from the past, with no event. `at` is in seconds since 1970."""

    @abstractmethod
    def link(self, sent) -> str:
        """What Copy Link gives for a `Sent` or a `Shown`."""

    @abstractmethod
    def reactions(self, sent) -> list[str]:
        """The bot's reactions, as emoji."""

    @abstractmethod
    async def hand_over(self, person, sent) -> Reaction:
        """Chooses the bot from the menu of a `Sent` or a `Shown`."""

    @abstractmethod
    def as_released(self) -> None:
        """Leaves the app only what version 0.1.0 asked for."""

    @abstractmethod
    async def redeliver(self, sent) -> None: ...

    @abstractmethod
    async def slash(self, person, place, text, *, task=False) -> Reaction:
        """`/threadhand TEXT`. `task` picks Discord's `ask`; otherwise its first word is the subcommand."""

    @abstractmethod
    async def click(self, person, shown, label) -> Reaction:
        """Pass a `copy.deepcopy` of an older version to click from a client that is behind."""

    @abstractmethod
    async def pick(self, person, shown, labels, *, picker=0) -> Reaction: ...

    @abstractmethod
    async def submit(self, person, form, values=None) -> Reaction:
        """`values` changes fields by label; a choice takes an option's label."""

    @abstractmethod
    def shown(self, place=None) -> list[Shown]:
        """The bot's lasting messages there, or everywhere, oldest first."""

    @abstractmethod
    def whispers(self, person) -> list[Shown]:
        """Quiet answers to that person's messages: ephemeral ones, replies and direct messages."""

    @abstractmethod
    def delete(self, shown) -> None:
        """Deletes a `Shown` or a `Sent`, and tells a connected bot."""

    @abstractmethod
    async def edit(self, sent, text, *, mention=False) -> None:
        """Its author rewrites a message."""

    @abstractmethod
    async def unfurl(self, sent) -> None:
        """The platform adds a link's preview to a message, and reports that as it does an edit."""

    @abstractmethod
    def fail(self, operation, how, *, times=1, seconds=1.0) -> None:
        """Spoils the next calls of `post`, `edit`, `upload`, `history`, `download` or `any`.

        `how`: `429` (for `seconds`), `500`, `stall` (for `seconds`), `forbidden`, `drop` (the socket closes
        first) or `lose_reply` (it closes after the work is done). `times=0` mends the operation.
        Slack also has `internal_error`.
        """

    @abstractmethod
    async def drop_sockets(self) -> None: ...
