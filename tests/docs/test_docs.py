import re

import pytest

from tests.docs.generate import generated
from tests.docs.pages import PAGES, ROOT, anchors, name_of, prose


def exists(folder, target, page=None):
    path, _, anchor = target.partition("#")
    file = folder / path if path else page
    return file.exists() and (not anchor or anchor in anchors(file))


def test_the_generated_files_are_fresh():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "Run make docs."


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    targets = re.findall(r"\]\((?!https?:)([^)]+)", re.sub(r"`[^`]*`", "", prose(page)))
    assert [target for target in targets if not exists(page.parent, target, page)] == []


def test_the_pages_that_messages_and_comments_name_exist():
    files = [*ROOT.glob("bot/**/*.py"), *ROOT.glob("tools/**/*.py"), *ROOT.glob("config/*.*")]
    named = {target for file in files for target in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())}
    assert named and [target for target in named if not exists(ROOT, target)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_files_that_the_architecture_names_exist():
    sources = [path.as_posix() for root in ("bot", "tools") for path in (ROOT / root).rglob("*")]
    named = re.findall(r"`([\w/]+\.py|[\w/]+(?=/`))", (ROOT / "docs/architecture.md").read_text())
    assert named and [name for name in named if not any(path.endswith(f"/{name}") for path in sources)] == []
