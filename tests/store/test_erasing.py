"""What a redaction and an erasure do to the log, its indexes, the ledger and SQLite's files."""

import json
import subprocess
from dataclasses import replace
from hashlib import sha256

import pytest
from sqlalchemy.util import greenlet_spawn

from tests.store.samples import DANA, SAM, THREAD, add, events_of, lines_of, on_lasting
from threadhand.features.search_threads.store import find_sessions
from threadhand.session import events as e
from threadhand.session.history import as_text
from threadhand.session.journal import Journals
from threadhand.session.log import LedgerLine
from threadhand.session.messages import Blob, Native, ToolCall
from threadhand.session.redaction import DELETED, source_of
from threadhand.store import scrubbing, tables
from threadhand.store.database import limits
from threadhand_tools.tool import Preview

WORD = "xylophone"
PICTURE = Blob("s/1", "key.png", "image/png")


def redaction(id):
    return e.Redacted((source_of(id),), 1)


def in_files(folder):
    """Read by another program, since closing the file here would drop this process's locks on it."""
    return subprocess.run(["grep", "-rq", WORD[1:], folder]).returncode == 0


def told(journal):
    return "\n".join(as_text(turn.message) for turn in journal.state.history.turns)


async def tangled_thread(store):
    """The word, from the message m1, has reached all that the bot makes of a message."""
    text = f"use {WORD}\n[Attached: /home/scratch/key.txt]"
    await add(
        store,
        e.Said(SAM, text, key="m1", images=(PICTURE,)),
        e.Said(SAM, f"or {WORD}2", key="m1 edit 5"),
        e.Replied(
            2, "m", calls=(ToolCall("a", "read_file", '{"path": "$SCRATCH/key.txt"}'), ToolCall("b", "read", ""))
        ),
        e.Finished("3.0", "ok", WORD, images=(PICTURE,)),
        e.Finished("3.1", "ok", f"> {WORD}", quotes=("m1",)),
        e.Replied(5, "m", "Done.", native=Native("m", {"thinking": WORD})),
        e.Ended("answered"),
        e.Compacted(f"Sam said {WORD}", 6, "m"),
        e.ThreadNotice("Here is the message:", verbatim=text),
        e.ThreadNotice(files=(Blob("s/2", "thread-s.html", "text/html"), Blob("s/3", "changes.patch", "text/x-diff"))),
        e.Said(DANA, "and the harbour?", key="m2"),
    )


@on_lasting
async def test_a_deleted_message_leaves_nothing_in_the_log_its_indexes_or_any_process(store, connect, url, tmp_path):
    await tangled_thread(store)
    here, there = await Journals(store.log).open("s"), await Journals((await connect(url)).log).open("s")
    held, updated = there.state.active, (await store.sessions.get("s")).updated
    assert WORD in told(there) and (url or in_files(tmp_path))

    await here.append(redaction("m1"))
    await there.refresh()
    fresh = await Journals(store.log).open("s")
    assert told(here) == told(there) == told(fresh)
    assert DELETED in told(fresh) and "Done." in told(fresh) and "harbour" in told(fresh)
    assert there.state.active is held
    assert WORD not in repr([await events_of(store), here.state, there.state]) + told(there)
    assert "key.png" not in repr(await events_of(store))
    assert [blob.name for blob in there.state.announcements[10].files] == ["changes.patch"]
    row = await store.sessions.get("s")
    assert (row.title, row.updated) == ("and the harbour?", updated)
    assert [
        await find_sessions(store.database, [word], "slack", [THREAD.channel], limit=9) for word in (WORD, "harbour")
    ] == [[], ["s"]]
    assert not in_files(tmp_path)
    assert not await add(store, e.Said(SAM, WORD, key="m1")), "A redelivery must not bring it back"


