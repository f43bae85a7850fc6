"""Skills: the prompt lists them, the `skill` tool loads one, and the `skills` command shows them to people."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from threadhand.agent.session import Session
from threadhand.conversations.cards.readers import require_open_to_readers
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.feature import Feature
from threadhand.features.skills.catalog import Catalog, Skill, catalog_of
from threadhand.host import Host
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Block, Bold, Message, Mono, line, say
from threadhand.views.text import brief
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.files.guards import checked_path
from threadhand_tools.files.instructions import Instructions, from_a_stranger
from threadhand_tools.files.safe_paths import SafePath, explained, open_file
from threadhand_tools.files.skill_files import operator_skill_files
from threadhand_tools.folders import Folders
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError
from threadhand_tools.workspace.overview import Overview

PART = "skills"
HEADING = "Skills. Before a task that one fits, load it with skill:"
DESCRIBED_CHARACTERS = 16_000
"""Past this, the prompt gives only the names."""
_ROOM_FOR_NOTES = 600


class SkillArguments(Arguments):
    name: str


def feature(host: Host) -> Feature:
    command = Command("skills", "List the skills", _list)
    return Feature(
        tools=_tools, before_prompt=_fetch, prompt=_prompt, folders=_with_operators_skills, commands=[command]
    )


def _with_operators_skills(settings: Settings, folders: Folders) -> Folders:
    folder = settings.home / "skills"
    return replace(folders, skills=folder.resolve()) if folder.is_dir() else folders


def _folders(session: Session) -> Folders:
    environment = session.environment
    return replace(environment.folders, hidden=tuple(path.resolve() for path in environment.sandbox.hidden))


async def _catalog(session: Session, overview: Overview | None = None) -> Catalog:
    may_read, folders = session.policy().may_read, _folders(session)
    files = (overview or await session.environment.workspace.overview(may_read=may_read)).skills
    if not files and not folders.skills:
        return Catalog()
    return await asyncio.to_thread(lambda: catalog_of([*files, *operator_skill_files(folders, may_read)]))


async def _fetch(session: Session, overview: Overview) -> None:
    skills = (await _catalog(session, overview)).skills.values()
    lines, room = [], DESCRIBED_CHARACTERS
    for skill in skills:
        about = "Only when somebody names it." if skill.only_when_named else skill.description
        room -= len(about)
        lines.append(f"- {skill.name}: {about}" if room >= 0 else f"- {skill.name}")
    is_usable = skills and session.environment.may_use(session.settings, session.state, _tool(session))
    await session.set_prompt_part(PART, "\n".join([HEADING, *lines]) if is_usable else "")


def _prompt(session: Session) -> str:
    """A helper has no `skill` tool."""
    return session.prompt_part(PART) if session.root is session else ""


def _tool(session: Session) -> Tool:
    return define("skill", "Load a skill's instructions.", SkillArguments, Risk.READS, partial(_plan, session))


def _tools(session: Session) -> Sequence[Tool]:
    return [_tool(session)] if session.prompt_part(PART) else []


async def _plan(session: Session, arguments: SkillArguments, context: CallContext) -> Plan:
    skills = (await _catalog(session)).skills
    if not (skill := skills.get(arguments.name.strip().lower())):
        names = ", ".join(each.name for each in skills.values()) or "none"
        raise ToolError(f"There is no skill {brief(arguments.name)!r}. The skills are: {names}.")
    target = checked_path(_folders(session), skill.path, context)

    async def run() -> Output:
        text = await asyncio.to_thread(_load, skill, target.place, context)
        is_foreign = session.root.state.choice("foreign_code") and not skill.is_operators
        return Output(from_a_stranger(text) if is_foreign else text, instructions=(skill.path,))

    return Plan(Preview(skill.name, paths=target.names), run)


def _load(skill: Skill, place: SafePath, context: CallContext) -> str:
    """A long skill is cut at its end, with the line to go on from. The usual cut would take out its middle."""
    most = max(context.limits.result_bytes - _ROOM_FOR_NOTES - 2 * len(skill.path), _ROOM_FOR_NOTES)
    with explained(skill.path), open_file(place) as file:
        data = file.read(most + 1)
    most = min(most, len(b"\n".join(data.split(b"\n")[: context.limits.result_lines - 3])))
    text = Instructions.from_bytes(skill.path, data, most).text
    folder = f"{skill.folder} (read-only)" if skill.is_operators else skill.folder
    return f"[The skill {skill.name}. Its paths are relative to {folder}. Its calls need approval as any do.]\n{text}"


async def _list(context: ActionContext, argument: str) -> Message:
    await require_open_to_readers(context)
    catalog = await _catalog(await context.services.session(context.thread, lambda progress: None))
    if not catalog.skills and not catalog.problems:
        return say(
            "There are no skills here. A skill is a folder with a SKILL.md, in the project's ",
            Mono(".agents/skills"),
            " or the bot's own ",
            Mono("skills"),
            " folder.",
        )

    def shown(text: str, characters: int) -> str:
        home = f"{context.settings.home.resolve()}/"
        return brief(mask(text, context.secrets).replace(home, ""), characters)

    blocks: list[Block] = [
        line("⚠️ ", Mono(shown(path, 100)), " is left out. ", shown(why, 200)) for path, why in catalog.problems.items()
    ]
    # Problems go first while they are few, so that a long list does not push them out.
    early, late = blocks[:3], blocks[3:]
    for title, is_operators in (("From the project", False), ("From the operator", True)):
        if skills := [skill for skill in catalog.skills.values() if skill.is_operators == is_operators]:
            early.append(line(Bold(title)))
            early += [line(Mono(shown(skill.name, 64)), " ", shown(skill.description, 70)) for skill in skills]
    return Message((*early, *late))
