"""Long commands: a message does not wait for one, and its end can wake the thread."""

import re

import pytest

from tests.standins.model import Reply, call
from threadhand.agent import processes

BOTH = pytest.mark.only_on("slack", "discord")
SOAK = "touch began; until [ -e go ]; do sleep 0.05; done; echo '3 of 90 failed'; exit 1"


def command(line=SOAK, **arguments):
    return Reply(calls=[call("run_shell", command=line, **arguments)])


async def soaking(team, *, notify=True):
    """A thread whose request has been answered while its process runs on."""
    thread = await team.turn("run the soak", command(timeout=0, notify=notify), "It is running.")
    await began(team, thread)
    return thread


async def began(team, thread):
    async def probe(store):
        return (team.workspace(thread) / "began").exists()

    await team.stored(probe)


def finish(team, thread):
    (team.workspace(thread) / "go").touch()


async def at_rest(team):
    async def probe(store):
        return not await store.sessions.runnable([team.chat.name])

    await team.stored(probe)


@BOTH
async def test_a_message_is_answered_during_a_long_command_which_goes_on(team):
    await team.start(approval_mode="auto")
    calls = [
        call("run_shell", command=SOAK, timeout=600),
        call("read_file", path="report.txt"),
        call("write_file", path="after.txt", content="x"),
    ]
    team.model.script(Reply(calls=calls), "Still going.")
    thread = await team.ask("run the soak")
    await began(team, thread)
    await team.ask("how is it going?", thread)
    receipt = await team.settled(thread)
    await team.sees(thread, "Still going.")
    running, *postponed = team.results
    assert "Still running" in running and "Nobody will be told" in running
    assert ["postponed" in result for result in postponed] == [True, True]
    assert re.search(r"▸ .*run_shell.* left running", receipt.text) and "✓" not in receipt.text
    assert receipt.text.count("postponed") == 2
    assert not (team.workspace(thread) / "after.txt").exists()

    finish(team, thread)
    name = re.search(r"as process (\w+)", running)[1]
    await team.turn("and now?", Reply(calls=[call("process", id=name, action="wait")]), "It failed.", place=thread)
    assert "3 of 90 failed\n[Exit code 1" in team.results[-1]


async def test_a_question_beside_an_open_card_lets_no_call_pass_the_command_before_it(team):
    await team.start(approval_mode="auto", rules=[{"tool": "write_file", "action": "ask"}])
    calls = [call("run_shell", command=SOAK, timeout=600), call("write_file", path="after.txt", content="x")]
    team.model.script(Reply(calls=calls), Reply(calls=[call("keep_waiting", answer="Still going.")]), "I will wait.")
    thread = await team.ask("run the soak, then write it up")
    card = await team.card(thread)
    await began(team, thread)
    await team.ask("any news?", thread)
    await team.sees(thread, "Still going.")
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "I will wait.")
    assert "postponed, because it must follow the process" in team.results[1]
    assert not (team.workspace(thread) / "after.txt").exists()


async def test_a_message_does_not_wait_for_the_setup_command(team, project):
    await team.start(approval_mode="auto", project=str(project), setup_command=SOAK)
    team.model.script(command("ls"), "Still installing.")
    thread = await team.ask("list the files")
    await began(team, thread)
    await team.ask("how is it going?", thread)
    await team.sees(thread, "Still installing.")
    assert "postponed" in team.results[0]


@BOTH
async def test_the_end_of_a_process_wakes_the_thread_once_in_the_askers_name(team):
    await team.start(approval_mode="auto")
    thread = await soaking(team)
    assert "You will be woken" in team.results[0]
    await team.turn("anything else?", "No.", place=thread, by=team.sam)
    team.model.script("The soak failed.")
    finish(team, thread)
    await team.sees(thread, "The soak failed.")
    await team.settled(thread, 3)
    assert re.search(r"(?s)Exit code 1 after.*> 3 of 90 failed.*\[dana, .*Sent automatically", team.prompt)
    await at_rest(team)
    await team.restart()
    await team.turn("thanks", "Welcome.", place=thread)
    assert team.prompt.count("3 of 90 failed\n") == team.prompt.count("Sent automatically") == 1


@BOTH
async def test_a_restart_that_kills_an_awaited_process_wakes_the_thread(team):
    await team.start(approval_mode="auto")
    thread = await soaking(team)
    team.model.script("The soak was killed.")
    await team.restart()
    await team.sees(thread, "The soak was killed.")
    assert re.search(r"\(touch began.*\) has ended. Killed: the bot restarted", team.prompt)


