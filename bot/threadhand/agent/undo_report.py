"""What people and the model are told of an undo or a redo. Whatever was not restored is named."""

import re
from collections.abc import Sequence

from threadhand.session.events import Event, ModelNote, Person, ThreadNotice
from threadhand_tools.text.secrets import mask
from threadhand_tools.workspace.undo.take_back import Undone

MAX_LISTED = 20
LEFT = "Left as they are, because somebody or something else has changed them too:"
UNSAVED = "Not restored, because no snapshot holds ignored files, files over 50 MB or those of a submodule:"
LOST = "Not restored, because no snapshot holds their git history:"
REFS_LEFT = "Left as they are in git, because they have changed since, are in use, or may hold other work:"
BY_OTHERS = "Left as they are, because they changed between the request's calls, by hand or by a background process:"


def report_undo(undone: Undone, by: Person, secrets: Sequence[str], *, is_redo: bool) -> list[Event]:
    verb, done = ("redo", "Redone") if is_redo else ("undo", "Undone")
    name = name_in_markdown(by)
    if undone.files or undone.refs:
        extent = done if undone.is_whole else f"Only partly {done.lower()}"
        when = "the undo" if is_redo else "that request, and `redo` reverses this"
        text = f"{extent} by {name}. {'These' if undone.refs else 'These files'} are as they were before {when}:"
    elif undone.is_whole:
        text = f"{name} asked to {verb}, and the files were like that already."
    else:
        text = f"{name} asked to {verb}, but no file could be restored."
    return [*_told(text, [*undone.refs, *undone.files], secrets), *report_exceptions(undone, secrets)]


def report_exceptions(undone: Undone, secrets: Sequence[str]) -> list[Event]:
    parts = [
        (LEFT, undone.left),
        (REFS_LEFT, undone.refs_left),
        (UNSAVED, undone.unsaved),
        (LOST, undone.lost),
        (BY_OTHERS, undone.by_others),
    ]
    events = [event for text, paths in parts if paths for event in _told(text, paths, secrets)]
    return [*events, *_told(" ".join(undone.notes), [], secrets)] if undone.notes else events


def name_in_markdown(person: Person) -> str:
    """A display name, without the characters that could format the bot's line."""
    return " ".join(re.sub(r"[^\w.'-]|_", " ", person.name[:40]).split()) or "somebody"


def _told(text: str, paths: Sequence[str], secrets: Sequence[str]) -> list[Event]:
    rest = [f"and {len(paths) - MAX_LISTED:,} more"] if len(paths) > MAX_LISTED else []
    listing = mask("\n".join([*paths[:MAX_LISTED], *rest]), secrets)
    return [ModelNote(f"{text}\n{listing}".strip()), ThreadNotice(text, verbatim=listing)]
