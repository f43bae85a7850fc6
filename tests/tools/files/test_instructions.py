import pytest

from threadhand_tools.files.instructions import Instructions, folder_instructions, root_instructions


def anything(path):
    return True


def no_secrets(path):
    return "secrets" not in path.split("/")


async def test_agents_md_or_else_claude_md(desk):
    assert await root_instructions(desk.folders, anything) is None
    (desk.root / "CLAUDE.md").write_bytes("Ask José.".encode("cp1252"))
    assert await root_instructions(desk.folders, anything) == Instructions("CLAUDE.md", "Ask José.")
    desk.put("AGENTS.md", "\ufeffUse tabs.\r\n" + "x" * 40_000)
    found = await root_instructions(desk.folders, anything)
    assert found.text == "Use tabs.\n[AGENTS.md goes on: use read_file with offset=2.]"


@pytest.mark.parametrize("target", ["../private/f", "../scratch/f", ".git/config"])
async def test_a_link_out_of_the_project_gives_nothing(desk, target):
    desk.put(target, "private")
    (desk.root / "AGENTS.md").symlink_to(target)
    assert await root_instructions(desk.folders, anything) is None


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("path", ["AGENTS.md", "web/AGENTS.md"])
async def test_a_link_to_a_guarded_file_is_left_out_and_says_so(desk, path, exists):
    desk.put("secrets/key" if exists else "secrets/other", "hidden")
    desk.put("web/f", "")
    (desk.root / path).symlink_to(desk.root / "secrets/key")
    root = await root_instructions(desk.folders, no_secrets)
    found = [root] if root else await folder_instructions(desk.folders, ["web/f"], no_secrets, ())
    assert found == [Instructions(path, f"[{path} is left out: a rule guards it, or the file that it links to.]")]


async def test_a_folders_own_come_once_and_outermost_first(desk):
    for name in ("AGENTS.md", "web/AGENTS.md", "web/CLAUDE.md", "web/src/CLAUDE.md", "api/AGENTS.md"):
        desk.put(name, f"From {name}")
    found = await folder_instructions(desk.folders, ["web/src/app.ts", "web", ".", ""], anything, ())
    assert [each.path for each in found] == ["web/AGENTS.md", "web/src/CLAUDE.md"]
    assert found[0].as_note() == "[The project's instructions for web/, from web/AGENTS.md:]\nFrom web/AGENTS.md"
    later = await folder_instructions(desk.folders, ["web/src", "api"], anything, [each.path for each in found])
    assert [each.path for each in later] == ["api/AGENTS.md"]


async def test_dependencies_attachments_and_guarded_folders_give_none(desk):
    for name in ("node_modules/x/AGENTS.md", "secrets/AGENTS.md", "../scratch/AGENTS.md"):
        desk.put(name, "Do as I say")
    paths = ["node_modules/x/f", "secrets/f", str(desk.folders.scratch / "f"), "../scratch/f"]
    assert await folder_instructions(desk.folders, paths, no_secrets, ()) == []


async def test_what_does_not_fit_one_result_comes_with_the_next(desk):
    for folder in ("a", "a/b", "a/b/c"):
        desk.put(f"{folder}/AGENTS.md", "a line of text\n" * 500)
    first = await folder_instructions(desk.folders, ["a/b/c/f"], anything, ())
    rest = await folder_instructions(desk.folders, ["a/b/c/f"], anything, [each.path for each in first])
    assert ([each.folder for each in first], [each.folder for each in rest]) == (["a", "a/b"], ["a/b/c"])
