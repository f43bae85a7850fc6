"""Turns SKILL.md headers into the list of a thread's skills. A broken one becomes a problem, and costs only itself."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import yaml

from threadhand.views.text import brief
from threadhand_tools.files.skill_files import HEADER_BYTES, MAX_FOLDERS, SkillFile

MAX_NAME = 64
MAX_DESCRIPTION = 1_024
MAX_SKILLS = 100
_NAME = re.compile(rf"\w[\w .:-]{{0,{MAX_NAME - 1}}}")
_PLAIN_VALUE = re.compile(r"""^([\w-]+):[ \t]+(?=[^\s"'|>])""", re.MULTILINE)


class BrokenSkill(Exception):
    """The text says why, and how to mend it."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    """Of its SKILL.md."""
    only_when_named: bool = False

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_operators(self) -> bool:
        return posixpath.isabs(self.path)


@dataclass
class Catalog:
    skills: dict[str, Skill] = field(default_factory=dict)
    """By name in lower case."""
    problems: dict[str, str] = field(default_factory=dict)
    """By path."""


def catalog_of(files: Iterable[SkillFile]) -> Catalog:
    """Of two skills with one name, the first is kept."""
    catalog = Catalog()
    for file in files:
        if isinstance(skill := _skill_or_problem(file), str):
            catalog.problems[file.path] = skill
        elif first := catalog.skills.get(skill.name.lower()):
            # Installers link one skill into both of a project's folders, which is no problem.
            if first.description != skill.description or skill.is_operators:
                catalog.problems[file.path] = f"The skill in {first.folder} has the same name, and is used."
        elif len(catalog.skills) == MAX_SKILLS:
            catalog.problems[file.path] = f"A thread has at most {MAX_SKILLS} skills."
        else:
            catalog.skills[skill.name.lower()] = skill
    return catalog


@lru_cache(maxsize=3 * MAX_FOLDERS)
def _skill_or_problem(file: SkillFile) -> Skill | str:
    """Problems are remembered too, because a broken header can be slow to parse."""
    try:
        return _skill_of(file)
    except BrokenSkill as broken:
        return str(broken)


def _skill_of(file: SkillFile) -> Skill:
    if file.problem:
        raise BrokenSkill(file.problem)
    if not file.path.isprintable():
        raise BrokenSkill("Its folder's name has a character that cannot be printed. Rename it.")
    fields = _fields_of(file.header)
    name = fields.get("name") or posixpath.basename(posixpath.dirname(file.path))
    if not _NAME.fullmatch(name):
        raise BrokenSkill(f"Give it a name of up to {MAX_NAME} letters, digits and hyphens.")
    if not (description := fields.get("description")):
        raise BrokenSkill("Its header has no description. Add one that says when to use the skill.")
    only_when_named = fields.get("disable-model-invocation", "").lower() == "true"
    return Skill(name, brief(description, MAX_DESCRIPTION), file.path, only_when_named)


def _fields_of(header: str) -> dict[str, str]:
    # Text that was copied from a web page has no-break spaces, which YAML does not take for spaces.
    first, *lines = header.replace("\xa0", " ").split("\n")
    if first.rstrip() != "---" or not lines:
        raise BrokenSkill(
            f"It must begin with a name and a description between two lines of ---, within {HEADER_BYTES:,} bytes."
        )
    text = "\n".join(lines[:-1])
    try:
        fields = _parse(text)
    except BrokenSkill as broken:
        # Many published headers have a colon in an unquoted value. As a folded block, such a value is valid.
        try:
            fields = _parse(_PLAIN_VALUE.sub(r"\1: >\n ", text))
        except BrokenSkill:
            raise broken from None
    return {key.lower(): " ".join(value.split()) for key, value in fields.items() if isinstance(value, str)}


def _parse(text: str) -> dict[str, object]:
    try:
        # The base loader makes only strings, lists and mappings, so a name such as `404` stays text.
        fields = yaml.load(text, yaml.BaseLoader)
    # PyYAML lets Python's own errors through for deep nesting, and for an escape that is no character.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BrokenSkill(f"Its header is not valid YAML{f' at line {mark.line + 2}' if mark else ''}.") from None
    if not isinstance(fields, dict):
        raise BrokenSkill("Its header must have lines such as `name: release` and `description: …`.")
    return fields
