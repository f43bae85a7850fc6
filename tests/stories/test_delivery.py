"""What reaches the thread, whatever the platform does."""

import asyncio
import re
from dataclasses import replace

import pytest

from tests.standins.model import Hold, Reply, call
from threadhand.adapters.discord.platform import DiscordPlatform
from threadhand.adapters.slack import files as slack_files
from threadhand.chat.delivery import deliverer as delivery
from threadhand.chat.delivery import send_queue
from threadhand.chat.platform import Rate
from threadhand.session.events import CommandDone


async def test_the_status_shows_streaming_text_and_the_answer_stands_once(team):
    await team.start()
    hold = Hold()
    team.model.script(Reply("Working on **it** now.", thinking="private thoughts", hold=hold))
    thread = await team.ask("go")
    status = await team.sees(thread, "Working on", button="Stop")
    assert status.text.startswith("⏳ Round 1")
    hold.release()
    await team.settled(thread)
    assert await team.transcript(thread) == [
        "✅ Done · 1 round · T · N tokens · cost unknown [Details]",
        "Working on **it** now.",
    ]


async def test_each_round_can_have_its_own_message(team):
    await team.start(status="round")
    thread = await team.turn(
        "go",
        Reply("First the time.", [call("get_datetime")]),
        Reply(calls=[call("list_directory")]),
        "Done now.",
    )
    first, second, receipt, answer = await team.transcript(thread)
    assert first.startswith("Round 1\nFirst the time.\n✓ get_datetime")
    assert second.startswith("Round 2\n✓ list_directory")
    assert (receipt[:17], answer) == ("✅ Done · 3 rounds", "Done now.")

    await team.restart(status="request")
    await team.turn("again", "Again.", place=thread)
    assert len(team.texts(thread)) == 6


@pytest.mark.parametrize("lines", [167, 375, 1100])
async def test_a_long_answer_is_split_with_its_fences_whole_or_becomes_a_file(team, lines):
    await team.start()
    answer = "Here:\n```py\n" + "".join(f"x{n:04} = {n:03}\n" for n in range(lines)) + "```\nThe end."
    thread = await team.turn("go", Reply(answer, hold=None))
    shown = team.chat.shown(thread)[1:]
    if files := shown[-1].files:
        assert files == {"answer.md": answer.encode()}
        assert "answer.md" in shown[0].text
    else:
        assert [n for each in shown for n in re.findall(r"x(\d{4})", each.text)] == [f"{n:04}" for n in range(lines)]
        assert all(each.text.count("```") % 2 == 0 for each in shown)
        assert shown[-1].text.endswith("The end.")


async def test_a_very_long_answer_is_a_file_unless_uploads_are_refused(team):
    await team.start()
    paragraphs = {"slack": 70, "discord": 8}[team.chat.name]
    answer = "\n\n".join(["word " * 200] * paragraphs) + "The end."
    thread = await team.turn("go", answer)
    assert await team.file(thread, "answer.md") == answer.encode()

    team.chat.fail("upload", "forbidden", times=100)
    other = await team.turn("go", answer)
    assert "The end." in team.texts(other)[-1]


async def test_nothing_the_model_writes_pings_or_unfurls(team):
    await team.start()
    group = team.chat.group("oncall", [team.sam])
    text = f"@everyone @here <!channel> <@{team.sam}> <@&{group}> <!subteam^{group}> https://example.com/x"
    hold = Hold()
    team.model.script(Reply(text, [call("run_shell", command=f"echo '{text}'")], hold=hold), text)
    thread = await team.ask("go")
    await team.sees(thread, "everyone", button="Stop")
    hold.release()
    await team.settled(thread)
    assert [(shown.pinged, shown.unfurls) for shown in team.chat.shown(thread)] == [(set(), False)] * 2


