"""SKILL.md files as people and installers leave them, on disk and in a commit."""

import os
import subprocess
from dataclasses import replace

import pytest

from threadhand.features.skills.catalog import MAX_SKILLS, catalog_of
from threadhand_tools.files.skill_files import SkillFile, header_of, operator_skill_files, project_skill_files, readable
from threadhand_tools.folders import Folders
from threadhand_tools.trees import FolderTree
from threadhand_tools.workspace.git.commit_tree import CommitTree
from threadhand_tools.workspace.git.repository import Repository

PLAIN = "---\nname: tides\ndescription: Café tides: use it at sea.\n---\nThe body.\n---\nMore.\n"
QUOTED = PLAIN.replace("Café tides: use it at sea.", '"Café tides: use it at sea."')


def read(data):
    return catalog_of([SkillFile(".agents/skills/tides/SKILL.md", header_of(data))])


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        QUOTED.replace("\n", "\r\n").encode("utf-8-sig"),
        QUOTED.replace("\n", "\r").encode(),
        QUOTED.replace(" ", "\xa0").encode(),
        QUOTED.encode("utf-16"),
        QUOTED.encode("cp1252"),
        b"\n" + PLAIN.replace("---\n", "--- \n").replace("name", "Name").encode(),
        "---\ndescription: >\n  Café tides:\n  use it at sea.\nallowed-tools: [Bash]\nmetadata:\n  a: 1\n---".encode(),
        "---\nname: tides\ndescription: Café tides: use it\n  at sea.\nargument-hint: [a] [b]\n---\n".encode(),
    ],
)
def test_a_header_is_read_however_it_was_saved(data):
    (skill,) = read(data).skills.values()
    assert (skill.name, skill.description) == ("tides", "Café tides: use it at sea.")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must begin with"),
        ("---\nname: tides\ndescription: never closed\n", "must begin with"),
        ("---\nname: tides\n---\n", "no description"),
        ("---\nname: tides\ndescription: 'open\n---\n", "not valid YAML at line 3"),
        ('---\ndescription: "\\U00110000"\n---\n', "not valid YAML"),
        ('---\ndescription: "\\UFFFFFFFF"\n---\n', "not valid YAML"),
        ("---\n- a list\n---\n", "must have lines such as"),
        ("---\nname: ../up\ndescription: x\n---\n", "Give it a name"),
        ("---\nname: a\ndescription:\n  " + "[" * 2_000 + "\n---\n", "not valid YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_header_is_explained(text, cause):
    catalog = read(text.encode())
    assert not catalog.skills
    assert cause in str(catalog.problems)


def test_descriptions_and_the_number_of_skills_are_bounded():
    files = [SkillFile(f"s/n{n}/SKILL.md", f"---\ndescription: {'long ' * 300}\n---") for n in range(MAX_SKILLS + 1)]
    catalog = catalog_of(files)
    assert [len(skill.description) for skill in catalog.skills.values()] == [1_024] * MAX_SKILLS
    assert "at most" in catalog.problems[files[-1].path]


def put(folder, name="SKILL.md"):
    folder.mkdir(parents=True)
    (folder / name).write_text(PLAIN.replace("tides", folder.name))


@pytest.mark.needs("git")
def test_a_commit_lists_the_same_skills_as_its_checkout(tmp_path):
    root = tmp_path / "work"
    for folder in (root / ".agents/skills/a", root / "shared/b", root / "lib/c", tmp_path / "outside"):
        put(folder)
    put(root / ".agents/skills/with space", "skill.md")
    (root / ".agents/skills/README.md").write_text("Not a skill.")
    (root / ".agents/skills/c").symlink_to("../../lib/c")
    (root / ".agents/skills/out").symlink_to("../../../outside")
    (root / ".claude").mkdir()
    (root / ".claude/skills").symlink_to("../shared")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm skills"
    subprocess.run(commit, shell=True, cwd=root, check=True)

    on_disk = project_skill_files(FolderTree(Folders.under(tmp_path)))
    in_commit = project_skill_files(CommitTree(Repository(root / ".git"), "HEAD"))
    assert [replace(file, via=()) for file in in_commit] == [replace(file, via=()) for file in on_disk]
    assert list(catalog_of(on_disk).skills) == ["a", "c", "with space", "b"]
    assert "link" in catalog_of(on_disk).problems[".agents/skills/out/SKILL.md"]
    for files in (on_disk, in_commit):
        assert "c" not in catalog_of(readable(files, lambda path: "lib/" not in path)).skills


def test_the_operator_may_put_a_whole_collection_in_the_folder(tmp_path):
    skills = tmp_path / "skills"
    for folder in ("own", "collection/skills/pdf", "collection/skills/pdf/examples/inner", "collection/.git/x"):
        put(skills / folder)
    (skills / "loop").symlink_to(".")
    (skills / "pipe").mkdir()
    os.mkfifo(skills / "pipe/SKILL.md")
    catalog = catalog_of(operator_skill_files(replace(Folders.under(tmp_path), skills=skills), lambda path: True))
    assert (list(catalog.skills), list(catalog.problems.values())) == (["own", "pdf"], ["It is not a regular file."])
