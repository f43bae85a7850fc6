"""Short ways to write a log and fold it."""

from threadhand.conversations.commands.parsing import TypedCommand
from threadhand.conversations.commands.table import command_table
from threadhand.policy.rules import Rule
from threadhand.session import events as ev
from threadhand.session.messages import ToolCall
from threadhand.session.state import State
from threadhand.settings.schema import Settings
from threadhand_tools.tool import Preview

DANA, SAM, ADA = (ev.Person(name, name) for name in ("dana", "sam", "ada"))
TAG = Rule("allow", tool="run_shell", command="git tag")
ANSWERED = ev.Ended("answered")


def settings(**values):
    return Settings.model_validate({"home": "/nowhere", **values})


def add(state, *events):
    for event in events:
        state.apply(ev.Entry(state.seq + 1, 1000.0 + state.seq, event))
    return state


def fold(*events):
    return add(State(), *events)


def reply(state, *tools, text="", saw=None):
    """Adds a reply that calls these tools, and returns the calls."""
    calls = tuple(ToolCall("", name, "{}") for name in tools)
    add(state, ev.Replied(state.seq if saw is None else saw, "m", text, calls))
    return state.latest.rounds[-1].calls


def answer(state):
    reply(state, text="Done.")
    return add(state, ANSWERED)


def ask(state, call):
    add(state, ev.Asked(call.id, "approval", {}, Preview("")))
    return call.card


def texts(state):
    return [getattr(turn.message, "text", "results") for turn in state.history.turns]


def typed_command(name, argument=""):
    return TypedCommand(name, argument, command_table())
