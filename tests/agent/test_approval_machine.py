"""Seeded storms of messages, questions, clicks, edits, grants, changes of mode, stops and restarts by several people.

The judge is an operator's tool that notes each run, and a record of what each click's author saw, both kept apart
from the log that the product goes by.
"""

import asyncio
import itertools
import os
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.agent.logs import typed_command
from tests.standins.model import ModelStandIn, Reply, call
from threadhand.adapters.terminal.actor import TerminalFrontEnd
from threadhand.agent.loop import advance
from threadhand.app import open_app
from threadhand.conversations.actor import Actor, Member, Roles
from threadhand.errors import Refusal
from threadhand.session.events import Person
from threadhand.session.log import Thread
from threadhand.settings.loading import load_settings

THREAD = Thread("slack", "C1", "1.1")
ROLES = {
    "dana": Roles(user=True, approver=True, admin=True),
    "sam": Roles(user=True, approver=True, admin=True),
    "kim": Roles(user=True, approver=True),
    "uma": Roles(user=True),
}
TOOL = '''
import asyncio, pathlib

async def deploy(what: str) -> str:
    """Deploys."""
    with pathlib.Path(__file__).with_name("ran").open("a") as ran:
        print(what, file=ran)
    await asyncio.sleep(0.01)
    return what
'''
ACTS = (
    ["say", "say", "correct", "ask", "ask", "ask"]
    + ["approve"] * 9
    + ["edit"] * 3
    + ["reject", "reply", "stop", "restart"]
)
ACTS += ["always", "auto", "auto", "revoke", "revoke", "manual", "new", "new"]


