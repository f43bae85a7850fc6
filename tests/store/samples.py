import pytest

from threadhand.policy.rules import Rule
from threadhand.session import events as e
from threadhand.session.log import LedgerLine, Thread
from threadhand.session.messages import Blob, Native, ToolCall, ToolSchema, Usage
from threadhand_tools.tool import Preview

DANA = e.Person("U1", "Dana")
SAM = e.Person("U2", "Sam")
THREAD = Thread("slack", "C1", "1.5")
AWKWARD = "👩‍💻 \x00 \ud800 \udc00\ud83d\ude00 '\"\\ %s :x \r\n"

on_servers = pytest.mark.parametrize("kind", ["postgres", "mariadb"])
on_lasting = pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])

_BLOB = Blob("ab/cd", "a.png", "image/png")
_USAGE = Usage(10, 2, 3, 4, 0.25)
_RULE = Rule("allow", "run_shell", "src/*", "git status", ("approve",))
_PREVIEW = Preview("ls", "ls -l", "bash", "src", "ls -l", ("a", "b"), "f00", ("yes", "no"))

# In the order of frozen_events.txt. Add to both, and change no line of that file.
EVENTS = [
    e.Said(DANA, "hello", "context", "k1", 1.5, (_BLOB,), True, False),
    e.ContextSet("m", "Be brief.", (ToolSchema("grep", "Searches.", {"required": ["pattern"]}),)),
    e.Replied(2, "m", "Looking.", (ToolCall("c1", "grep", "{"),), Native("m", {"a": [None]}), _USAGE, True, 0.5),
    e.Asked("3.0", "approval", {"command": "ls"}, _PREVIEW, ("careful",), "note", ("approve", "reject"), _RULE, True),
    e.Decided(4, SAM, "edit", "why", {"command": "pwd"}),
    e.Granted(SAM, _RULE, "C1"),
    e.Granted(SAM, None),
    e.Revoked(6, SAM),
    e.RoleSet("U3", "approver", SAM),
    e.RoleSet("U3", None, SAM),
    e.Started("3.0", "ls", "rule"),
    e.Finished("3.0", "ok", "é 👍", "ls", 0.25, "src", (_BLOB,), ("a__b",), True),
    e.Snapshotted("abc"),
    e.Stopped(DANA),
    e.Ended("budget", "spent", ("a.py",), 5.0),
    e.Resumed(SAM, 5.0),
    e.Recovered(),
    e.ModelNote("note"),
    e.ThreadNotice("**done**", (_BLOB,), "raw"),
    e.Compacted("summary", 12, "m", _USAGE, 8192),
    e.Rewound(1),
    e.Cleared(),
    e.SettingChanged("mode", "auto", DANA),
    e.CommandQueued("rewind", DANA, "2"),
    e.CommandDone(24, 1),
    e.CommandDone(25, 1, in_part=True, redone=True),
    e.ProjectOpened("work-web", "web", "git@example.com:acme/web.git", "3f2a"),
    e.ProcessEnded("p1", "Exit code 1 after 60.0 s", "failed", 1),
    e.Claimed("host-1"),
    e.Reloaded(),
    e.HostsGranted(SAM, ("example.com", "*.example.org:8443"), "*"),
    e.Spent("m", Usage(10, 2, cost=0.25, estimated=True), DANA),
    e.HelperCalled("3.0", "grep", "{}", e.Finished("1.0", "ok", "found", hosts_reached=("a.example",))),
    e.OverheardCut(7),
    e.ChannelSet("C1", "mode", "manual", DANA),
    e.PromptPartSet("notes", "x"),
    e.ReadersSet("guests", "U1"),
    e.Said(DANA, "fix it", quoted="a failed check", link="https://example.com/thread"),
    e.Asked("3.0", "approval", {}, Preview("ls", hosts=("b.example",)), hosts=("b.example",), hosts_only=True),
    e.Finished("3.0", "ok", "x", hosts_refused=("b.example",), instructions=("src/AGENTS.md",), checklist=("test",)),
    e.ThreadNotice("revised", key="k"),
    e.KeptWaiting(7, "It waits."),
    e.Finished("3.0", "ok", "x", quotes=("1.5",)),
    e.Redacted(("0f",), 2),
    e.Erased(),
]


def spend(cost, *, at=1.0, asker=DANA):
    return LedgerLine("spend", 1, at, asker.id, asker.name, model="m", input_tokens=10, output_tokens=2, cost=cost)


async def add(store, *events, session="s", at=1.0, ledger=()):
    seq = (await store.sessions.get(session)).seq
    entries = [e.Entry(seq + number, at, event) for number, event in enumerate(events, 1)]
    return await store.log.append(session, entries, ledger)


async def events_of(store, session="s"):
    return [entry.event for entry in await store.log.read(session)]


async def lines_of(store, **wanted):
    return [placed.line async for placed in store.ledger.lines(**wanted)]
