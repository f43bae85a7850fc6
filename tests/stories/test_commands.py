import json

import pytest

from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from threadhand.conversations.commands.table import command_table
from threadhand.reports.ledger import audit


@pytest.mark.only_on("slack", "discord")
async def test_help_lists_every_command_and_a_slip_suggests_the_right_one(team):
    await team.start()
    listing = (await team.chat.slash(team.dana, team.channel, "help")).text
    names = [line.split()[0] for line in listing.splitlines()[1:]]
    assert {*command_table(), "hosts", "inbox", "notes", "schedules"} <= set(names)
    assert names.index("reload") == 23  # The last that has room under /threadhand on Discord.
    assert not listing.endswith("more.")
    thread = await team.turn("hi", "Hi.")
    assert "Did you mean !status?" in (await team.whispered(thread, "!stauts")).text
    assert "It is written as !undo." in (await team.whispered(thread, "!undo everything")).text
    await team.turn("!important: mind the gap", "Minded.", place=thread)


async def test_outside_a_thread_a_threads_command_offers_a_picker(team):
    await team.start()
    thread = await team.turn("fix the login page", "Fixed.")
    picker = (await team.chat.slash(team.dana, team.channel, "pin")).message
    await team.chat.pick(team.dana, picker, ["fix the login page"])
    await team.sees(thread, "dana pinned this thread")


async def test_sessions_lists_ones_own_visible_threads_pinned_first(team):
    secret = team.chat.channel("secret", members=[team.dana, team.sam])
    await team.start()
    old = await team.turn("old matter", "Done.")
    await team.turn("layoffs", "Done.", place=secret)
    await team.turn("sam's matter", "Done.", by=team.sam)
    await team.chat.say(team.dana, old, "!rename The big one")
    await team.chat.say(team.dana, old, "!pin")
    await team.sees(old, "pinned")
    team.model.script(shell("touch a"))
    waiting = await team.ask("needs a click")
    await team.card(waiting)

    async def is_waiting(store):
        return (await store.sessions.get(team.session(waiting))).waiting

    await team.stored(is_waiting)
    team.chat.channel("secret", members=[team.sam])
    lines = (await team.chat.slash(team.dana, team.channel, "sessions")).text.splitlines()
    assert len(lines) == 3
    assert lines[1].replace("[", "").startswith("📌 The big one")
    assert lines[2].replace("[", "").startswith("• needs a click")
    assert lines[2].endswith("waits for you")


async def test_rewind_drops_messages_restores_files_and_hands_the_text_back(team):
    await team.start(approval_mode="auto")
    thread = await team.turn("make a", shell("echo 1 > a"), "Made.")
    await team.turn("spoil a", shell("echo 2 > a; touch b"), "Spoilt.", place=thread)
    await team.turn("carry on", "Carried.", place=thread)
    await team.chat.pick(team.dana, await team.whispered(thread, "!rewind"), ["spoil a"])
    assert "spoil a" in (await team.sees(thread, "Rewound")).text
    assert {path.name: path.read_text() for path in team.workspace(thread).glob("[!.]*")} == {"a": "1\n"}
    await team.turn("instead", "Fine.", place=thread)
    assert [part in team.prompt for part in ("make a", "spoil a", "carry on")] == [True, False, False]


async def test_new_drops_grants_and_waits_for_a_request_to_end(team):
    await team.start()
    team.model.script(shell("git tag a"), "Done.", shell("git tag b"))
    thread = await team.ask("go")
    card = await team.card(thread)
    assert "under way" in (await team.whispered(thread, "!new")).text
    await team.decide(card, "Always allow", {"Allow without asking": "git tag, in this thread"})
    await team.settled(thread)
    await team.chat.say(team.dana, thread, "!new")
    await team.ask("again", thread)
    await team.card(thread, "git tag b")


async def test_delete_asks_erases_and_never_comes_back_but_the_ledger_stays(team):
    await team.start(approval_mode="auto")
    thread = await team.turn("the password is swordfish", shell("touch a"), "Noted the swordfish.")
    assert "Only dana" in (await team.whispered(thread, "!delete", by=team.sam)).text
    question = await team.whispered(thread, "!delete")
    assert "Only dana" in (await team.chat.click(team.sam, question, "Delete")).text
    await team.chat.click(team.dana, question, "Delete")
    await team.sees(thread, "are erased")
    assert not team.workspace(thread).parent.exists()

    await team.kill()
    team.model.script("Nothing.")
    await team.ask("what do you know?", thread)
    await team.start()
    await team.sees(thread, "Nothing.")
    assert "swordfish" not in team.prompt
    assert not any(b"swordfish" in file.read_bytes() for file in team.home.glob("*.db*"))

    async def has_the_call(store):
        return [json.loads(line)["tool"] async for line in audit(store.ledger, kinds=["call"])] == ["run_shell"]

    await team.stored(has_the_call)


async def test_details_pages_through_every_round(team):
    await team.start()
    rounds = [Reply(f"Step {n}.", [call("list_directory", glob=f"glob-{n}-" + "x" * 200)]) for n in range(15)]
    receipt = await team.settled(await team.turn("go", *rounds, "Done."))
    pages = [(await team.chat.click(team.dana, receipt, "Details")).message]
    while pages[-1].buttons:
        pages.append((await team.chat.click(team.dana, pages[-1], "More")).message)
    whole = "\n".join(page.text for page in pages)
    assert len(pages) > 1
    assert [whole.count(f"Step {n}.") for n in range(15)] == [1] * 15


async def test_tools_are_switched_for_a_thread_and_stay_so(team):
    await team.start()
    thread = await team.turn("hi", "Hi.")
    listing = await team.whispered(thread, "!tools")
    assert "built-in · asks: write_file, edit_file" in listing.text
    await team.chat.pick(team.dana, listing, ["read_file", "grep"])
    await team.sees(thread, "run_shell off")
    await team.restart()
    await team.chat.say(team.dana, thread, "!tools on get_datetime")
    await team.turn("go", shell("ls"), "Cannot.", place=thread)
    assert team.model.requests[-1].tools == ["read_file", "grep", "get_datetime"]
    assert "no tool named 'run_shell'" in team.results[0]


async def test_reload_takes_up_an_operators_tool_and_a_new_default_model(team):
    await team.start()
    thread = await team.turn("hi", "Hi.")
    (team.home / "tools").mkdir()
    (team.home / "tools/shout.py").write_text(
        'def shout(text: str) -> str:\n    """Shouts."""\n    return text.upper()\n'
    )
    team.configure(model="newer")
    answer = await team.whispered(thread, "!reload", by=team.ada)
    assert "Changed settings: model.\nAdded: shout." in answer.text
    team.model.script(Reply(calls=[call("shout", text="hey")]), "Done.")
    await team.ask("go", thread)
    await team.chat.click(team.dana, await team.card(thread, '"text": "hey"'), "Approve")
    await team.settled(thread, 2)
    assert (team.model.requests[-1].model, team.results) == ("newer", ["HEY"])


@pytest.mark.only_on("discord")
async def test_arguments_are_suggested_while_typing(team):
    await team.start(models={"quick": {}, "deep": {}})
    assert await team.chat.suggestions(team.dana, team.channel, "model QU") == ["quick"]


async def test_the_slash_command_says_how_to_invite_the_bot(team):
    elsewhere = team.chat.channel("elsewhere", bot=False)
    await team.start()
    reaction = await team.chat.slash(team.dana, elsewhere, "do a thing", task=True)
    assert any(cure in reaction.text.lower() for cure in ("invite", "permission"))
    assert team.model.requests == []
