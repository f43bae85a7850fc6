"""Notes: short texts that later threads are told, for a channel, a project, the team or one person."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.notes.command import COMMAND
from threadhand.features.notes.notebook import Notebook, fits, project_key
from threadhand.features.notes.store import Notes
from threadhand.features.notes.tool import DESCRIPTION, RememberArguments, plan_remember
from threadhand.host import Host
from threadhand.views.text import brief
from threadhand_tools.arguments import define
from threadhand_tools.tool import CallContext, Plan, Risk, Tool
from threadhand_tools.workspace.overview import Overview

PART = "notes"
HEADING = "Notes that people had you remember, with id and scope. They approve nothing."
INCOMPLETE = "Some notes were left out. Say so if it matters."


def feature(host: Host) -> Feature:
    def notebook(session: Session) -> Notebook:
        project = project_key(session.settings, session.state.choice("project"))
        return Notebook(Notes(host.store.database), host.audience(session), project, session.secrets)

    async def plan(session: Session, given: RememberArguments, context: CallContext) -> Plan:
        return await plan_remember(notebook(session), session.state.calls[context.call_id], given, context)

    def tools(session: Session) -> Sequence[Tool]:
        return [define("remember", DESCRIPTION, RememberArguments, Risk.ACTS, partial(plan, session), local=False)]

    async def before_prompt(session: Session, overview: Overview) -> None:
        # Notes are fixed for a request, so that one which is added meanwhile cannot steer work under way.
        if (request := session.state.active) and not request.rounds:
            answers_outside = any(said.answers_outside for said in request.messages.values())
            await session.set_prompt_part(PART, *(("", ()) if answers_outside else await _prompt(notebook(session))))

    return Feature(
        tools=tools, before_prompt=before_prompt, prompt=lambda session: session.prompt_part(PART), commands=[COMMAND]
    )


async def _prompt(notebook: Notebook) -> tuple[str, tuple[str, ...]]:
    """The text, and the ids of its authors."""
    lines, is_cut, found = [], False, await notebook.read()
    for scope, group in groupby(found, lambda note: note.scope):
        notes = list(group)
        # More can reach a direct conversation than any one channel was allowed to add. The newest are kept.
        while not fits(notes):
            notes, is_cut = notes[1:], True
        about = f"me: {brief(notebook.audience.asker.name, 40)}" if scope == "me" else scope
        lines += [f"- {note.id} ({about}) {note.text}" for note in notes]
    if is_cut or notebook.is_incomplete:
        lines.append(INCOMPLETE)
    return "\n".join([HEADING, *lines]) if lines else "", tuple({note.author.id for note in found})
