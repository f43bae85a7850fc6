"""Chat and the prompts, in a real pseudo-terminal."""

import json

import pytest

from tests.standins.model import NO_CREDIT, Hold, Reply, call
from tests.tools.mcp.servers import lab_entry

CHOICE, PROMPT = "Your choice:", "›"
CTRL_C, CTRL_D, CLEAR, UP, ALT_ENTER = "\x03", "\x04", "\x15", "\x1b[A", "\x1b\r"


def shell(*commands):
    return Reply(calls=[call("run_shell", command=command) for command in commands])


def made(user):
    return sorted(path.name for path in user.folder.iterdir())


async def test_each_call_of_a_reply_gets_its_own_decision(user, model):
    (user.home / "config.toml").write_text(
        f'self_approval = false\n[channels."{user.folder}"]\nself_approval = false\n'
    )
    model.script(shell("touch a", "touch b", "touch c", "touch d"), "Finished.")
    terminal = await user.terminal("run", "Make files")

    await terminal.answers(CHOICE, "")
    await terminal.sees("Type one of y, t, a, e, n, r")
    await terminal.answers(CHOICE, "Yes")
    await terminal.sees("call 2 of 4")
    await terminal.answers(CHOICE, "n")
    await terminal.answers("Reason (optional):", "Not b")
    await terminal.sees("call 3 of 4")
    await terminal.answers(CHOICE, "r")
    await terminal.answers("Your reply:", "It exists")
    await terminal.sees("call 4 of 4")
    await terminal.answers(CHOICE, "e")
    await terminal.answers("command: touch d", f"{CLEAR}touch e")
    await terminal.answers("cwd (optional):", "")
    await terminal.answers("timeout (optional):", "soon")
    await terminal.answers("hosts (optional):", "")
    await terminal.answers("writes (optional) [Enter for none]:", "")
    await terminal.sees("This must be")
    await terminal.answers("soon", CLEAR)

    assert await terminal.exit_code() == 0
    assert made(user) == ["a", "e"]
    _, rejected, replied, edited = model.requests[1].results
    assert (rejected.endswith("Reason: Not b"), replied.endswith("replied: It exists")) == (True, True)
    assert 'What really ran: {"command": "touch e"}' in edited


@pytest.mark.needs("bwrap")
async def test_always_allow_lasts_until_it_is_revoked(user, model):
    model.script(shell("touch a"), shell("touch a"), "Twice.", shell("touch a"))
    terminal = await user.terminal("chat")

    await terminal.answers(PROMPT, "Touch it")
    await terminal.answers(CHOICE, "a")
    await terminal.sees("in this thread")
    await terminal.answers("Allow without asking [1]:", "1")
    await terminal.sees("Done · 3 rounds")
    await terminal.answers(PROMPT, "/status")
    await terminal.answers("Revoke a grant [Enter for none]:", "1")
    await terminal.sees("revoked")
    await terminal.answers(PROMPT, "Again")
    await terminal.sees(CHOICE)
    terminal.types(CTRL_C)
    await terminal.sees("Stopped by")


async def test_keys_typed_before_a_card_do_not_decide_it(user, model):
    hold = Hold()
    model.script(Reply("Wait.", shell("touch a").calls, hold=hold))
    terminal = await user.terminal("run", "Touch it")
    await hold.reached.wait()

    await terminal.answers("Session", "y")
    await terminal.sees("\ny\n")
    hold.release()
    await terminal.sees(CHOICE)
    terminal.types(CTRL_C)

    assert (await terminal.exit_code(), made(user)) == (130, [])


async def test_a_card_shows_a_coloured_diff_with_hidden_characters_named(user, model):
    (user.folder / "a.txt").write_text("old\n")
    edit = call("edit_file", path="a.txt", old_text="old", new_text="new\x1b[2J\u200b" + "\n" * 60)
    model.script(Reply("\x1b]0;title\x07 &#x202e;", [edit]))
    terminal = await user.terminal("chat")

    await terminal.answers(PROMPT, "Edit")
    await terminal.sees("longer than the screen")

    assert "\x1b[31m-old\x1b[0m" in terminal.raw.decode()
    assert "\x1b[32m+new⟨U+001B⟩[2J⟨U+200B⟩\x1b[0m" in terminal.raw.decode()
    assert not [each for each in ("\x1b[2J", "\x1b]0", "\u202e") if each.encode() in terminal.raw]


