"""The file tools, from a mention to the thread."""

import json
import subprocess

import pytest

from tests.standins.model import Reply, call
from tests.tools.documents.conftest import SAMPLES

pytestmark = pytest.mark.needs("rg")

PATCH = """\
*** Begin Patch
*** Update File: notes.txt
*** Move to: docs/tides.txt
-the tide is at six
+the tide is at seven
*** Add File: README.md
+See docs.
*** End Patch
"""


@pytest.fixture
def secret_project(project):
    (project / "secrets").mkdir()
    (project / "secrets/key").write_text("word = swordfish\nport = 1\n")
    (project / "AGENTS.md").symlink_to("secrets/key")
    identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    for words in (("init", "-q"), ("add", "."), ("commit", "-qm", "First")):
        subprocess.run(["git", *identity, *words], cwd=project, check=True)
    return project


async def test_a_patch_in_a_command_is_one_card_with_the_whole_diff(team, project):
    await team.start(project=str(project))
    team.model.script(Reply(calls=[call("run_shell", command=f"apply_patch <<'EOF'\n{PATCH}EOF")]), Reply("Moved."))
    thread = await team.ask("move the notes")
    card = await team.card(thread, "2 files +2 −1")
    assert "+the tide is at seven" in card.text and "+See docs." in card.text
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    workspace = team.workspace(thread)
    assert (workspace / "docs/tides.txt").read_text() == "the tide is at seven\n"
    assert (workspace / "README.md").exists() and not (workspace / "notes.txt").exists()


async def test_an_attached_spreadsheet_is_read(team):
    await team.start()
    team.model.script(Reply(calls=[call("read_file", path="$SCRATCH/tides.xlsx")]), Reply("Brest."))
    await team.settled(await team.ask("which port?", files={"tides.xlsx": (SAMPLES / "report.xlsx").read_bytes()}))
    assert "| Brest | 6.9 |" in team.results[-1]


async def test_a_scan_reaches_the_model_as_a_picture(team):
    await team.start()
    team.model.script(Reply(calls=[call("read_file", path="$SCRATCH/रिपोर्ट.pdf")]), Reply("A scan."))
    await team.settled(await team.ask("what is it?", files={"रिपोर्ट.pdf": (SAMPLES / "scanned.pdf").read_bytes()}))
    assert "image/jpeg" in json.dumps(team.model.requests[-1].json)


@pytest.mark.parametrize("mode", ["manual", "auto"])
async def test_a_folder_of_the_project_is_sent_only_after_a_card(team, project, mode):
    await team.start(project=str(project), approval_mode=mode)
    team.model.script(Reply(calls=[call("send_file", path=".")]), Reply("Sent."))
    thread = await team.ask("send me the code")
    card = await team.card(thread, "as a zip of")
    assert "notes.txt" in card.text and not any(shown.files for shown in team.chat.shown(thread))
    await team.chat.click(team.dana, card, "Approve")
    assert (await team.file(thread, ".zip")).startswith(b"PK")


@pytest.mark.parametrize("tool", [{}, {"tool": "read_file"}], ids=["every tool", "read_file"])
async def test_no_file_tool_gives_a_denied_file_away(team, secret_project, tool):
    await team.start(
        project=str(secret_project), approval_mode="auto", rules=[{"action": "deny", "path": "secrets", **tool}]
    )
    refused = [
        call("edit_file", path="secrets/key", old_text="word = marlin", new_text="x"),
        call("edit_file", path="secrets/key", old_text="word = sword", new_text="x"),
        call("apply_patch", patch="*** Update File: secrets/key\n*** Move to: key\n"),
        call("read_file", path="AGENTS.md"),
        call("send_file", path="secrets/key"),
        call("send_file", path=".git"),
    ]
    thread = await team.turn("look", Reply(calls=[*refused, call("grep", pattern="word")]), Reply("I cannot."))
    *denials, search = team.results
    assert [text for text in denials if not text.startswith("Denied")] == [] and denials[0] == denials[1]
    assert search.startswith("No matches") and "left out" in search
    sent = [json.dumps(request.json) for request in team.model.requests]
    assert all("AGENTS.md is left out" in request for request in sent)
    assert "swordfish" not in "".join([*sent, *team.texts(thread)])
    assert not any(shown.files for shown in team.chat.shown(thread))


async def test_an_edit_of_a_file_that_asks_shows_nothing_of_it(team, secret_project):
    await team.start(project=str(secret_project), approval_mode="auto", rules=[{"action": "ask", "path": "secrets"}])
    edit = call("edit_file", path="secrets/key", old_text="port = 1", new_text="port = 2")
    team.model.script(Reply(calls=[edit]), Reply("Changed."))
    thread = await team.ask("use port 2")
    await team.chat.click(team.dana, await team.card(thread, "+port = 2"), "Approve")
    await team.settled(thread)
    assert (team.workspace(thread) / "secrets/key").read_text() == "word = swordfish\nport = 2\n"
    assert "swordfish" not in "".join([json.dumps(team.model.requests[-1].json), *team.texts(thread)])


@pytest.mark.parametrize("again", [False, True])
async def test_the_receipt_names_a_write_that_a_message_cancelled(team, again):
    await team.start()
    write = Reply(calls=[call("write_file", path="a.txt", content="hi")])
    team.model.script(write, *([write] if again else []), "That is the news.")
    thread = await team.ask("write it")
    first = await team.card(thread)
    await team.ask("any news?", thread)
    if again:
        await team.until(lambda: "Approve" not in first.buttons)
        await team.chat.click(team.dana, await team.card(thread), "Approve")
    receipt = await team.settled(thread)
    assert ("Not run, because a newer message came first: write_file a.txt" in receipt.text) is not again
