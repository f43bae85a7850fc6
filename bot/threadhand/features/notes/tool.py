"""The `remember` tool. A change to a shared note is a card with the exact text, in every mode."""

from dataclasses import replace
from typing import Literal

from threadhand.errors import Problem
from threadhand.features.notes.notebook import Notebook
from threadhand.features.notes.store import Note, Scope
from threadhand.session.events import Person
from threadhand.session.request import Call, Request
from threadhand.views.text import brief, escaped
from threadhand_tools.arguments import Arguments
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError

DESCRIPTION = "Keep a short note for later threads, when asked to. Scope: by default where it is said."


class RememberArguments(Arguments):
    action: Literal["add", "replace", "forget"] = "add"
    text: str = ""
    scope: Scope | None = None
    id: int | None = None


async def plan_remember(notebook: Notebook, call: Call, given: RememberArguments, context: CallContext) -> Plan:
    request = call.request
    try:
        old, new = await _change(notebook, call.editors[-1] if call.editors else request.asker, given)
        is_direct, is_public = await notebook.audience.is_direct(), await notebook.audience.is_public()
    except Problem as problem:
        raise ToolError(str(problem)) from None
    note = new or old
    assert note
    whose = _whose(note, request, is_direct)
    if new and new.scope == "me" and not is_public:
        whose += ", in direct messages" if is_direct else ", here and in direct messages"
    if old and new:
        preview = Preview(f"change note {old.id}, for {whose}", f"-{old.text}\n+{new.text}", "diff")
    else:
        preview = Preview(f"forget note {old.id}, for {whose}" if old else f"a note for {whose}", note.text)

    async def run() -> Output:
        try:
            if old:
                await notebook.change(old, new)
            number = old.id if old else await notebook.store.add(note)
        except Problem as problem:
            raise ToolError(str(problem)) from None
        done = f"Note {number} is {'forgotten' if not new else 'changed' if old else 'kept'}, for {whose}."
        # Where no card showed the text, the thread does.
        return Output(done, announcement="" if context.approved_by else escaped(f"📝 {done} {note.text}"))

    # A run that nobody watches could be talked into a note that steers all its owner's later requests.
    is_own = (note.scope == "me" or (is_direct and note.scope == "channel")) and not request.via
    is_own &= not request.has_outside_text
    preview = replace(preview, fingerprint=f"{note.scope} {note.subject}")
    return Plan(preview, run, always_asks=not is_own, personal=is_own)


async def _change(notebook: Notebook, author: Person, given: RememberArguments) -> tuple[Note | None, Note | None]:
    """The note as it is, and as it will be."""
    old = None
    if given.action != "add":
        if given.id is None:
            raise ToolError(f"To {given.action} a note, give its id.")
        old = await notebook.find(given.id)
        if given.action == "replace" and given.scope not in (None, old.scope):
            raise ToolError(f"Note {old.id} has the scope {old.scope}. To move it, add a new note and forget this one.")
    scope = old.scope if old else given.scope or ("me" if await notebook.audience.is_direct() else "channel")
    if scope == "me" and not notebook.audience.has_one_asker:
        raise ToolError("Several people have spoken in this request, so `me` is unclear. They can each ask afresh.")
    if given.action == "forget":
        return old, None
    return old, await notebook.draft(scope, given.text, author, replacing=old)


def _whose(note: Note, request: Request, is_direct: bool) -> str:
    match note.scope:
        case "team":
            return "the whole team"
        case "project":
            return "everybody on this project"
        case "me":
            return brief(request.asker.name, 40)
        case "channel" if note.thread.folder:
            return "this folder"
        case "channel":
            return "this thread" if note.in_private_thread else "this conversation" if is_direct else "this channel"
