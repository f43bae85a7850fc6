"""The conversations API and the feature seam, without a platform."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agent.logs import ADA, DANA, TAG, typed_command
from tests.standins.model import ModelStandIn, Reply, call
from threadhand import app as wiring
from threadhand.adapters.terminal.actor import TerminalFrontEnd
from threadhand.agent.calls.authorize import MAX_SUMMARY, authorize
from threadhand.agent.calls.execution import execute
from threadhand.agent.loop import advance
from threadhand.conversations.actor import Actor, Member, Roles
from threadhand.errors import Refusal, UsageProblem
from threadhand.feature import Feature
from threadhand.host import Host
from threadhand.policy.rules import Rule
from threadhand.session import events as ev
from threadhand.session.journal import TEAM
from threadhand.session.log import Thread
from threadhand.session.messages import ToolCall
from threadhand.settings.loading import load_settings
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import Output, Plan, Preview, Risk

THREAD = Thread("slack", "C012345678", "1.1")
SECRET = "a-secret-of-some-length"


def actor(person=DANA, *, via="chat", **roles):
    return Actor(Member(person, at_home=True), Roles(**roles), via, TerminalFrontEnd())


USER = actor(user=True)


@asynccontextmanager
async def running(**flags):
    async with wiring.open_app(load_settings(flags)) as app:
        await app.store.sessions.create(THREAD.session, THREAD, DANA)
        yield app, await app.services.session(THREAD, lambda progress: None)


async def make_call(session, name, arguments="{}"):
    await session.journal.append(ev.Replied(session.state.seq, "m", calls=(ToolCall("", name, arguments),)))
    return session.state.active.open_calls[0]


async def test_an_actor_without_the_role_starts_nothing():
    async with running() as (app, session):
        with pytest.raises(Refusal, match="does not have access"):
            await app.conversations.submit(actor(approver=True), THREAD, "go")
        assert session.state.seq == 0


async def test_a_key_is_taken_once_and_secrets_and_length_are_checked(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    async with running(max_message_characters=50) as (app, session):
        submissions = [app.conversations.submit(USER, THREAD, f"use {SECRET}", key="k", quoted=SECRET) for _ in "ab"]
        assert sorted(await asyncio.gather(*submissions)) == [False, True]
        (said,) = session.state.active.messages.values()
        assert (said.text, said.quoted) == ("use [masked secret]", "[masked secret]")
        with pytest.raises(Refusal, match="max_message_characters"):
            await app.conversations.submit(USER, THREAD, "x" * 51)


async def test_a_message_sent_in_somebodys_name_answers_no_question():
    async with running() as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        asking = await make_call(session, "ask_user")
        await session.journal.append(ev.Asked(asking.id, "question", {}, Preview("", choices=())))
        absent = actor(via="forge", user=True)
        assert not await app.conversations.submit(absent, THREAD, "a check failed", only_if_idle=True)
        assert asking.card.is_open
        assert await app.conversations.submit(absent, THREAD, "a check failed")
        assert asking.decision is None


async def test_acting_for_somebody_uses_their_roles_of_now():
    async with running(users=["dana"]) as (app, _):
        host = Host(app.store, app.services.journals, app)
        with pytest.raises(Refusal, match="not connected to slack"):
            await host.actor_for(DANA, THREAD, via="forge")
        app.platforms = {"slack": TerminalFrontEnd()}
        assert (await host.actor_for(DANA, THREAD, via="forge")).roles == Roles(user=True, approver=True)
        with pytest.raises(Refusal, match="does not have access"):
            await host.actor_for(ADA, THREAD, via="forge")


async def test_the_api_refuses_whoever_cannot_see_the_thread():
    class Hiding(TerminalFrontEnd):
        async def link(self, thread, viewer):
            return None

    outsider = replace(actor(user=True, approver=True), front_end=Hiding())
    async with running() as (app, session):
        api = app.conversations
        for attempt in (
            lambda: api.submit(outsider, THREAD, "go"),
            lambda: api.command(outsider, THREAD, typed_command("status"), prefix="!"),
            lambda: api.decide(outsider, THREAD, f"details:{THREAD.session}:1"),
            lambda: api.decide(outsider, THREAD, "in::status"),
        ):
            with pytest.raises(Refusal, match="cannot see that thread"):
                await attempt()
        assert session.state.seq == 0
        assert await api.submit(replace(outsider, sees_thread=True), THREAD, "go")


async def test_the_api_keeps_the_pace_of_messages_but_never_holds_up_a_stop():
    async with running(max_messages_per_minute=2) as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        await app.conversations.command(USER, THREAD, typed_command("status"), prefix="!")
        with pytest.raises(Refusal, match="over 2 messages in a minute"):
            await app.conversations.submit(USER, THREAD, "again")
        await app.conversations.command(USER, THREAD, typed_command("stop"), prefix="!")
        assert session.state.active.stopped_by == DANA


@pytest.mark.parametrize(
    ("tool", "argument"),
    [("run_shell", "command"), ("grep", "pattern"), ("ask_user", "question"), ("delegate", "task")],
)
async def test_a_summary_is_masked_before_it_is_cut(monkeypatch, tool, argument):
    monkeypatch.setenv("SOME_TOKEN", SECRET)
    async with running() as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        for start in range(30, 110, 10):
            made = await make_call(session, tool, json.dumps({argument: "x" * start + SECRET + "y" * 200}))
            summary = (await authorize(session, made, session.usable_tools())).preview.summary
            assert SECRET[:4] not in summary and len(summary) <= MAX_SUMMARY


async def test_a_call_is_credited_to_the_grant_that_matched():
    async with running() as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        for person, command in ((DANA, "cargo test"), (ADA, "go test")):
            await session.journal.append(ev.Granted(person, Rule("allow", "run_shell", command=command)))
        made = await make_call(session, "run_shell", '{"command": "cargo test"}')
        assert (await authorize(session, made, session.usable_tools())).granted_by == DANA


async def test_a_card_that_closes_during_the_click_leaves_no_channel_grant(monkeypatch):
    async with running() as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        waiting = await make_call(session, "run_shell")
        await session.journal.append(ev.Asked(waiting.id, "approval", {}, Preview(""), rule=TAG))
        log, append = app.store.log, app.store.log.append

        async def after_another_writer(id, entries, ledger=()):
            monkeypatch.setattr(log, "append", append)
            await append(THREAD.session, [ev.Entry(session.state.seq + 1, 0, ev.Stopped(DANA))])
            return await append(id, entries, ledger)

        monkeypatch.setattr(log, "append", after_another_writer)
        admin, action = actor(ADA, user=True, approver=True, admin=True), f"always:{THREAD.session}:{waiting.card.seq}"
        with pytest.raises(Refusal, match="no longer open"):
            await app.conversations.decide(admin, THREAD, action, form={"scope": "channel"})
        assert (await app.services.journals.open(TEAM)).state.grants == {}


@pytest.mark.needs("git")
@pytest.mark.parametrize("event", [ev.Stopped(DANA), ev.Said(DANA, "no, wait")])
async def test_stop_or_steering_between_the_leave_and_the_start_runs_nothing(event):
    async with running(approval_mode="auto") as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        await session.environment.workspace.wait_for_setup(lambda text: None)
        writing = await make_call(session, "write_file", '{"path": "a", "content": "x"}')
        authorized = await authorize(session, writing, session.usable_tools())
        await session.journal.append(event)
        await execute(session, writing, authorized)
        assert (writing.started, (session.environment.folders.root / "a").exists()) == (None, False)


async def test_a_features_tool_learns_who_asked_and_reaches_the_store(monkeypatch):
    def feature(host):
        async def plan(arguments, context):
            async def run():
                rows = await host.store.sessions.of_person("slack", context.asker_id, 10)
                return Output(f"{context.asker_id} has {len(rows)}")

            return Plan(Preview(""), run)

        tool = define("count_threads", "Counts.", Arguments, Risk.READS, plan, local=False)
        return Feature(tools=lambda session: [tool])

    monkeypatch.setitem(sys.modules, "threadhand.features.counting.feature", SimpleNamespace(feature=feature))
    monkeypatch.setattr(wiring, "FEATURES", ("counting",))
    async with ModelStandIn() as model, running(**model.settings_for()) as (app, session):
        model.script(Reply(calls=[call("count_threads")]), "Done.")
        await app.conversations.submit(USER, THREAD, "go")
        await advance(session)
        assert model.requests[-1].results == ["dana has 1"]


async def test_a_feature_that_is_off_gives_no_tool_and_no_command():
    async with running(features_off=["Clock", "hosts"]) as (app, session):
        assert {"get_datetime", "ask_user"} & session.usable_tools().keys() == {"ask_user"}
        assert "hosts" not in app.conversations.commands
    with pytest.raises(UsageProblem, match="features_off names clok, which is no feature"):
        async with running(features_off=["clok"]):
            pass


async def test_reload_names_what_needs_a_restart():
    async with running() as (app, _):
        home = Path(os.environ["THREADHAND_HOME"])
        (home / "config.toml").write_text('features_off = ["clock"]\nmax_rounds = 3\n')
        (home / ".env").write_text("DISCORD_TOKEN=another\n")
        assert "These take effect at the next start: features_off, DISCORD_TOKEN." in await app.reload()
