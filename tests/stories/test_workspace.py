"""How a thread's copy of the project comes to be, and what people see when something happens to it."""

import asyncio
import shutil

import pytest

from tests.standins.model import Reply, call
from tests.tools.workspace.conftest import Upstream, git, write
from threadhand_tools.locks import locked

pytestmark = pytest.mark.only_on("slack")

READ = Reply(calls=[call("read_file", path="notes.txt")])
EDIT = Reply(calls=[call("edit_file", path="notes.txt", old_text="six", new_text="seven")])
WAIT_FOR_GO = "touch ~/begun; until test -e $SCRATCH/go; do sleep 0.02; done"


@pytest.fixture
def upstream(tmp_path):
    upstream = Upstream(tmp_path)
    upstream.commit({"notes.txt": "the tide is at six\n", "AGENTS.md": "Use tabs.", "secrets/key": "old-combination\n"})
    return upstream


async def test_a_question_needs_no_copy_and_the_first_tool_gets_a_fresh_one(team, upstream):
    await team.start(project=f"file://{upstream.bare}")
    await team.turn("read it", READ, "Six.")
    assert "Use tabs." in team.model.requests[-1].system
    upstream.commit({"notes.txt": "the tide is at eight\n"})

    thread = await team.turn("hello", "Hello.")

    system = team.model.requests[-1].system
    assert all(fact in system for fact in ("Use tabs.", "Branch: trunk", "notes.txt"))
    assert not team.workspace(thread).exists()
    await team.turn("read it", READ, "Eight.", place=thread)
    assert "at eight" in team.results[0]
    assert team.model.requests[-1].system == system


async def test_a_read_passes_the_setup_command_and_an_edit_waits_for_it(team, upstream):
    await team.start(project=str(upstream.bare), setup_command=WAIT_FOR_GO, approval_mode="auto")
    team.model.script(READ, EDIT, "Seven.")
    thread = await team.ask("say seven")
    await team.sees(thread, "setup command")
    work = team.workspace(thread)
    assert "at six" in team.results[0]
    assert "six" in (work / "notes.txt").read_text()

    write(work.parent, {"scratch/go": ""})
    await team.settled(thread)
    assert "seven" in (work / "notes.txt").read_text()
    assert "has run" in team.prompt


async def test_stop_ends_the_setup_command_and_the_next_edit_runs_it_again(team, upstream):
    await team.start(project=str(upstream.bare), setup_command=WAIT_FOR_GO, approval_mode="auto")
    team.model.script(EDIT)
    thread = await team.ask("say seven")
    begun = team.workspace(thread).parent / "home/begun"
    await team.sees(thread, "setup command")
    async with asyncio.timeout(60):
        while not begun.exists():
            await asyncio.sleep(0.02)
    await team.chat.say(team.dana, thread, "!stop")
    assert "Stopped" in (await team.settled(thread)).text

    begun.unlink()
    write(team.workspace(thread).parent, {"scratch/go": ""})
    await team.turn("again", EDIT, "Seven.", place=thread)
    assert begun.exists()


async def test_a_remote_that_never_answers_shows_progress_and_stop_ends_the_fetch(team):
    connections = asyncio.Queue()
    async with await asyncio.start_server(lambda *streams: connections.put_nowait(streams), "127.0.0.1", 0) as server:
        url = f"git://127.0.0.1:{server.sockets[0].getsockname()[1]}/app.git"
        await team.start(projects={"silent": {"source": url}})
        thread = await team.ask("!project silent")
        reader, writer = await asyncio.wait_for(connections.get(), 20)
        await team.sees(thread, "Fetching the project", seconds=20)
        await team.chat.say(team.dana, thread, "!stop")
        await asyncio.wait_for(reader.read(), 20)  # This returns when git's end of the connection closes.
        writer.close()
    await team.sees(thread, "stopped")


async def test_a_deleted_workspace_comes_back_with_a_notice(team, upstream):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    thread = await team.turn("say seven", EDIT, "Seven.")
    shutil.rmtree(team.workspace(thread))
    await team.turn("read it", READ, "Seven.", place=thread)
    assert "at seven" in team.results[-1]
    await team.sees(thread, "restored from the newest snapshot")


async def test_undo_after_publish_says_that_the_branch_keeps_the_change(team, upstream):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    team.model.script(EDIT, Reply(calls=[call("publish", title="Seven")]), "Published.")
    thread = await team.ask("say seven and publish")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.chat.click(team.dana, await team.settled(thread), "Undo")
    await team.sees(thread, "still has all that was published")
    assert "seven" in git(upstream.bare, "show", f"threadhand/{team.session(thread)}:notes.txt")


async def test_a_guarded_file_stays_out_of_the_prompt_the_diff_and_the_undo_report(team, upstream):
    rules = [{"action": "deny", "path": "secrets"}]
    await team.start(project=str(upstream.bare), approval_mode="auto", rules=rules)
    script = Reply(calls=[call("run_shell", command="echo new-combination | tee */key >/dev/null")])
    team.model.script(EDIT, script, "Seven.")
    thread = await team.ask("say seven")
    await team.chat.click(team.dana, await team.card(thread), "Approve")
    await team.settled(thread)
    assert "secrets/" not in team.model.requests[0].system

    await team.chat.say(team.dana, thread, "!diff")
    patch = await team.file(thread, ".patch")
    assert patch.startswith(b"# 1 changed file(s) are left out")
    assert b"+the tide is at seven" in patch
    assert b"combination" not in patch
    await team.chat.click(team.dana, await team.settled(thread), "Undo")
    assert "(a guarded file)" in (await team.sees(thread, "Undone")).text
    assert "secrets/key" not in "".join(team.texts(thread))