@pytest.mark.parametrize("kind", ["sqlite"])
class TestWhatFollowsFromAMessage:
    async def test_an_answer_and_a_reason_go_with_their_copies(self, store):
        calls = (ToolCall("a", "ask", "{}"), ToolCall("b", "run", "{}"))
        await add(
            store,
            e.Said(DANA, "go"),
            e.Replied(1, "m", calls=calls),
            e.Asked("2.0", "question", {}, Preview("Which?")),
            e.Asked("2.1", "approval", {}, Preview("run")),
            e.Said(SAM, WORD, "answer", key="m1"),
            e.Decided(3, SAM, "reply", WORD),
            e.Finished("2.0", "replied", f"Sam: {WORD}"),
            e.Decided(4, SAM, "reject", "quartzite"),
            e.Finished("2.1", "rejected", "Sam: quartzite"),
            redaction("m1"),
        )
        assert (WORD in (left := repr(await events_of(store))), "quartzite" in left) == (False, True)
        await add(store, redaction(SAM.id))
        assert "quartzite" not in repr(await events_of(store))

    async def test_summaries_that_never_held_it_stay(self, store):
        def request(seq, text, key=""):
            done = [e.Replied(seq, "m", "Yes."), e.Ended("answered"), e.Compacted(f"about {text}", seq + 1, "m")]
            return [e.Said(DANA, text, key=key), *done]

        await add(store, *request(1, "before"), *request(5, WORD, "m1"), e.Cleared(), *request(10, "after"))
        await add(store, redaction("m1"))
        summaries = [event.summary for event in await events_of(store) if isinstance(event, e.Compacted)]
        assert summaries == ["about before", "", "about after"]

    async def test_a_request_that_quotes_it_keeps_its_own_words(self, store):
        await add(store, e.Said(DANA, "look into this", quoted=WORD, quotes=("m1", SAM.id)), redaction(SAM.id))
        assert (await events_of(store))[0].text == "look into this" and WORD not in repr(await events_of(store))

    async def test_a_note_leaves_the_stored_prompts(self, store):
        await add(store, e.PromptPartSet("n", WORD, (SAM.id,)), e.ContextSet("m", f"Be brief. {WORD}", ()))
        await add(store, redaction(SAM.id))
        assert (await events_of(store))[1].system == "Be brief. " and WORD not in repr(await events_of(store))

    @pytest.mark.parametrize("event", [e.Erased(), redaction("m1")])
    async def test_sessions_that_quote_this_one_are_marked(self, store, event):
        await store.sessions.create("other", THREAD, DANA)
        await add(store, e.ModelNote(WORD, quotes=("s",)), session="other")
        await add(store, e.Said(SAM, WORD, key="m1"))
        assert not await store.sources.due()
        await add(store, event)
        assert await store.sources.due() == {"other": [source_of("s")]}

    async def test_a_long_read_delays_only_the_scrub(self, store, connect, tmp_path, monkeypatch):
        monkeypatch.setattr(limits, "CHECKPOINT_SECONDS", 0)
        await add(store, e.Said(SAM, WORD, key="m1"))

        async def read_meanwhile(connection):
            await greenlet_spawn(connection.execute, tables.sessions.select())
            assert await add(store, redaction("m1"))

        await (await connect()).database.snapshot(read_meanwhile)
        assert in_files(tmp_path)
        await store.log.scrub()
        assert not in_files(tmp_path)

    @pytest.mark.parametrize("is_large", [False, True])
    async def test_the_file_is_rebuilt_at_once_or_if_large_at_a_quiet_moment(self, store, monkeypatch, is_large):
        async def free_pages():
            return await store.database.read(lambda each: each.exec_driver_sql("PRAGMA freelist_count").scalar())

        if is_large:
            monkeypatch.setattr(scrubbing, "MAX_QUICK_VACUUM_BYTES", 0)
        await add(store, e.ModelNote("x" * 100_000))
        await add(store, e.Erased())
        assert bool(await free_pages()) == is_large
        await store.log.scrub(is_quiet=True)
        assert not await free_pages()


TARGETS = {
    json.dumps({"path": "letter.txt", "content": f"Dear {WORD}"}): "letter.txt",
    json.dumps({"command": f"KEY='a {WORD}' psql -c {WORD}"}): "psql",
    json.dumps({"command": f"echo '{WORD}"}): "echo",
    json.dumps({"url": f"https://{WORD}:x@example.com/?q={WORD}"}): "example.com",
    json.dumps({"patch": f"*** Begin Patch\n*** Add File: a.txt\n+{WORD}\n*** End Patch"}): "a.txt",
    json.dumps({"text": WORD}): "",
    f'{{"erased": true, "{WORD}': "",
    "[" * 100_000: "",
}


@on_lasting
async def test_the_audit_of_an_erased_conversation_keeps_who_when_the_tool_the_target_and_a_hash(store, tmp_path):
    call = LedgerLine("call", 1, 5.0, DANA.id, DANA.name, SAM.id, SAM.name, tool="tool", outcome="ok")
    others = [
        replace(call, kind="decision", arguments="{}", final_arguments=WORD, basis=f"always allow echo {WORD}"),
        replace(call, kind="grant", detail=f"allow echo {WORD} in this thread"),
        replace(call, kind="grant", detail="allow a.example, b.example in this thread"),
    ]
    await add(store, e.ModelNote("x"), ledger=[*(replace(call, arguments=each) for each in TARGETS), *others])
    await store.sessions.create("kept", THREAD, DANA)
    await add(store, e.ModelNote("x"), session="kept", ledger=[replace(call, at=6.0, arguments="whole")])
    await add(store, e.Erased(), e.Erased())

    *lines, kept = await lines_of(store)
    assert WORD not in repr(lines) and not in_files(tmp_path) and kept.arguments == "whole"
    for line, (arguments, target) in zip(lines, TARGETS.items(), strict=False):
        digest = sha256(arguments.encode()).hexdigest()
        assert json.loads(line.arguments) == {"erased": True, "target": target, "sha256": digest}
        assert replace(line, arguments="") == call
    assert [line.detail for line in lines[-2:]] == ["allow echo … in this thread", others[-1].detail]


@pytest.mark.parametrize("kind", ["memory"])
@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o770, 0o700), (0o1777, 0o1777)])
async def test_a_home_becomes_private_unless_it_is_a_shared_folder(connect, url, tmp_path, before, after):
    tmp_path.chmod(before)
    await connect(url)
    assert tmp_path.stat().st_mode & 0o7777 == after