@pytest.mark.parametrize(
    ("operation", "how"),
    [("post", "lose_reply"), ("post", "drop"), ("post", "500"), ("post", "429"), ("edit", "500"), ("edit", "429")],
)
async def test_the_answer_stands_once_through_a_fault(team, operation, how):
    await team.start()
    hold = Hold()
    team.model.script(Reply("The answer.", hold=hold))
    thread = await team.ask("go")
    await team.sees(thread, "The answer.", button="Stop")
    team.chat.fail(operation, how, times=2)
    hold.release()
    await team.settled(thread)
    assert [text[:6] for text in team.texts(thread)] == ["✅ Done", "The an"]


async def test_runs_go_on_while_the_platform_is_down_and_the_thread_catches_up(team):
    await team.start(approval_mode="auto")
    hold = Hold()
    team.model.script(Reply("…", [call("run_shell", command="touch made")], hold=hold), "All done.")
    thread = await team.ask("go")
    await team.sees(thread, "⏳")
    team.chat.fail("any", "500", times=10_000)
    hold.release()
    await team.heard(thread, "All done.")
    assert (team.workspace(thread) / "made").exists()
    team.chat.fail("any", "500", times=0)
    await team.settled(thread)
    assert team.texts(thread)[1:] == ["All done."]


async def test_an_answer_that_was_never_posted_is_posted_after_a_restart(team):
    await team.start()
    team.chat.fail("post", "500", times=10_000)
    team.model.script("Late.")
    thread = await team.ask("go")
    await team.heard(thread, "Late.")
    await team.kill()
    team.chat.fail("post", "500", times=0)
    await team.start()
    await team.settled(thread)
    assert team.texts(thread)[1:] == ["Late."]


@pytest.mark.only_on("discord")
async def test_a_wait_of_minutes_in_one_thread_holds_up_no_other(team):
    await team.start()
    team.chat.fail("post", "429", seconds=300)
    team.model.script("Kept.")
    held = await team.ask("first")
    await team.heard(held, "Kept.")
    await team.turn("second", "Free.", place=team.chat.direct(team.sam), by=team.sam)
    assert team.texts(held) == []


async def test_a_deleted_status_message_comes_back(team):
    await team.start()
    hold = Hold()
    team.model.script(Reply("Answer.", hold=hold))
    thread = await team.ask("go")
    team.chat.delete(await team.sees(thread, "⏳"))
    if team.chat.name == "discord":
        team.chat.archive(thread)
    hold.release()
    await team.settled(thread)
    assert sorted(text[:6] for text in team.texts(thread)) == ["Answer", "✅ Done"]


@pytest.mark.paced
async def test_twenty_runs_share_the_platforms_rates_without_a_refusal(team):
    channels = [team.chat.channel(f"room-{n}") for n in range(20)]
    await team.start()
    hold = Hold()
    team.model.respond = lambda request: Reply("Streaming along.", hold=hold)
    threads = [await team.ask("go", channel) for channel in channels]
    await asyncio.gather(*(team.sees(thread, "⏳") for thread in threads))
    await team.model.request(20)
    hold.release()
    await team.until(lambda: all(team.texts(thread)[1:] == ["Streaming along."] for thread in threads))
    await team.until(lambda: all(team.texts(thread)[0].startswith("✅") for thread in threads), 100)


async def test_a_mention_behind_hundreds_of_messages_of_downtime_is_answered(team):
    await team.start()
    await team.turn("first", "One.")
    await team.kill()
    for number in range(229):
        await team.chat.say(team.sam, team.channel, f"chatter {number}")
    thread = await team.ask("and now?")
    team.model.script("Two.")
    await team.start()
    await team.sees(thread, "Two.")


@pytest.mark.only_on("discord")
async def test_a_mention_during_a_restart_waits_for_the_server_and_its_roles(team):
    await team.start(users=[team.chat.group("staff", [team.dana])])
    await team.turn("first", "One.")
    await team.kill()
    thread = await team.ask("and now?")
    team.model.script("Two.")
    team.chat.gateway.guild_delay = 1
    await team.start()
    await team.sees(thread, "Two.", seconds=20)
    assert team.chat.whispers(team.dana) == []


