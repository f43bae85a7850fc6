"""Who may do what, and what a late click or a late call may still change."""

import asyncio

import pytest

from tests.agent.logs import ADA, ANSWERED, DANA, SAM, TAG, typed_command
from tests.agent.test_conversations import THREAD, USER, actor, make_call, running
from tests.standins.model import Hold, ModelStandIn, Reply
from threadhand.adapters.terminal.actor import TerminalFrontEnd
from threadhand.agent.calls.authorize import authorize
from threadhand.agent.calls.execution import execute
from threadhand.agent.limits import PARK_AT_RECOVERIES
from threadhand.agent.loop import advance
from threadhand.conversations.access import NoAccess, actor_in
from threadhand.conversations.actor import Member
from threadhand.errors import Refusal
from threadhand.session import events as ev
from threadhand.session.messages import ToolCall
from threadhand_tools.tool import Preview

APPROVER = actor(SAM, user=True, approver=True)
DANA_AS_ADMIN = actor(DANA, user=True, approver=True, admin=True)


async def open_cards(app, session, count=1):
    """Dana asks, and each call of the reply gets a card that offers the same grant."""
    await app.conversations.submit(USER, THREAD, "go")
    await session.journal.append(ev.Replied(session.state.seq, "m", calls=(ToolCall("", "run_shell", "{}"),) * count))
    calls = session.state.active.open_calls
    await session.journal.append(*(ev.Asked(call.id, "approval", {}, Preview(""), rule=TAG) for call in calls))
    return session.state.active.open_cards


async def click(app, who, verb, number, form=None):
    return await app.conversations.decide(who, THREAD, f"{verb}:{THREAD.session}:{number}", form=form)


async def answer(session):
    await session.journal.append(ev.Replied(session.state.seq, "m", "Done."), ANSWERED)


@pytest.mark.parametrize(("verb", "form"), [("approve", None), ("edit", {}), ("always", {"scope": "thread"})])
async def test_a_user_who_is_no_approver_lets_nothing_run(verb, form):
    async with running() as (app, session):
        (card,) = await open_cards(app, session)
        with pytest.raises(Refusal, match="Only an approver"):
            await click(app, actor(SAM, user=True), verb, card.seq, form)
        assert card.is_open


async def test_somebody_without_a_role_cannot_even_reject_or_stop():
    async with running() as (app, session):
        (card,) = await open_cards(app, session)
        for verb, number in (("reject", card.seq), ("stop", session.state.active.seq)):
            with pytest.raises(NoAccess):
                await click(app, actor(SAM), verb, number, {})
        assert card.is_open


async def test_a_requester_neither_grants_nor_loosens_where_a_second_person_is_needed():
    async with running(self_approval=False) as (app, session):
        (card,) = await open_cards(app, session)
        with pytest.raises(Refusal, match="A second person"):
            await click(app, DANA_AS_ADMIN, "always", card.seq, {"scope": "thread"})
        with pytest.raises(Refusal, match="A second person"):
            await app.conversations.command(DANA_AS_ADMIN, THREAD, typed_command("mode", "auto"), prefix="!")
        assert (session.state.grants, session.state.choices) == ({}, {})


async def test_a_grant_does_not_approve_the_granters_own_edit():
    async with running(self_approval=False) as (app, session):
        first, edited, third = await open_cards(app, session, 3)
        await session.journal.append(ev.Decided(edited.seq, SAM, "edit", arguments={}), edited.asked)
        await click(app, APPROVER, "always", first.seq, {"scope": "thread"})
        assert [card.call for card in session.state.active.open_cards] == [edited.call]
        assert third.decision.verdict == "approve"


async def test_an_old_stop_button_spares_the_next_request():
    async with running() as (app, session):
        await app.conversations.submit(USER, THREAD, "first")
        await answer(session)
        await app.conversations.submit(USER, THREAD, "second")
        with pytest.raises(Refusal, match="already ended"):
            await click(app, USER, "stop", session.state.requests[0].seq)
        assert not session.state.active.stopped_by


async def test_delete_erases_no_message_that_came_after_it_was_asked_for():
    async with running() as (app, session):
        asked_at = session.state.seq
        await app.conversations.submit(USER, THREAD, "one more thing")
        await answer(session)
        with pytest.raises(Refusal, match="has gone on"):
            await click(app, USER, "delete", asked_at)
        await click(app, USER, "delete", session.state.seq)
        with pytest.raises(Refusal, match="being erased"):
            await app.conversations.submit(USER, THREAD, "and another")


@pytest.mark.needs("git")
@pytest.mark.parametrize("meanwhile", ["started elsewhere", "asked again"])
async def test_an_authorized_call_does_not_start_twice_or_past_a_newer_card(meanwhile):
    async with running(approval_mode="auto") as (app, session):
        await app.conversations.submit(USER, THREAD, "go")
        await session.environment.workspace.wait_for_setup(lambda text: None)
        writing = await make_call(session, "write_file", '{"path": "a", "content": "x"}')
        authorized = await authorize(session, writing, session.usable_tools())
        if meanwhile == "started elsewhere":
            await session.journal.append(ev.Started(writing.id, "a"))
        else:
            await session.journal.append(ev.Asked(writing.id, "approval", {}, Preview("")))
        await execute(session, writing, authorized)
        assert not (session.environment.folders.root / "a").exists()


async def test_an_answer_that_was_stored_is_given_however_many_crashes_follow():
    async with running() as (app, session):
        await app.conversations.submit(actor(ADA, user=True), THREAD, "go")
        await session.journal.append(
            ev.Replied(session.state.seq, "m", "Done."), *[ev.Recovered()] * PARK_AT_RECOVERIES
        )
        await advance(session, recovering=True)
        assert session.state.latest.ended.reason == "answered"


async def test_a_reply_that_another_writer_made_needless_is_paid_for():
    hold, price = Hold(), {"input": 1000, "output": 0}
    async with ModelStandIn() as model, running(price=price, **model.settings_for()) as (app, session):
        model.script(Reply("Mine.", hold=hold, input_tokens=1_000))
        await app.conversations.submit(USER, THREAD, "go")
        work = asyncio.create_task(advance(session))
        await hold.reached.wait()
        await session.journal.append(ev.Replied(session.state.seq, "m", "Theirs."))
        hold.release()
        await work
        assert session.state.latest.final_reply.text == "Theirs."
        assert await app.store.log.spent(session=session.id) == 1


async def test_a_group_lets_no_guest_in():
    class OneGroup(TerminalFrontEnd):
        async def groups(self, member, where, among):
            return {"leads"}

    async with running(users=["leads"]) as (app, _):
        members = [Member(SAM, at_home=False, guest=guest) for guest in (False, True)]
        actors = [await actor_in(app.services, THREAD, member, OneGroup(), via="chat") for member in members]
        assert [each.roles.user for each in actors] == [True, False]
