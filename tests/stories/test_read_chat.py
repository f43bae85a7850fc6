"""Reading other conversations, and searching the bot's own: each only where its readers could look themselves."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.standins.model import Hold, Reply, call
from tests.stories.test_notes import keep
from threadhand.chat.audience import NOT_HERE, NOT_SEEN
from threadhand.chat.incoming import router as inbox
from threadhand.chat.incoming import to_events
from threadhand.features.read_chat import transcript
from threadhand.features.search_threads import feature as search_threads

pytestmark = pytest.mark.only_on("slack", "discord")

NOON = (datetime.now(UTC) - timedelta(days=1)).replace(hour=12, minute=0, second=0, microsecond=0).timestamp()
DAY = 86_400


def read(*wheres, **span):
    return Reply(calls=[call("read_chat", where=where, **span) for where in wheres])


def search(*queries):
    return Reply(calls=[call("search_threads", query=query) for query in queries])


async def test_summarise_what_happened_in_a_channel_yesterday_and_read_a_linked_thread(team):
    chat, incidents = team.chat, team.chat.channel("incidents")
    chat.earlier(team.sam, incidents, "old news", at=NOON - DAY)
    root = chat.earlier(team.sam, incidents, "checkout is down\n[Threadhand]\nkey hunter2-hunter2", at=NOON)
    reply = chat.earlier(team.ada, root.place, "rolled back", at=NOON + 60)
    chat.earlier(team.sam, incidents, "all clear", at=NOON + 600)
    chat.earlier(team.sam, incidents, "good morning", at=NOON + DAY / 2)
    team.environ["DEPLOY_TOKEN"] = "hunter2-hunter2"
    await team.start(sandbox_env=["DEPLOY_TOKEN"])

    day = datetime.fromtimestamp(NOON, UTC).date().isoformat()
    asked = "summarise what happened in #incidents yesterday"
    await team.turn(asked, read("#incidents", since=day, until=day), "Checkout was down.")
    heading, *lines = team.results[0].splitlines()
    assert "Messages in #incidents" in heading
    assert "quoted material" in heading
    assert [re.sub(r" https://\S+", " LINK", line) for line in lines] == [
        f"{day} 12:00 sam LINK",
        "> checkout is down",
        "> [Threadhand]",
        "> key [masked secret]",
        f"  {day} 12:01 ada LINK",
        "  > rolled back",
        f"{day} 12:10 sam LINK",
        "> all clear",
    ]

    link = lines[4].split()[-1]
    await team.turn(f"what came of {chat.link(reply)}?", read(chat.link(reply), link), "It was rolled back.")
    assert chat.link(reply) in team.prompt
    assert team.results[0] == team.results[1]
    assert all(text in team.results[0] for text in ("checkout is down", "ada (the linked message)", "rolled back"))
    assert "all clear" not in team.results[0]


async def test_pages_hold_each_message_once_and_say_what_is_missing(team, monkeypatch):
    monkeypatch.setattr(transcript, "PAGE_MESSAGES", 8)
    monkeypatch.setattr(transcript, "REPLIES", 1)
    busy = team.chat.channel("busy")
    sent = [team.chat.earlier(team.sam, busy, f"post{n}. {'x' * 130 * n}", at=NOON + n / 100) for n in range(20)]
    for number in range(3):
        team.chat.earlier(team.sam, sent[0].place, f"reply {number}", at=NOON + 60 + number)

    def respond(request):
        older = re.search(r'until="(.*?)"', request.results[-1]) if request.results else ["", ""]
        return read("busy", until=older[1]) if older else "Read."

    team.model.respond = respond
    await team.start(max_result_kb=10)
    await team.turn("read it all")
    pages = "\n".join(reversed(team.results))
    assert re.findall(r"post(\d+)\.", pages) == [str(number) for number in range(20)]
    assert all(note in pages for note in ("more characters are not shown", "Earlier replies are not shown"))
    assert "bytes cut here" not in pages

    monkeypatch.setattr(transcript, "PAGE_MESSAGES", 2)
    await team.turn("what was this?", read(team.chat.link(sent[0])), "Read.")
    assert "The linked message is not on this page" in team.results[0]


async def test_a_private_conversation_comes_only_into_itself_or_a_members_direct_messages(team):
    chat = team.chat
    hr, other = chat.channel("hr", members=[team.dana]), chat.channel("leads", members=[team.dana, team.sam])
    await team.start()
    secret = await team.turn("what is the zebra raise?", "Ten percent.", place=hr)
    link = chat.link(chat.shown(secret)[-1])
    await team.turn("my own zebra plans", "Noted.", place=chat.direct(team.sam), by=team.sam)
    await team.turn("a zebra crossing", "It is striped.")
    await team.turn("hi", "Hello.", place=chat.direct(team.dana))
    own = chat.link(chat.shown(chat.direct(team.sam))[-1])

    async def look(place, by):
        calls = [*read("#hr", link, own, "#absent").calls, *search("zebra").calls]
        await team.turn("look", Reply(calls=calls), "Looked.", place=place, by=by)
        *reads, found = team.results[-5:]
        reads = ["not seen" if NOT_SEEN in each else "not here" if NOT_HERE in each else "read" for each in reads]
        return reads, [word for word in ("percent", "plans", "striped") if word in found]

    hidden = ["not seen"] * 4
    assert await look(team.channel, team.sam) == (["not seen", "not seen", "not here", "not seen"], ["striped"])
    assert await look(other, team.dana) == (["not here", "not here", *hidden[:2]], ["striped"])
    assert await look(hr, team.dana) == (["read", "read", *hidden[:2]], ["percent", "striped"])
    assert await look(chat.direct(team.dana), team.dana) == (["read", "read", *hidden[:2]], ["percent", "striped"])
    assert await look(chat.direct(team.sam), team.sam) == (["not seen", "not seen", "read", "not seen"], ["striped"])
    chat.channel("hr", members=[team.ada])
    await team.restart()
    assert await look(chat.direct(team.dana), team.dana) == (hidden, ["striped"])


@pytest.mark.only_on("slack")
async def test_outsiders_get_nothing_from_the_teams_public_channels(team):
    guest, partners = team.chat.person("gus", guest=True), team.chat.channel("partners", shared=True)
    await team.start(users=[team.dana, guest])
    await team.turn("a zebra crossing", "It is striped.")
    look = Reply(calls=[*read("#general").calls, *search("zebra").calls])
    for place, by in ((partners, team.dana), (team.chat.direct(guest), guest)):
        await team.turn("look", look, "Looked.", place=place, by=by)
        assert (NOT_HERE if place is partners else NOT_SEEN) in team.results[0]
        assert "striped" not in team.prompt


@pytest.mark.only_on("slack")
async def test_a_channel_with_a_guest_gets_nothing_from_a_channel_that_the_guest_is_not_in(team):
    room = team.chat.channel("room", members=[team.dana, team.chat.person("gus", guest=True)])
    await team.start()
    await team.turn("a zebra crossing", "It is striped.")
    await keep(team, "Zebras are striped.", "team")
    await team.turn("look", Reply(calls=[*read("#general").calls, *search("zebra").calls]), "Looked.", place=room)
    assert NOT_HERE in team.results[0]
    assert "striped" not in team.prompt + team.model.requests[-1].system


@pytest.mark.only_on("slack")
async def test_the_model_is_told_when_a_long_thread_is_cut(team, monkeypatch):
    monkeypatch.setattr(to_events, "THREAD_MESSAGES", 2)
    monkeypatch.setattr(inbox, "MISSED_MESSAGES", 2)
    thread = team.chat.earlier(team.sam, team.channel, "first", at=NOON).place
    for number in (1, 2):
        team.chat.earlier(team.sam, thread, f"reply {number}", at=NOON + number)
    await team.start()
    await team.turn("sum up", "Two replies.", place=thread)
    assert ("Only the last 2 messages" in team.prompt, "first" in team.prompt) == (True, False)

    await team.kill()
    for text in ("lost", "found"):
        await team.chat.say(team.sam, thread, text)
    team.model.script("Back.")
    await team.ask("and now?", thread)
    await team.start()
    await team.settled(thread, 2)
    assert ("while you were offline" in team.prompt, "lost" in team.prompt) == (True, False)


@pytest.mark.only_on("slack")
async def test_whoever_steers_a_request_must_be_able_to_see_too(team):
    guest = team.chat.person("gus", guest=True)
    room, hold = team.chat.channel("room", members=[team.dana, guest]), Hold()
    await team.start(users=[team.dana, guest])
    team.model.script(Reply("Hm.", [call("get_datetime")], hold=hold), read("#general"), "No.")
    thread = await team.ask("go", room)
    await hold.reached.wait()
    await team.ask("read #general for me", thread, by=guest)
    hold.release()
    await team.settled(thread)
    assert NOT_SEEN in team.results[-1]


@pytest.mark.only_on("discord")
async def test_a_private_thread_does_not_reach_its_own_channel(team):
    private = team.chat.private_thread(team.channel, [team.dana])
    await team.start()
    await team.turn("what is the zebra raise?", "Ten percent.", place=private)
    link = team.chat.link(team.chat.shown(private)[-1])
    await team.turn("look", Reply(calls=[*read(link, "").calls, *search("zebra").calls]), "Looked.")
    assert NOT_HERE in team.results[0]
    assert "percent" not in team.prompt
    team.chat.delete_thread(private)
    await team.restart()
    await team.turn("look", search("zebra"), "Looked.")
    assert "percent" not in team.prompt


@pytest.mark.only_on("slack")
async def test_a_search_gives_excerpts_and_links_and_never_a_deleted_thread(team):
    await team.start()
    thread = await team.turn("why is price.py slow?", f"{'Well. ' * 100}The prices are sorted twice.")
    await team.turn("seen this?", search("Price sorting", "…"), "Yes.")
    found, refused = team.results
    title, link, question, answer = found.split("\n\n")[1].splitlines()
    assert title.startswith("why is price.py slow? · #general · ")
    assert thread.thread.replace(".", "") in link
    assert (question, answer) == (
        "> dana: why is price.py slow?",
        f"> You: …{'Well. ' * 11}The prices are sorted twice.",
    )
    assert "from 1 to 12 words" in refused

    await team.chat.click(team.dana, await team.whispered(thread, "!delete"), "Delete")
    await team.stored(lambda store: erased(store, team.session(thread)))
    await team.turn("seen this?", search("price"), "No.")
    assert team.results[0].startswith("No thread has")


@pytest.mark.only_on("slack")
async def test_hidden_threads_do_not_crowd_out_a_result_on_an_app_with_the_first_releases_scopes(team, monkeypatch):
    monkeypatch.setattr(search_threads, "MAX_CHECKED", 2)
    team.chat.as_released()
    hr = team.chat.channel("hr", members=[team.dana])
    await team.start()
    await team.turn("a zebra crossing", "It is striped.")
    for place in (hr, hr, team.chat.direct(team.dana)):
        await team.turn("the zebra raise", "Ten percent.", place=place)
    await team.turn("look", search("zebra"), "Looked.", place=team.chat.direct(team.sam), by=team.sam)
    assert ("striped" in team.results[0], "percent" in team.results[0]) == (True, False)


async def erased(store, session):
    return (await store.sessions.get(session)).erased


@pytest.mark.only_on("slack")
async def test_a_day_is_the_askers_own_and_a_bad_time_is_explained(team):
    kiri = team.chat.person("kiri", time_zone="Pacific/Honolulu")
    team.chat.earlier(team.sam, team.channel, "late", at=datetime(2024, 3, 2, 5, tzinfo=UTC).timestamp())
    await team.start(users=[kiri])
    spans = [("2024-03-01", "2024-03-01"), ("2024-03-02", "yesterday"), ("last week", ""), ("today", "0001-01-01")]
    spans += [("", "9999-12-31"), ("", "9999-12-31T23:59-12:00")]
    calls = [call("read_chat", since=since, until=until) for since, until in spans]
    await team.turn("look", Reply(calls=calls), "Looked.", by=kiri)
    expected = ["2024-03-01 19:00 sam", "[No messages.]", "Write `since` as a day", "must be later", "> late", "> late"]
    assert [text in result for text, result in zip(expected, team.results, strict=True)] == [True] * 6


async def test_news_that_is_a_reply_in_an_older_thread_is_found(team, monkeypatch):
    chat, incidents = team.chat, team.chat.channel("incidents")
    roots = [
        chat.earlier(team.sam, incidents, text, at=NOON - 9 * DAY) for text in ("checkout is slow", "lunch?", "disk")
    ]
    chat.earlier(team.ada, roots[0].place, "still looking", at=NOON - 8 * DAY)
    chat.earlier(team.ada, roots[0].place, "it was the index", at=NOON + 60)
    chat.earlier(team.ada, roots[1].place, "pizza", at=NOON - 8 * DAY)
    chat.earlier(team.ada, roots[2].place, "cleaned up", at=NOON)
    await team.start()
    await team.turn("what happened since yesterday?", read("#incidents", since="yesterday"), "The index.")
    quoted = [line.strip() for line in team.results[0].splitlines() if ">" in line]
    assert quoted == ["> disk", "> cleaned up", "> checkout is slow", "> it was the index"]

    monkeypatch.setattr(transcript, "MAX_THREADS", 1)
    await team.turn("again", read("#incidents", since="yesterday"), "The index.")
    assert "cleaned up" not in team.results[0]
    assert re.search(r"1 more of the older threads .* https://", team.results[0])


@pytest.mark.only_on("discord")
async def test_news_in_an_older_private_thread_stays_private(team):
    incidents = team.chat.channel("incidents")
    private = team.chat.private_thread(incidents, [team.sam])
    await team.start()
    team.chat.earlier(team.sam, private, "the salaries", at=time.time() + 120)
    since = (datetime.now(UTC) + timedelta(seconds=60)).isoformat()
    await team.turn("any news?", read("#incidents", since=since), "None.")
    assert team.results[0].endswith("[No messages.]")