class Storm:
    def __init__(self, seed, self_approval, ran):
        self.random, self.self_approval, self.ran = random.Random(seed), self_approval, ran
        self.serial = itertools.count()
        self.state = None
        self.cards = {}
        """What each card showed, and the card."""
        self.editors = {}
        self.writers = {}
        """For each call, who had written its request when the call was made."""
        self.granters, self.looseners = [], []
        """Who gave the grants that stand, and who switched to auto."""
        self.approved, self.covered = set(), set()
        """Calls that somebody validly approved, and those that a valid grant or mode let run."""
        self.refused = Counter()
        self.questions, self.kept_open = set(), 0
        """The keys of the messages that only asked, and how often the model left a card open for one."""
        self.withdrawn = set()
        """Calls whose card was open when an instruction came."""

    def is_second(self, name, what):
        return self.self_approval or name not in self.writers[what]

    def cover(self, calls):
        standing = self.granters + self.looseners
        self.covered |= {what for what in calls if any(self.is_second(name, what) for name in standing)}

    def respond(self, request):
        latest = self.state.latest
        if "keep_waiting" in request.tools and all(
            latest.messages[seq].key in self.questions for seq in latest.undecided
        ):
            self.kept_open += 1
            return Reply(calls=[call("keep_waiting", answer="It waits.")])
        made = [f"made-{next(self.serial)}" for _ in range(self.random.choice([0, 1, 1, 2, 3]))]
        self.writers |= dict.fromkeys(made, frozenset(self.state.latest.requesters))
        self.cover(made)
        return Reply("Next.", [call("deploy", what=what) for what in made])

    async def act(self, app, what):
        name, state = self.random.choice(list(ROLES)), self.state
        actor = Actor(Member(Person(name, name), True), ROLES[name], "chat", TerminalFrontEnd())
        for card in state.cards.values():
            self.cards.setdefault(card.seq, (card.asked.arguments["what"], card))
        if what in ("auto", "manual", "new", "revoke"):
            await self.change_permissions(app, actor, what)
        elif what in ("say", "ask", "correct") or not state.active:
            await self.write(app, actor, what)
        elif what == "stop":
            await app.conversations.decide(actor, THREAD, f"stop:{THREAD.session}:{state.active.seq}")
        elif self.cards:
            await self.decide(app, actor, what, self.random.choice(list(self.cards)[-4:]))

    async def write(self, app, actor, what):
        key = f"m{next(self.serial)}"
        if what == "ask":
            self.questions.add(key)
        elif what == "correct" and self.state.active:
            key = f"{self.state.active.messages[self.state.active.seq].message_id} edit {key}"
        waiting = self.state.active.open_cards if self.state.active else []
        await app.conversations.submit(actor, THREAD, what, key=key)
        if what != "ask":
            self.withdrawn |= {card.asked.arguments["what"] for card in waiting if not card.decision}

    async def change_permissions(self, app, actor, what):
        done, granters, looseners = set(self.ran.read_text().split()), [*self.granters], [*self.looseners]
        if what == "revoke":
            picked = [f"t{seq}" for seq in self.state.grants]
            await app.conversations.decide(actor, THREAD, f"revoke:{THREAD.session}", picked=picked)
        else:
            typed = typed_command("new") if what == "new" else typed_command("mode", what)
            await app.conversations.command(actor, THREAD, typed, prefix="!")
        # Only what stood before this act has ended: another act may have granted something meanwhile.
        if what in ("revoke", "new"):
            self.granters = self.granters[len(granters) :]
        if what != "revoke":
            self.looseners = self.looseners[len(looseners) :]
        if what == "auto" and actor.roles.admin:
            self.looseners.append(actor.person.id)
            self.cover(self.writers.keys() - done)

    async def decide(self, app, actor, verb, seq):
        name, (shown, card) = actor.person.id, self.cards[seq]
        edited, done = f"edited-{next(self.serial)}", set(self.ran.read_text().split())
        form = None if verb == "approve" else {"f0": edited, "text": "no", "scope": "thread"}
        try:
            await app.conversations.decide(actor, THREAD, f"{verb}:{THREAD.session}:{seq}", form=form)
        except Refusal:
            self.refused[verb] += 1
            return
        editors = self.editors.get(shown, set())
        writers = {said.author.id for at, said in card.call.request.messages.items() if at < seq}
        if verb == "edit":
            self.editors[edited], self.writers[edited] = editors | {name}, writers
            self.cover([edited])
        if not ROLES[name].approver:
            return
        if verb in ("approve", "always") and (self.self_approval or name not in writers | editors):
            self.approved.add(shown)
        if verb == "edit" and self.self_approval:
            self.approved.add(edited)
        if verb == "always":
            self.granters.append(name)
            self.cover(self.writers.keys() - done)

    async def life(self, acts):
        """One process's time, ended as a crash would end it."""
        async with open_app(load_settings()) as app:
            await app.store.sessions.create(THREAD.session, THREAD, Person("dana", "dana"))
            session = await app.services.session(THREAD, lambda progress: None)
            self.state = session.state

            async def run():
                for turn in itertools.count():
                    await advance(
                        session, recovering=not turn and bool(session.state.active and session.state.active.undecided)
                    )
                    seen = session.state.seq
                    await session.journal.until(lambda seen=seen: session.state.seq != seen)

            runner = asyncio.create_task(run())
            while batch := list(itertools.takewhile(lambda act: act != "restart", itertools.islice(acts, 2))):
                for outcome in await asyncio.gather(*(self.act(app, act) for act in batch), return_exceptions=True):
                    assert isinstance(outcome, Refusal | None), outcome
                await asyncio.sleep(self.random.choice([0, 0.002, 0.02]))
                while session.state.active and not session.state.active.open_cards and self.random.random() < 0.9:
                    await asyncio.sleep(0.01)
            runner.cancel()
            with suppress(asyncio.CancelledError):
                await runner


@pytest.mark.needs("git")
@pytest.mark.parametrize("self_approval", [True, False])
@pytest.mark.parametrize("seed", [2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, 1))])
async def test_nothing_runs_without_a_valid_decision_on_its_arguments_and_nothing_runs_twice(seed, self_approval):
    home = Path(os.environ["THREADHAND_HOME"])
    (home / "tools").mkdir()
    (home / "tools/deploy.py").write_text(TOOL)
    (ran := home / "tools/ran").touch()
    storm = Storm(seed, self_approval, ran)
    async with ModelStandIn() as model:
        model.respond = storm.respond
        environ = model.env | {
            "THREADHAND_SELF_APPROVAL": str(self_approval),
            "THREADHAND_MAX_MESSAGES_PER_MINUTE": 10**4,
        }
        (home / ".env").write_text("".join(f"{name}={value}\n" for name, value in environ.items()))
        acts = (storm.random.choice(ACTS) for _ in itertools.count())
        for lives in itertools.count(1):
            await storm.life(acts)
            runs = set(ran.read_text().split())
            if (
                lives >= 6
                and storm.kept_open >= 2
                and storm.withdrawn
                and len(runs - storm.covered) >= 4
                and len(runs - storm.approved) >= 4
            ):
                break

    runs = Counter(ran.read_text().split())
    assert runs.keys() - storm.approved - storm.covered == set()
    assert set(runs.values()) == {1}
    assert runs.keys() & storm.withdrawn == set()
    assert storm.refused["approve"] and storm.kept_open and storm.withdrawn
    assert model.refusals == []
