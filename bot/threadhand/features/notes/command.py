"""The `notes` command: lists, edits, deletes and exports the notes that reach a conversation."""

import time
from itertools import groupby

from threadhand.chat.audience import Audience
from threadhand.chat.platform import platform_of
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.features.notes.notebook import TITLES, Notebook, project_key
from threadhand.features.notes.store import Note, Notes
from threadhand.policy.permissions import thread_settings
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import TEAM
from threadhand.session.ledger import administration_line
from threadhand.views.blocks import Block, Bold, Link, Message, Mono, line, say
from threadhand.views.text import brief, escaped, visible
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import File

UNCHECKED = "Some notes are left out, because the platform did not say who may read them. Try again in a moment."


async def _notes(context: ActionContext, argument: str) -> Message | None:
    notebook = await _notebook(context)
    verb, number, text = [*argument.split(" ", 2), "", ""][:3]
    verb, number = verb.lower().rstrip("."), number.strip("#.")
    if verb in ("edit", "delete"):
        return await _change(context, notebook, await notebook.find(int(number)), text)
    notes = [note for note in await notebook.read() if verb not in TITLES or note.scope == verb]
    if notebook.is_incomplete and (verb == "export" or not notes):
        raise Refusal(UNCHECKED)
    if not notes:
        return say("There are no such notes here. Ask me to remember something.")
    if verb == "export":
        return await _export(context, notebook, notes)
    blocks: list[Block] = [line(UNCHECKED)] if notebook.is_incomplete else []
    blocks.append(
        line(
            "To change or export these notes: ",
            Mono("notes edit N TEXT"),
            ", ",
            Mono("notes delete N"),
            ", ",
            Mono("notes export"),
        )
    )
    for scope, group in groupby(notes, lambda note: note.scope):
        blocks.append(line(Bold(TITLES[scope])))
        for note in group:
            link, credit = context.actor.front_end.address(note.thread), _credit(note)
            blocks.append(
                line(Mono(str(note.id)), f" {_text(context, note)} · ", Link(link, credit) if link else credit)
            )
    return Message(tuple(blocks))


async def _notebook(context: ActionContext) -> Notebook:
    thread = context.thread
    state = (await context.services.journals.open(thread.session)).state
    project = project_key(thread_settings(context.services.settings, thread, state), state.choice("project"))
    audience = Audience(platform_of(context.actor.front_end), thread, [context.person])
    store = Notes(context.store.database)
    return Notebook(store, audience, project, context.secrets)


async def _change(context: ActionContext, notebook: Notebook, note: Note, text: str) -> Message:
    """With no text, deletes the note."""
    is_own = note.scope == "me" or (note.scope == "channel" and await notebook.audience.is_direct())
    roles = context.roles
    if not text:
        if not (is_own or note.author.id == context.person.id or roles.approver or roles.admin):
            raise Refusal("Only its author, an approver or an admin may delete a shared note.")
        await notebook.change(note, None)
        await _audit(context, f"deleted {note.id} ({note.scope})")
        return say(f"Note {note.id} is deleted. It said: {_text(context, note)}")
    if not is_own:
        raise Refusal("A shared note changes only through a card. Ask me to change it.")
    await notebook.change(note, await notebook.draft(note.scope, text, context.person, replacing=note))
    await _audit(context, f"edited {note.id} ({note.scope})")
    return say(f"Note {note.id} is changed. It said: {_text(context, note)}")


async def _audit(context: ActionContext, detail: str) -> None:
    await context.store.ledger.add(TEAM, administration_line("note", context.person, detail, time.time()))


async def _export(context: ActionContext, notebook: Notebook, notes: list[Note]) -> Message | None:
    if not context.thread.id and not await notebook.audience.is_direct():
        return say("A file needs a thread. Mention me with ", Mono("!notes export"), ".")
    lines = ["# Notes"]
    for scope, group in groupby(notes, lambda note: note.scope):
        lines += ["", f"## {escaped(brief(context.person.name)) if scope == 'me' else TITLES[scope]}", ""]
        for note in group:
            link, credit = context.actor.front_end.address(note.thread), escaped(_credit(note))
            lines.append(
                f"- **{note.id}** {escaped(_text(context, note))} ({f'[{credit}]({link})' if link else credit})"
            )
    await context.enter()
    file = File("notes.md", "text/markdown", "\n".join([*lines, ""]).encode())
    blob = await context.blobs.put(context.thread.session, file)
    await context.record(lambda: [ThreadNotice(files=(blob,))])
    return None


def _text(context: ActionContext, note: Note) -> str:
    return visible(mask(note.text, context.secrets))


def _credit(note: Note) -> str:
    return f"{brief(note.author.name, 40)}, {time.strftime('%Y-%m-%d', time.gmtime(note.at))}"


COMMAND = Command(
    "notes",
    "List, edit, delete or export the notes",
    _notes,
    "[SCOPE|edit N TEXT|delete N|export]",
    rf"(({'|'.join(TITLES)}|export|delete #?[0-9]{{1,15}})\.?|edit #?[0-9]{{1,15}} \S.*)?",
    lambda context: [*TITLES, "export"],
    more_roles="an approver, to delete another's shared note",
    in_thread=False,
    slow=True,
)
