import re
import tomllib

import pytest

from tests.docs.generate import ROOT, generated
from threadhand.settings.schema import Settings

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_generated_files_are_fresh():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "Run make docs."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_examples_load(page, tmp_path):
    text = page.read_text()
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"`[^`]*`", "", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for example in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        Settings.model_validate(tomllib.loads(example) | {"home": tmp_path})


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
