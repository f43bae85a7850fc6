"""Nothing that a file tool says or sends depends on what a guarded path holds, or on whether it exists."""

import io
import os
import shutil
import tarfile
import zipfile

import pytest

from threadhand_tools.files.guards import LEFT_OUT
from threadhand_tools.tool import PathDenied, ToolError

pytestmark = pytest.mark.needs("git", "rg")

CALLS = {
    "read": lambda path: ("read_file", {"path": path}),
    "list": lambda path: ("list_directory", {"path": path}),
    "grep": lambda path: ("grep", {"path": path, "pattern": "hidden"}),
    "send": lambda path: ("send_file", {"path": path}),
    "write": lambda path: ("write_file", {"path": path, "content": "x"}),
    "edit": lambda path: ("edit_file", {"path": path, "old_text": "hidden", "new_text": "x"}),
    "edit by patch": lambda path: ("edit_file", {"path": path, "patch": "@@\n-hidden\n+x\n"}),
    "update": lambda path: ("apply_patch", {"patch": f"*** Update File: {path}\n-hidden\n+x\n"}),
    "delete": lambda path: ("apply_patch", {"patch": f"*** Delete File: absent\n*** Delete File: {path}\n"}),
    "move onto": lambda path: ("apply_patch", {"patch": f"*** Update File: open\n*** Move to: {path}\n"}),
}
STATES = {
    "absent": lambda key: None,
    "as guessed": lambda key: key.write_text("hidden\n"),
    "otherwise": lambda key: key.write_text("other\n"),
    "a folder": lambda key: key.mkdir(),
}


def is_open(path):
    return "secrets" not in path.casefold().split("/")


def deny(path):
    if not is_open(path):
        raise PathDenied("rule: deny secrets")


@pytest.fixture
def guarded(desk):
    """A rule asks about `secrets`."""
    desk.use(may_read=is_open, guarded_paths=("secrets",))
    desk.put("open", "text\n")
    (desk.root / "secrets").mkdir()
    (desk.root / "alias").symlink_to("secrets")
    return desk


async def outcomes(desk, call, states):
    """What planning the call gives, for each state of secrets/key."""
    seen = []
    for make in states:
        shutil.rmtree(desk.root / "secrets")
        (desk.root / "secrets").mkdir()
        make(desk.root / "secrets/key")
        try:
            seen.append((await desk.plan(call[0], **call[1])).preview)
        except ToolError as error:
            seen.append((type(error), str(error)))
    return seen


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("path", ["secrets/key", "alias/key", "$PWD/x/../secrets/key", "alias/key/../../open"])
async def test_a_denied_path_is_denied_whatever_is_there(guarded, call, path):
    guarded.use(check_path=deny)
    targets = ("../open", guarded.root / "open", guarded.folders.private)
    links = [lambda key, target=target: key.symlink_to(target) for target in targets]
    seen = await outcomes(guarded, CALLS[call](path), [*STATES.values(), *links])
    assert set(seen) == {(PathDenied, "rule: deny secrets")}


@pytest.mark.parametrize("call", CALLS)
async def test_a_path_that_asks_gives_the_same_card_whatever_is_there(guarded, call):
    seen = await outcomes(guarded, CALLS[call]("alias/key"), STATES.values())
    assert len(set(seen)) == 1
    assert "is not searched or listed" in seen[0][1] if call in ("list", "grep") else "secrets/key" in seen[0].paths


async def test_a_guarded_link_to_an_open_file_still_asks(guarded):
    (guarded.root / "secrets/key").symlink_to("../open")
    assert (await guarded.plan("read_file", path="secrets/key")).preview.paths == ("open", "secrets/key", "secrets")


async def test_an_approved_edit_of_a_guarded_file_shows_none_of_it(guarded):
    file = guarded.put("secrets/key", "password = hidden\nport = 1\n")
    plan = await guarded.plan("edit_file", path="secrets/key", old_text="port = 1", new_text="port = 2")
    assert plan.preview.body == "+++ secrets/key\n@@ match 1 @@\n-port = 1\n+port = 2\n"
    await plan.run()
    assert file.read_text() == "password = hidden\nport = 2\n"
    for tool, arguments in (
        ("edit_file", {"path": "secrets/key", "old_text": "password = hiddxx", "new_text": ""}),
        ("apply_patch", {"patch": "*** Update File: secrets/key\n-password = hiddxx\n"}),
    ):
        with pytest.raises(ToolError) as raised:
            await guarded.call(tool, **arguments)
        assert "hidden" not in str(raised.value)


async def test_a_guarded_file_cannot_be_moved_into_the_open(guarded):
    guarded.put("secrets/key", "hidden\n")
    with pytest.raises(ToolError, match="cannot be moved"):
        await guarded.call("apply_patch", patch="*** Update File: secrets/key\n*** Move to: key\n")
    assert not (guarded.root / "key").exists()


async def test_results_are_the_same_with_and_without_guarded_files(guarded):
    async def results():
        searches = [{"output": output, "glob": "**"} for output in ("lines", "files", "count")]
        texts = [await guarded.text("grep", pattern="text", **search) for search in searches]
        texts += [await guarded.text("list_directory"), await guarded.text("list_directory", glob="**")]
        with pytest.raises(ToolError) as raised:
            await guarded.call("read_file", path="secret")
        return [*texts, str(raised.value)]

    guarded.put("secrets/key", "text\n")
    before = await results()
    shutil.rmtree(guarded.root / "secrets")
    assert await results() == before
    assert all(text.endswith(LEFT_OUT) for text in before[:-1])


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("path", [".git", "sub/.GIT/objects/pack", "history/index"])
async def test_gits_folder_is_closed_while_a_path_is_guarded(guarded, call, path):
    (guarded.root / "history").symlink_to(".git")
    tool, arguments = CALLS[call](path)
    with pytest.raises(PathDenied, match="history may hold files that a rule guards"):
        await guarded.plan(tool, **arguments)


async def test_gits_folder_is_open_otherwise_and_no_glob_reaches_it(guarded):
    guarded.put(".git/ORIG", "hidden")
    assert "ORIG" not in await guarded.text("grep", pattern="hidden", glob=".git/**")
    assert "ORIG" not in await guarded.text("list_directory", glob=".git/*")
    guarded.use(guarded_paths=())
    assert (await guarded.call("send_file", path=".git")).uploads


async def test_a_sent_folder_leaves_them_out_and_says_so(guarded):
    guarded.put("secrets/key", "hidden")
    guarded.put(".git/ORIG", "hidden")
    sent = await guarded.call("send_file", path=".")
    assert zipfile.ZipFile(io.BytesIO(sent.uploads[0].data)).namelist() == ["open"]
    assert "leaves out links, guarded paths and .git" in sent.text


@pytest.mark.parametrize("packed", ["secrets/key", ".git/index"])
async def test_an_archive_with_them_is_listed_without_them_and_not_sent(guarded, packed):
    guarded.put(packed, "hidden")
    with tarfile.open(guarded.root / "all.tgz", "w:gz") as archive:
        for name in (packed, "open"):
            archive.add(guarded.root / name, os.path.join("project", name))
    listing = await guarded.text("read_file", path="all.tgz")
    assert listing.startswith("1\tproject/open (5 B)\n[End of file.") and listing.endswith(LEFT_OUT)
    with pytest.raises(ToolError, match="so it was not sent"):
        await guarded.call("send_file", path="all.tgz")


async def test_a_git_bundle_is_not_sent(guarded):
    guarded.put("all.bundle", "# v2 git bundle\n")
    with pytest.raises(ToolError, match="holds git history"):
        await guarded.call("send_file", path="all.bundle")
