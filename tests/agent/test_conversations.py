"""The conversations API and the feature seam, without a platform."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agent.logs import ADA, DANA, TAG
from tests.standins.model import ModelStandIn, Reply, call
from threadhand import app as wiring
from threadhand.adapters.terminal.actor import TerminalFrontEnd
from threadhand.agent.calls.authorize import authorize
from threadhand.agent.calls.execution import execute
from threadhand.agent.loop import advance
from threadhand.conversations.actor import Actor, Member, Roles
from threadhand.conversations.feature import Feature
from threadhand.errors import Refusal, UsageProblem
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
        with pytest.raises(Refusal, match="not connected to slack"):
            await app.conversations.actor_for(DANA, THREAD, via="forge")
        app.conversations.front_ends["slack"] = TerminalFrontEnd()
        found = [(await app.conversations.actor_for(each, THREAD, via="forge")).roles for each in (DANA, ADA)]
        assert found == [Roles(user=True, approver=True), Roles()]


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
        await session.environment.workspace.wait_for_setup()
        writing = await make_call(session, "write_file", '{"path": "a", "content": "x"}')
        authorized = await authorize(session, writing, session.usable_tools())
        await session.journal.append(event)
        await execute(session, writing, authorized)
        assert (writing.started, (session.environment.folders.root / "a").exists()) == (None, False)


async def test_a_features_tool_learns_who_asked_and_reaches_the_store(monkeypatch):
    def feature(conversations):
        async def plan(arguments, context):
            async def run():
                rows = await conversations.store.sessions.of_person("slack", context.asker_id, 10)
                return Output(f"{context.asker_id} has {len(rows)}")

            return Plan(Preview(""), run)

        tool = define("count_threads", "Counts.", Arguments, Risk.READS, plan, local=False)
        return Feature(tools=lambda session: [tool])

    monkeypatch.setitem(sys.modules, "threadhand.features.counting", SimpleNamespace(feature=feature))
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
