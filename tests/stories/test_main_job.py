import copy

from tests.standins.model import Reply, call


async def test_a_mention_reads_asks_survives_a_restart_and_remembers(team, tmp_path):
    (tmp_path / "notes.txt").write_text("the tide is at six\n")
    await team.start(project=str(tmp_path))
    team.model.script(
        Reply("Let me look.", [call("read_file", path="notes.txt")]),
        Reply(calls=[call("run_shell", command="echo once >> log.txt")]),
        "Logged: **high tide** at six.",
    )
    thread = await team.ask("log the tide")
    card = await team.card(thread, "echo once >> log.txt")
    stale = copy.deepcopy(card)
    await team.restart()
    await team.chat.click(team.dana, card, "Approve")
    second = await team.chat.click(team.sam, stale, "Approve")
    await team.settled(thread)
    await team.sees(thread, "Approved by dana\n")
    print(second.text, *[(s.text, s.buttons) for s in team.chat.shown(thread)], team.prompt, sep="\n")
    assert (team.workspace(thread) / "log.txt").read_text() == "once\n"
