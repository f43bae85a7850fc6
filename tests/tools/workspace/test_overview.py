import os
from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import git, guard, write
from threadhand_tools.workspace.cleanup import pack_idle
from threadhand_tools.workspace.overview import Overview
from threadhand_tools.workspace.project import Project
from threadhand_tools.workspace.working_copy import no_report

pytestmark = pytest.mark.needs("bwrap")

TREE = """\
The top of the file tree, each folder followed by its entries:
docs/ guide.md
./ .gitignore AGENTS.md app.py"""


def link(upstream, name, target):
    (upstream.clone / name).unlink(missing_ok=True)
    (upstream.clone / name).symlink_to(target)


@pytest.fixture
def by_url(upstream):
    upstream.commit({"AGENTS.md": b"\xef\xbb\xbfUse tabs.\r\n"})
    return Project(f"file://{upstream.bare}")


async def test_a_warm_mirror_gives_the_overview_with_no_program_run_and_no_folder_made(thread, by_url, monkeypatch):
    first, second = thread(by_url), thread(by_url, "b")
    assert await first.overview() == Overview()
    await first.workspace.wait_for_files(no_report)

    monkeypatch.setattr("asyncio.create_subprocess_exec", None)
    overview = await second.overview()

    assert overview.text == f"Branch: trunk\n{TREE}"
    assert (overview.instructions.path, overview.instructions.text) == ("AGENTS.md", "Use tabs.")
    assert await second.diff() == b""
    assert not second.root.parent.exists()


async def test_the_overview_stays_the_same_while_the_copy_is_made_edited_and_packed(thread, upstream, by_url, home):
    a = thread(upstream.project)
    cold = await a.overview()
    assert cold.text == f"Branch: trunk\n{TREE}"
    await a.prepare()
    write(a.root, {"new.py": ""})
    assert await a.overview() == cold
    await pack_idle(home / "workspaces", 0)
    assert await a.overview() == cold
    assert not a.root.exists()

    await a.prepare()
    write(a.root, {"AGENTS.md": "Use spaces."})
    assert (await a.overview()).instructions.text == "Use spaces."


async def test_the_overview_follows_each_fetch_and_the_configured_branch(thread, upstream, by_url):
    a = thread(by_url)
    await a.prepare()
    upstream.commit({"AGENTS.md": "Newer."})
    upstream.commit({"AGENTS.md": "Next."}, "next")
    assert (await thread(by_url, "b").overview()).instructions.text == "Use tabs."
    await a.call("sync")
    assert (await thread(by_url, "b").overview()).instructions.text == "Newer."
    on_next = await thread(replace(by_url, ref="next"), "c").overview()
    assert (on_next.text.splitlines()[0], on_next.instructions.text) == ("Branch: next", "Next.")


async def test_guarded_paths_and_links_to_them_stay_out_of_the_overview(thread, upstream):
    link(upstream, "AGENTS.md", "shortcut/keys")
    link(upstream, "shortcut", "secrets")
    upstream.commit({"secrets/keys": "the combination"})
    a = thread(upstream.project)
    before = await a.overview(may_read=guard("secrets"))
    assert (await a.overview()).instructions.text == "the combination"
    await a.prepare()
    for overview in (
        before,
        await thread(upstream.project, "b").overview(may_read=guard("secrets")),
        await a.overview(may_read=guard("secrets")),
    ):
        assert not any(word in repr(overview) for word in ("secrets", "keys", "combination"))
        assert "a rule guards" in overview.text
        assert "a rule guards" in overview.instructions.text


@pytest.mark.parametrize("target", ["../outside", "/etc/passwd", "AGENTS.md", "docs", ".git/config"])
async def test_claude_md_serves_when_agents_md_leads_to_no_file_of_the_project(thread, upstream, tmp_path, target):
    write(tmp_path, {"outside": "Not the project's."})
    link(upstream, "AGENTS.md", target)
    upstream.commit({"CLAUDE.md": "Be brief."})
    assert (await thread(upstream.project).overview()).instructions.text == "Be brief."


async def test_a_plain_folder_has_the_same_overview_before_and_after_its_first_copy(thread, tmp_path):
    folder = tmp_path / "notes"
    write(folder, {"CLAUDE.md": "Be brief.", "my plans/a\nb": "", "node_modules/x/y": "", "bot/config.toml": "key"})
    a = thread(Project(str(folder)), bot=folder / "bot")
    cold = await a.overview()
    assert cold.text.splitlines()[2:] == ["'my plans/' 'a\\nb'", "./ CLAUDE.md"]
    await a.prepare()
    assert await thread(Project(str(folder)), "b", bot=folder / "bot").overview() == cold


async def test_the_terminal_describes_its_own_folder(thread, upstream, by_url):
    git(upstream.clone, "checkout", "-b", "mine")
    a = thread(in_place=upstream.clone, bot=upstream.clone / "bot")
    write(upstream.clone, {"bot/config.toml": "key"})
    overview = await a.overview()
    assert (overview.text, overview.instructions.text) == (f"Branch: mine\n{TREE}", "Use tabs.")


async def test_a_wide_tree_is_cut_and_says_by_how_much(thread, upstream):
    upstream.commit({f"{folder}/{number}": "" for folder in (".", "docs") for number in range(200)})
    text = (await thread(upstream.project).overview()).text
    assert [line.rpartition("(")[2] for line in text.splitlines()[2:]] == ["+189 more)", "+123 more)"]


async def test_a_bad_project_does_not_keep_a_question_from_the_model(thread, tmp_path, home):
    write(home, {"AGENTS.md": "The bot's own."})
    for source in (os.fspath(tmp_path / "typo"), os.fspath(home)):
        assert await thread(Project(source)).overview() == Overview()


async def test_the_overview_names_the_setup_command_and_the_forges_files(thread, upstream):
    upstream.commit({".github/PULL_REQUEST_TEMPLATE.md": "Why?", ".idea/misc.xml": ""})
    text = (await thread(replace(upstream.project, setup_command="python -m venv .venv")).overview()).text
    assert ".github/ PULL_REQUEST_TEMPLATE.md\n.idea/\n" in text
    assert text.endswith("but reading files does not: python -m venv .venv")