async def test_a_limit_that_kills_an_awaited_process_is_named(team):
    await team.start(approval_mode="auto", sandbox_memory_mb=100)
    hog = "touch began; until [ -e go ]; do sleep 0.05; done; { head -c 150M /dev/zero; sleep 100; } | tail -n 1"
    thread = await team.turn("run it", command(hog, timeout=0, notify=True), "It is running.")
    team.model.script("It ran out of memory.")
    finish(team, thread)
    await team.sees(thread, "It ran out of memory.")
    assert "over 100 MB of memory (sandbox_memory_mb)" in team.prompt


async def test_without_notify_the_next_request_hears_what_a_restart_killed(team):
    await team.start(approval_mode="auto")
    thread = await soaking(team, notify=False)
    assert "Nobody will be told" in team.results[0]
    await at_rest(team)
    await team.restart()
    await team.turn("is it up?", "No.", place=thread)
    assert "Killed: the bot restarted" in team.prompt
    assert len(team.model.requests) == 3


async def test_an_end_that_the_model_has_seen_wakes_nobody(team):
    def respond(request):
        match request.results:
            case []:
                return command("read; exit 1", timeout=0, notify=True)
            case [started, *later] if len(later) < 2:
                name = re.search(r"as process (\w+)", started)[1]
                return Reply(calls=[call("process", id=name, action="wait" if later else "input", text="go")])
        return "It failed."

    team.model.respond = respond
    await team.start(approval_mode="auto")
    receipt = await team.settled(await team.ask("run it"))
    await at_rest(team)
    assert re.search(r"✗ .*run_shell.* exit code 1", receipt.text)
    assert "Sent automatically" not in team.prompt


async def test_stop_ends_an_awaited_process_and_wakes_nobody(team):
    await team.start(approval_mode="auto")
    thread = await soaking(team)
    await team.chat.say(team.dana, thread, "!stop")
    await team.sees(thread, "The background processes have ended.")
    await at_rest(team)
    assert len(team.model.requests) == 2


async def test_an_end_leaves_an_open_card_open(team):
    await team.start(approval_mode="auto", rules=[{"tool": "write_file", "action": "ask"}])
    thread = await soaking(team)
    team.model.script(Reply(calls=[call("write_file", path="a.txt", content="a")]), "Written, and the soak failed.")
    await team.ask("write a file", thread)
    card = await team.card(thread)
    finish(team, thread)
    assert "Exit code 1" in (await team.sees(thread, "once the open card is decided")).text
    await team.chat.click(team.dana, card, "Approve")
    await team.sees(thread, "Written, and the soak failed.")
    assert (team.workspace(thread) / "a.txt").exists() and "> 3 of 90 failed" in team.prompt


async def test_nothing_starts_in_the_name_of_somebody_who_has_lost_access(team):
    await team.start(approval_mode="auto")
    thread = await soaking(team)
    await team.restart(users=[team.sam])
    await team.sees(thread, "no longer has access")
    await at_rest(team)
    assert len(team.model.requests) == 2


async def test_processes_cannot_keep_a_thread_awake_for_ever(team, monkeypatch):
    monkeypatch.setattr(processes, "MAX_WAKES", 1)
    await team.start(approval_mode="auto")
    thread = await soaking(team)
    team.model.script(command(SOAK.replace("-e go", "-e again"), timeout=0, notify=True), "Trying again.")
    finish(team, thread)
    await team.settled(thread, 2)
    (team.workspace(thread) / "again").touch()
    await team.sees(thread, "mention me to go on")
    await at_rest(team)
    assert len(team.model.requests) == 4


async def test_an_end_does_not_go_on_past_a_pause(team):
    await team.start(approval_mode="auto", max_rounds=1, max_continuations=0)
    thread = await team.turn("run the soak", command(timeout=0, notify=True))
    finish(team, thread)
    await team.sees(thread, "when the paused request goes on")
    await at_rest(team)
    assert len(team.model.requests) == 1


@BOTH
async def test_a_failure_before_a_pipe_gets_no_tick(team):
    await team.start(approval_mode="auto")
    thread = await team.turn("test", command("sh -c 'echo 132 errors; exit 2' | tail"), command("yes | head -1"), "Hm.")
    lines = (await team.settled(thread)).text.splitlines()
    assert [line[0] for line in lines if "run_shell" in line] == ["✗", "✓"]
