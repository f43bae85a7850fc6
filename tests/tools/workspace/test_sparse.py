"""A file that only leaves or enters a sparse checkout has not changed: not in a diff, a receipt or an undo."""

import re

import pytest

from tests.tools.workspace.conftest import git
from tests.tools.workspace.test_undo import request

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture(params=["copy", "terminal"])
async def a(request, thread, upstream):
    upstream.commit({"docs/more.md": "more\n"})
    a = thread(upstream.project) if request.param == "copy" else thread(in_place=upstream.clone)
    await a.prepare()
    return a


async def headings(a):
    return re.findall(r"^(?:\+\+\+ .*|deleted|new)", (await a.diff()).decode(), re.MULTILINE)


async def test_files_that_leave_the_cone_are_not_deleted(a):
    change = await request(a, "git sparse-checkout set other; echo two > app.py; test ! -e docs")
    assert (await a.changed(change), await headings(a)) == (("app.py",), ["+++ b/app.py"])
    assert (await a.undo(change)).files == ["app.py"]
    assert (await a.diff(), git(a.root, "status", "--short")) == (b"", "")


async def test_files_that_enter_the_cone_are_not_new_so_undo_does_not_delete_them(a):
    await a.sh("git sparse-checkout set other")
    change = await request(a, "git sparse-checkout add docs; echo edited > docs/more.md")
    assert (await a.changed(change), await headings(a)) == (("docs/more.md",), ["+++ b/docs/more.md"])
    assert (await a.undo(change)).files == ["docs/more.md"]
    assert (await a.diff(), await a.sh("git status --short; cat docs/*")) == (b"", "guide\nmore")