async def test_markdown_streams_and_ctrl_c_stops_the_run_but_not_the_chat(user, model):
    model.script(Reply("A **List<String>**\n\n- one\n- two", hold=Hold()), shell("echo $((6 * 7)); sleep 600"), "Here.")
    terminal = await user.terminal("chat", "--approval-mode", "auto")

    await terminal.answers(PROMPT, "Write")
    await terminal.sees("A List<String>")
    await terminal.sees("• two")
    terminal.types(CTRL_C)
    await terminal.sees("Stopped by")
    await terminal.answers(PROMPT, "Sleep")
    await terminal.sees("│ 42")
    terminal.types(CTRL_C)
    await terminal.sees("cancelled at execution")
    await terminal.sees(PROMPT)
    terminal.types(CTRL_C)
    await terminal.sees("/exit leaves")
    await terminal.answers(PROMPT, "Still there?")
    await terminal.sees("Done")
    await terminal.sees(PROMPT)
    terminal.types(CTRL_D)

    assert await terminal.exit_code() == 0
    assert model.requests[0].closed_early
    assert "To come back: threadhand chat --session" in terminal.text


async def test_several_lines_are_one_message_and_history_outlives_the_program(user, model):
    model.script("One.", NO_CREDIT, "Two.")
    terminal = await user.terminal("chat")
    await terminal.answers(PROMPT, f"first{ALT_ENTER}second\\\r\x1b[200~third\nfourth\x1b[201~")
    await terminal.sees("Done")
    await terminal.answers(PROMPT, "/exit")
    assert await terminal.exit_code() == 0

    terminal = await user.terminal("chat")
    await terminal.sees(PROMPT)
    terminal.types(UP)
    await terminal.answers("fourth", "")
    await terminal.sees("To retry: /continue")
    await terminal.sees(PROMPT)
    terminal.types("/cont")
    await terminal.sees("Go on after a pause")
    terminal.types("\t\r")
    await terminal.sees("Two.")

    assert [request.text.count("first\nsecond\nthird\nfourth") for request in model.requests] == [1, 1, 1]


async def test_a_question_then_rewind_and_delete(user, model):
    model.script(Reply(calls=[call("ask_user", question="Which?", choices=["red", "blue"])]), "Blue it is.")
    terminal = await user.terminal("chat")

    await terminal.answers(PROMPT, "Paint it")
    await terminal.answers("your own answer:", "2")
    await terminal.sees("Done")
    await terminal.answers(PROMPT, "/rewind")
    await terminal.answers("Pick a message", "1")
    await terminal.sees("│ Paint it")
    await terminal.answers(PROMPT, "/delete")
    await terminal.answers("Delete? [y/N]", "y")
    await terminal.sees("are erased")

    assert model.requests[1].results[0].endswith("answered: blue")


async def test_a_servers_form_is_a_prompt_and_is_declined_with_no_terminal(user, model):
    (user.home / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": lab_entry(scope="thread")}}))
    user.env["THREADHAND_SANDBOX"] = "off"
    model.script(*[Reply(calls=[call("lab__book")]), "Over."] * 2)
    terminal = await user.terminal("run", "Book", "--approval-mode", "auto")

    await terminal.sees("Who is staying?")
    await terminal.answers(CHOICE, "y")
    await terminal.answers("Guest:", "Ada")
    await terminal.answers("Nights (optional):", "3")
    assert await terminal.exit_code() == 0
    await user.run("run", "Book", "--approval-mode", "auto")

    assert model.requests[1].results == ["Booked 3 nights for Ada."]
    assert model.requests[3].results == ["Not booked: decline."]


async def test_chat_in_a_pipe_points_to_run(user):
    ran = await user.run("chat")

    assert ran.code == 2
    assert "threadhand run" in ran.err


async def test_the_inbox_lists_a_session_that_waits_in_another_terminal(user, model):
    model.script(shell("touch a"))
    other = await user.terminal("run", "Touch it")
    await other.sees(CHOICE)

    terminal = await user.terminal("chat")
    await terminal.answers(PROMPT, "/inbox")
    await terminal.sees("Waiting for you")
    await terminal.sees("Touch it")
    await terminal.sees("run_shell touch a")
