"""What reading, copying and erasing the bot's records costs, as the home and a thread grow."""

import asyncio
import json
import time

import aiohttp

from tests.bench.scaling import Stopwatch, at_two_sizes, code, prose
from tests.bench.served import served
from tests.standins.model import Reply, call
from tests.web.conftest import Site
from threadhand.features.notes.store import Note, Notes
from threadhand.session import events as ev
from threadhand.session.journal import Journals
from threadhand.session.ledger import ledger_line
from threadhand.session.log import Thread
from threadhand.session.messages import ToolCall, Usage
from threadhand.store.store import open_store

CHANNELS, PEOPLE, CALLS_IN_A_THREAD = 12, 40, 3
THREADS_AT_ONCE = 100
LEAVER = "U00000007"
SPENT = Usage(input_tokens=9_000, output_tokens=200, cost=0.01)


async def records(sizes):
    """Lists, reports, pages, backup and erasing"""
    return await at_two_sizes(_measure, sizes.home_threads)


async def _measure(threads):
    async with served("Slack", "watched") as team, aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        site, watch = Site(team, http), Stopwatch(team)
        await team.start()
        long = await team.turn("Read the modules.", "I will.")
        aside = await team.chat.say(team.sam, long, "The word is xylophone.")
        await team.heard(long, "xylophone")
        await team.kill()
        await _fill(team, threads, team.session(long))
        await team.start()

        await _pages(watch, await site.client(team.ada), site.path(long))
        await _in_chat(watch, team, long)
        async with watch.step("Erasing a message from the long thread"):
            team.chat.delete(aside)
            await team.stored(lambda store: _ends_with(store, team.session(long), ev.Redacted))
        assert "a-model" in await watch.command("`threadhand usage`", "usage")
        assert (await watch.command("`threadhand audit`", "audit")).count("read_file") >= threads
        await watch.command("`threadhand backup`", "backup", archive := team.home.with_name("all.tgz"))
        async with watch.step("`forget`, of one person in 40"):
            question = await team.whispered(team.channel, f"!forget {LEAVER}", by=team.ada, mention=True)
            await team.chat.click(team.ada, question, "Erase")
            await team.stored(_leaver_is_gone)
        await team.kill()
        await watch.command("`threadhand restore`", "restore", "--yes", archive)
        await team.start()
    return watch.timings


async def _pages(watch, client, thread):
    for name, path, expected in (
        ("The long thread's page, first view", thread, "That is all."),
        ("The inbox page", "/", "Inbox"),
        ("The usage page", "/usage", "a-model"),
        ("The audit page", "/audit", "read_file"),
        ("The audit as CSV", "/audit.csv", "read_file"),
        ("The notes page", "/notes", "Note 0"),
    ):
        async with watch.step(name):
            assert expected in await client.text(path), name


async def _in_chat(watch, team, long):
    for text, expected in (("sessions", "Task"), ("inbox", "Nothing waits"), ("usage", "$"), ("notes", "Note 0")):
        async with watch.step(f"`{text}`"):
            answer = await team.whispered(team.channel, f"!{text}", by=team.ada, mention=True)
        assert expected in answer.text, answer.text
    async with watch.step("A request that searches the threads"):
        await team.turn("Search.", Reply(calls=[call("search_threads", query="class attribute")]), "Searched.")
    assert "attribute" in team.results[-1] and "No thread has" not in team.results[-1], team.results
    for form in ("html", "json"):
        async with watch.step(f"`export {form}` of the long thread"):
            await team.chat.say(team.dana, long, f"!export {form}")
            assert b"That is all." in await team.file(long, f".{form}")


async def _ends_with(store, session, kind):
    row = await store.sessions.get(session)
    return any(isinstance(entry.event, kind) for entry in await store.log.read(session, row.seq - 1))


async def _leaver_is_gone(store):
    return all([(await store.sessions.get(each)).erased for each in await store.sources.sessions_with(LEAVER)])


async def _fill(team, threads, long):
    """Short threads in public channels, and in the long one a call for every third of them."""
    channels = [team.chat.channel(f"room{number}").channel for number in range(CHANNELS)]
    people = [ev.Person(team.ada, "ada"), *(ev.Person(f"U{number:08}", "somebody") for number in range(1, PEOPLE))]
    store = await open_store(team.home, None)
    journals = Journals(store.log)

    async def request(session, person, number, calls):
        """In one append, since a commit for each event would take most of the part's time."""
        state, entries, lines = (await journals.open(session)).state, [], []

        def add(event):
            entries.append(entry := ev.Entry(state.seq + 1, time.time(), event))
            lines.extend(filter(None, [ledger_line(state, entry)]))
            state.apply(entry)

        add(ev.Said(person, f"Task {number}. {prose(number)}", key=f"{number}.000100"))
        for each in range(number, number + calls):
            path = f"src/module_{each}.py"
            made = ToolCall("", "read_file", json.dumps({"path": path}))
            add(ev.Replied(state.seq, "a-model", f"I read `{path}`.", (made,), usage=SPENT))
            add(ev.Finished(f"{state.seq}.0", "ok", code(each), path))
        add(ev.Replied(state.seq, "a-model", f"{prose(number + 1)} That is all."))
        add(ev.Ended("answered"))
        assert await store.log.append(session, entries, lines)
        await store.log.rest(session, state.seq, [])
        await store.sessions.mark_delivered(session, state.seq)

    async def short(number):
        thread, person = Thread("slack", channels[number % CHANNELS], f"{number}.000100"), people[number % PEOPLE]
        await store.sessions.create(thread.session, thread, person)
        await request(thread.session, person, number, CALLS_IN_A_THREAD)

    try:
        for start in range(0, threads, THREADS_AT_ONCE):
            await asyncio.gather(*map(short, range(start, min(start + THREADS_AT_ONCE, threads))))
        await request(long, ev.Person(team.dana, "dana"), threads, threads // 3)
        for number in range(max(1, threads // 100)):
            text, place = f"Note {number}. {prose(number)[:80]}", Thread("slack", channels[number % CHANNELS])
            await Notes(store.database).add(Note(0, "team", "", text, people[0], place, False, time.time()))
    finally:
        await store.close()
