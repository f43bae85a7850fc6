"""Long lists come a page at a time with nothing lost, every kind of card can be decided, and the figures add up."""

import re
import subprocess
import sys

from tests.standins.model import Reply, call
from threadhand.features.web.pages import audit, inbox, timeline
from threadhand.session.events import ThreadNotice
from threadhand.session.journal import Journals


async def all_pages(client, path, onward, pattern):
    pages = []
    while True:
        pages.append(re.findall(pattern, page := await client.text(path)))
        if not (link := re.search(rf'="([^"]+)">{onward}<', page)):
            return pages
        path = link[1]


async def test_a_thread_the_inbox_and_the_audit_are_paged(site, team, monkeypatch):
    for module, name in ((timeline, "ITEMS_AT_ONCE"), (audit, "PAGE"), (inbox, "PAGE")):
        monkeypatch.setattr(module, name, 2)
    await team.start()
    words = [f"word{number}" for number in range(5)]
    thread = await team.turn("topic0", *(Reply(calls=[call("grep", pattern=word)]) for word in words[:3]), "Done.")
    await team.turn("more", *(Reply(calls=[call("grep", pattern=word)]) for word in words[3:]), "Done.", place=thread)
    for title in ("topic1", "topic2"):
        await team.turn(title, "Yes.")
    client = await site.client()

    pages = await all_pages(client, site.path(thread), "Loading…", r'class="about">\W?(word\d)')
    assert len(pages) > 2 and [word for page in reversed(pages) for word in page] == words
    pages = await all_pages(client, "/audit", "Older", r"<pre[^>]*>.*?(word\d)")
    assert pages == [["word4", "word3"], ["word2", "word1"], ["word0"]]
    assert await all_pages(client, "/", "Older threads", r"<strong>(topic\d)") == [["topic2", "topic1"], ["topic0"]]


async def test_shared_cards_a_question_and_a_pause_have_their_buttons(site, team):
    await team.start(max_rounds=2, max_continuations=0)
    writes = [call("write_file", path=name, content=name) for name in ("a", "b")]
    question = call("ask_user", question="Which tide?", choices=["High", "Low"])
    team.model.script(Reply(calls=writes), Reply(calls=[question]), "The low one.")
    thread, client = await team.ask("go"), await site.client()
    await team.cards(thread)

    for label in ("Approve all", "Low", "Continue"):
        assert (await client.post("/act", action=await client.action(site.path(thread), label))).ok

    await team.sees(thread, "The low one.")
    assert "Low" in team.results[-1] and (team.workspace(thread) / "b").exists()


async def test_a_pull_request_counts_once_however_often_its_status_changes(site, team):
    await team.start()
    thread = await team.turn("hello", "Hello.")
    topics = ("1:status", "1:status", "1:merged", "2:status", "2:checks")

    async def announce(store):
        journal = await Journals(store.log).open(team.session(thread))
        await journal.append(*(ThreadNotice("News", key=f"forge:0a1b2c3d:{topic}") for topic in topics))
        return True

    await team.stored(announce)
    for person, opened, merged in ((team.dana, 2, 1), (team.sam, 0, 0)):
        page = await (await site.client(person)).text("/usage")
        assert f'opened</dt><dd>{opened}</dd><dd class="muted">{merged} merged' in page


def test_while_it_is_off_neither_its_server_nor_its_pages_are_imported():
    program = "import sys, threadhand.serving.gateway, threadhand.features.web.feature; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    own = {name.split(".")[3] for name in loaded if name.startswith("threadhand.features.web.")}
    assert own == {"feature", "live", "platform", "store"}