def endless_answer():
    return "\n\n".join(f"Paragraph {number}. {'word ' * 200}" for number in range(200))


async def test_an_answer_whose_upload_is_refused_has_a_most_number_of_messages(team):
    await team.start()
    team.chat.fail("upload", "forbidden", times=100)
    thread = await team.turn("go", endless_answer())
    _receipt, _opening, why, *pieces, last = team.texts(thread)
    assert why.startswith("⚠️ Could not upload answer.md")
    assert len(pieces) == 10 and pieces[0].startswith("Paragraph 0.")
    assert last.startswith("✂️ That is only the start of 203,")


@pytest.mark.only_on("discord")
async def test_stop_ends_the_posting_of_an_answer_also_across_a_restart(team, monkeypatch):
    monkeypatch.setattr(DiscordPlatform, "limits", replace(DiscordPlatform.limits, posts=Rate(5, 3600)))
    await team.start()
    team.chat.fail("upload", "forbidden", times=100)
    team.model.script(endless_answer())
    thread = await team.ask("go")
    # The five posts are the status, the opening, the refused upload, the warning and the first piece.
    await team.until(lambda: len(team.texts(thread)) == 4)
    await team.chat.say(team.dana, thread, "!stop")

    async def is_stored(store):
        return any(isinstance(entry.event, CommandDone) for entry in await store.log.read(team.session(thread)))

    await team.stored(is_stored)
    await team.restart()
    await team.sees(thread, "Stopped, so the rest of the answer is not posted")
    await team.published(thread)
    assert sum("Paragraph" in text for text in team.texts(thread)) == 2


@pytest.mark.only_on("slack")
async def test_an_upload_that_fails_every_time_is_given_up_with_a_notice(team, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(slack_files, "SETTLING_SECONDS", 0)
    await team.start()
    thread = await team.turn("go", "One.")
    team.chat.fail("upload", "internal_error", times=1000)
    await team.chat.say(team.dana, thread, "!export")
    await team.until(lambda: team.chat.server.calls["files.completeUploadExternal"])
    await team.turn("again", "Two.", place=thread)
    notice, _receipt, answer = team.texts(thread)[2:]
    assert "Could not upload thread-" in notice and "It failed 3 times" in notice and "internal_error" in notice
    assert answer == "Two."


@pytest.mark.only_on("slack")
async def test_what_a_long_outage_left_unposted_goes_out_at_the_next_connection(team, monkeypatch, caplog):
    monkeypatch.setattr(send_queue, "GIVE_UP_SECONDS", 0)
    await team.start()
    team.model.script(Reply("Late.", hold=(hold := Hold())))
    thread = await team.ask("go")
    await hold.reached.wait()
    team.chat.fail("any", "500", times=10**6)
    hold.release()

    async def has_ended(store):
        return not await store.sessions.runnable([team.chat.name])

    await team.stored(has_ended)
    await team.until(lambda: "messages are left until" in caplog.text)
    monkeypatch.setattr(send_queue, "GIVE_UP_SECONDS", 3_600)
    team.chat.fail("any", "500", times=0)
    await team.chat.drop_sockets()
    await team.settled(thread)
    assert team.texts(thread)[-1] == "Late."


@pytest.mark.only_on("slack", "discord")
async def test_whoever_asked_is_told_when_a_channel_refuses_the_answer(team, monkeypatch):
    monkeypatch.setattr(send_queue, "REFUSALS_RETRIED", 0)
    await team.start()
    team.model.script(Reply("The door code is 4721.", hold=(hold := Hold())))
    thread = await team.ask("go")
    await team.sees(thread, "Round 1")
    team.chat.fail("post", "forbidden")
    hold.release()
    told = await team.sees(team.chat.direct(team.dana), "but could not post it")
    assert "#general" in told.text and "4721" not in told.text
