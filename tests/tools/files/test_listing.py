import pytest

from threadhand_tools.files import listing
from threadhand_tools.tool import ToolError


async def found(desk, glob, path="."):
    return [
        line.removesuffix(" (0 B)") for line in (await desk.text("list_directory", path=path, glob=glob)).split("\n")
    ]


async def test_a_glob_visits_neither_what_its_start_rules_out_nor_what_git_ignores(desk, monkeypatch):
    monkeypatch.setattr(listing, "MAX_VISITED", 20)
    for name in ("src/main.rs", *(f"target/{number}.rs" for number in range(30))):
        desk.put(name, "")
    assert await found(desk, "src/*.rs") == ["src/main.rs"]
    with pytest.raises(ToolError, match="over 20 entries"):
        await found(desk, "*.rs")
    desk.put(".gitignore", "\ufeff/target\r\n")
    note = "[Not searched, as git ignores them: target/. Give one as `path` to search it.]"
    assert await found(desk, "*.rs") == ["src/main.rs", note]


async def test_an_ignored_folder_is_searched_when_it_is_named_and_an_ignored_file_always(desk):
    desk.put(".gitignore", "dist/\n*.log\n")
    for name in ("dist/js/a.js", "run.log"):
        desk.put(name, "")
    assert await found(desk, "dist/**/*.js") == await found(desk, "*.js", "dist") == ["dist/js/a.js"]
    assert (await found(desk, "*.log"))[0] == "run.log"


@pytest.mark.parametrize(
    ("rules", "inner_rules", "searched"),
    [
        ("out", "", []),
        ("/out/", "", ["web/out"]),
        ("web/*", "", ["out"]),
        ("out\n!web/out", "", ["web/out"]),
        ("out", "!out", ["web/out"]),
        ("# out", "/out", ["out"]),
    ],
)
async def test_gitignore_is_read_as_git_reads_it(desk, rules, inner_rules, searched):
    for name, text in {".gitignore": rules, "web/.gitignore": inner_rules, "out/f": "", "web/out/f": ""}.items():
        desk.put(name, text)
    assert [line.removesuffix("/f") for line in await found(desk, "f") if line.endswith("/f")] == searched