@pytest.mark.parametrize("command", ["!diff", "!undo"])
async def test_stop_reaches_a_command_that_waits_for_the_projects_mirror(team, upstream, command):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    thread = await team.turn("say seven", EDIT, "Seven.")
    # With its history gone, the workspace needs a fetch before it can open. Another thread's fetch holds the mirror.
    shutil.rmtree(team.workspace(thread).parent / "history")
    (lock,) = (team.home / "projects").glob("*.lock")
    async with locked(lock):
        await team.chat.say(team.dana, thread, command)
        await team.chat.say(team.dana, thread, "!stop")
        await team.sees(thread, {"!diff": "The diff was stopped", "!undo": "Stopped before any file"}[command])
    assert "seven" in (team.workspace(thread) / "notes.txt").read_text()


async def test_a_call_waits_for_the_earlier_one_of_its_reply_whose_work_it_needs(team, upstream):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    make = call("run_shell", command="sleep 0.3; echo made > made.txt")
    thread = await team.turn("make it", Reply(calls=[make, call("read_file", path="made.txt")]), "Made.")
    assert "1\tmade" in team.results[-1]

    upstream.commit({"app.py": "two\n"})
    count = call("run_shell", command="git rev-list --count origin/trunk; sleep 0.3; echo late > late.txt")
    team.model.script(Reply(calls=[call("sync"), count, call("publish", title="Late")]), "Published.")
    await team.ask("publish", thread)
    await team.chat.click(team.dana, await team.card(thread, "late.txt"), "Approve")
    await team.settled(thread, 2)
    assert team.results[-2].startswith("2\n")


@pytest.mark.parametrize("first", ["a call", "!diff", "!undo"])
async def test_a_thread_whose_files_are_missing_says_so_once(team, upstream, first):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    thread = await team.turn("say seven", EDIT, "Seven.")
    shutil.rmtree(team.home / "workspaces")
    await team.restart()
    if first != "a call":
        await team.chat.say(team.dana, thread, first)
        await team.sees(thread, {"!diff": "No files have changed", "!undo": "snapshots are missing"}[first])
    await team.turn("read it", READ, READ, "Six.", place=thread)
    assert "files are missing" in team.prompt
    assert "".join(team.texts(thread)).count("files are missing") == 1
    assert "no changes that can be undone" in (await team.whispered(thread, "!undo")).text


async def test_undo_says_who_and_what_stays_lost_and_redo_reverses_it(team, upstream):
    upstream.commit({".gitignore": "out/\n"})
    await team.start(project=str(upstream.bare), setup_command="mkdir out; touch out/report", approval_mode="auto")
    thread = await team.turn("say seven", EDIT, "Seven.")
    notes = team.workspace(thread) / "notes.txt"
    assert "no undo to reverse" in (await team.whispered(thread, "!redo")).text
    await team.chat.click(team.sam, await team.settled(thread), "Undo")
    assert "notes.txt" in (await team.sees(thread, "Undone by sam")).text
    assert "six" in notes.read_text()
    await team.chat.say(team.dana, thread, "!redo")
    await team.sees(thread, "Redone by dana")
    await team.sees(thread, "1 file changed: notes.txt", button="Undo")

    await team.turn("clean up", Reply(calls=[call("run_shell", command="rm -r out")]), "Clean.", place=thread)
    await team.chat.say(team.dana, thread, "!undo")
    assert "out/" in (await team.sees(thread, "Not restored")).text
    await team.sees(thread, "no file could be restored")
    await team.sees(thread, "then undone as far as possible")
    assert "seven" in notes.read_text()


async def test_a_thread_whose_files_are_older_than_its_log_says_so_once(team, upstream, tmp_path):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    thread = await team.turn("read it", READ, "Six.")
    base = team.workspace(thread).parent
    shutil.copytree(base, tmp_path / "backup", symlinks=True)
    await team.turn("say seven", EDIT, "Seven.", place=thread)
    shutil.rmtree(base)
    (tmp_path / "backup").rename(base)
    await team.turn("read it", READ, READ, "Six.", place=thread)
    assert team.prompt.count("files are missing") == "".join(team.texts(thread)).count("files are missing") == 1


async def test_a_partial_redo_can_be_repeated_for_the_files_that_it_left(team, upstream):
    await team.start(project=str(upstream.bare), approval_mode="auto")
    thread = await team.turn("add two", Reply(calls=[call("run_shell", command="echo agent | tee a b")]), "Added.")
    in_the_way = team.workspace(thread) / "b"
    await team.chat.say(team.dana, thread, "!undo")
    await team.sees(thread, "Undone by dana")
    in_the_way.write_text("mine")
    await team.chat.say(team.dana, thread, "!redo")
    await team.sees(thread, "Only partly redone")
    in_the_way.unlink()
    await team.chat.say(team.dana, thread, "!redo")
    await team.sees(thread, "Redone by dana")
    assert in_the_way.read_text() == "agent\n"
