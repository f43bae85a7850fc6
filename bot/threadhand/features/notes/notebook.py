"""The notes that reach one conversation, and the checks that a new one must pass."""

import asyncio
import logging
import time
from dataclasses import dataclass

from threadhand.agent.environment.environment import project_of
from threadhand.chat.audience import Audience
from threadhand.errors import Problem, Refusal
from threadhand.features.notes.store import Note, Notes, Scope
from threadhand.session.events import Person
from threadhand.settings.schema import Settings
from threadhand_tools.text.secrets import mask
from threadhand_tools.workspace.project import without_credentials

log = logging.getLogger(__name__)

MAX_NOTE = 500
SCOPE_CHARACTERS = 3_000
MAX_IN_A_SCOPE = 30
CHECK_SECONDS = 10
TITLES: dict[Scope, str] = {"team": "The team", "project": "This project", "channel": "This channel", "me": "Yours"}


def project_key(settings: Settings, choice: str) -> str:
    """The source and not the name, because `default` is another project in each channel that sets its own."""
    project = project_of(settings, choice)
    return without_credentials(project.source.strip()).rstrip("/").removesuffix(".git") if project else ""


def fits(notes: list[Note]) -> bool:
    return len(notes) <= MAX_IN_A_SCOPE and sum(len(note.text) for note in notes) <= SCOPE_CHARACTERS


@dataclass
class Notebook:
    store: Notes
    audience: Audience
    project: str
    secrets: tuple[str, ...]
    is_incomplete: bool = False
    """The platform did not say who can see some notes' sources, so `read` left those notes out."""

    @property
    def subjects(self) -> dict[Scope, str]:
        """The scopes that exist here."""
        here = self.audience.here
        if not self.audience.platform:
            return {"channel": here.channel}
        project: dict[Scope, str] = {"project": self.project} if self.project else {}
        return {"team": "", **project, "channel": here.channel, "me": self.audience.asker.id}

    async def read(self) -> list[Note]:
        """By scope, then oldest first. The platform is asked now, since a channel may have become private."""
        notes = await self.store.about(self.audience.here.platform, self.subjects)
        # One note of each source and scope stands for them all.
        samples = {(note.source, note.scope == "me"): note for note in notes}
        reaches = dict(zip(samples, await asyncio.gather(*map(self._reaches, samples.values())), strict=True))
        kept = [note for note in notes if reaches[note.source, note.scope == "me"]]
        return sorted(kept, key=lambda note: list(TITLES).index(note.scope))

    async def _reaches(self, note: Note) -> bool:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                # People keep their own notes, even those from a channel that they have left.
                if note.scope == "me" and await self.audience.is_direct():
                    return True
                return not await self.audience.refusal(note.source)
        except (Problem, TimeoutError) as problem:
            log.warning("A note is left out, as its readers could not be checked: %s", problem)
            self.is_incomplete = True
            return False

    async def find(self, number: int) -> Note:
        if note := next((note for note in await self.read() if note.id == number), None):
            return note
        raise Refusal(f"There is no note {number} here.")

    async def draft(self, scope: Scope, text: str, author: Person, *, replacing: Note | None = None) -> Note:
        """A note that is ready to store. Raises `Refusal` if it may not be."""
        here = self.audience.here
        text = " ".join(mask(text, self.secrets).split())
        if not 0 < len(text) <= MAX_NOTE:
            raise Refusal(f"A note has from 1 to {MAX_NOTE} characters.")
        if scope not in self.subjects:
            raise Refusal(f"A note here can be for: {', '.join(self.subjects)}.")
        if scope in ("team", "project") and not await self.audience.is_public():
            raise Refusal(
                f"A note for the {scope} must come from a public channel, because this conversation is private. "
                "Say it there, or keep it for this conversation."
            )
        info = await self.audience.info(here)
        is_private_thread = bool(info.private_thread if info else self.audience.platform and here.id)
        note = Note(0, scope, self.subjects[scope], text, author, here, is_private_thread, time.time())
        if replacing and replacing.source != note.source and scope == "channel":
            raise Refusal("That note is the whole channel's, and this thread is private. Change it in the channel.")

        others = [each for each in await self.read() if each.scope == scope and each != replacing]
        if same := next((each for each in others if each.text.casefold() == text.casefold()), None):
            raise Refusal(f"Note {same.id} already says that.")
        if not fits([*others, note]):
            raise Refusal(
                f"These notes are full, at {MAX_IN_A_SCOPE} notes or {SCOPE_CHARACTERS:,} characters. "
                "Shorten or delete one first."
            )
        return note

    async def change(self, old: Note, new: Note | None) -> None:
        if not await self.store.change(old, new):
            raise Refusal(f"Somebody has just changed note {old.id}, so nothing was done. Look at it again.")
