from dataclasses import replace

import pytest

from tests.tools.workspace.conftest import Upstream, git
from threadhand_tools.tool import ToolError

pytestmark = pytest.mark.needs("bwrap")


async def test_only_a_configured_submodule_is_filled_and_a_change_in_it_is_refused(thread, upstream, tmp_path):
    libraries = {}
    for name in ("lib", "other"):
        (tmp_path / name).mkdir()
        libraries[name] = library = Upstream(tmp_path / name)
        library.commit({"code.py": "pinned\n", ".gitignore": "*.o\n"})
        git(upstream.clone, "clone", library.bare, name)
        library.commit({"code.py": "newer\n"})
    modules = "".join(f'[submodule "{name}"]\npath = {name}\nurl = ../{name}/origin.git\n' for name in libraries)
    upstream.commit({".gitmodules": modules})
    a = thread(
        replace(
            upstream.project,
            check_command="test ! -e lib/built.o && cat lib/*.py",
            submodule_sources=(str(libraries["lib"].bare),),
        )
    )

    note = await a.prepare()

    assert "do not follow a merge: lib." in note and "are not published: other." in note
    assert await a.sh("cat lib/code.py; ls other; touch lib/built.o; git status --short") == "pinned"
    await a.sh("echo two > app.py")
    await (await a.plan("publish", title="Two")).first()
    preview = (await a.plan("publish", title="Two")).preview
    assert preview.paths == ("app.py",) and preview.evidence[0].endswith("→ pinned")
    await a.sh("echo changed > lib/code.py")
    with pytest.raises(ToolError, match="another repository: lib"):
        await a.plan("publish", title="Two")
