import asyncio
import json
import re
from base64 import b64decode, b64encode
from html.parser import HTMLParser
from subprocess import PIPE
from typing import get_args

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.store.samples import AWKWARD, DANA, EVENTS, THREAD
from threadhand.reports.export import export_session, timeline
from threadhand.session import events as e
from threadhand.session.messages import Blob, Native, ToolCall, Usage
from threadhand.store.sessions import SessionRow
from threadhand_tools.tool import Preview

PNG = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
IMAGE = Blob("shot", "shot.png", "image/png")


def numbered(events):
    return [e.Entry(seq, 1.7e9 + seq, event) for seq, event in enumerate(events, 1)]


def exported(events, form, blobs, *, title="Title", secrets=()):
    (blobs / IMAGE.path).write_bytes(PNG)
    row = SessionRow("s", THREAD, DANA, title, False, len(events), 0, 0, False, False)
    return export_session(row, numbered(events), form, secrets, blobs).decode()


def everywhere(text):
    person = e.Person("U1", text)
    return [
        e.Said(person, text, images=(IMAGE, Blob("shot", text, "image/png"), Blob("shot", text, "image/svg+xml"))),
        e.Replied(1, text, text, (ToolCall("c", text, json.dumps({"a": text})),), Native("m", {"s": "SIGNATURE"})),
        e.Asked("2.0", "approval", {text: [text]}, Preview(text, text, "diff", text), (text,), text),
        e.Decided(3, person, "edit", text, {"a": text}),
        e.Finished("2.0", "ok", text, text, hosts_reached=(text,), hosts_refused=(text,)),
        e.HelperCalled("2.0", text, text, e.Finished("1.0", "ok", text, text)),
        e.Said(person, "more", quoted=text),
        e.ThreadNotice(f"| a |\n|:-:|\n| b |\n\n{text}", verbatim=text),
        e.Ended("failed", text, (text,)),
    ]


def test_every_kind_of_event_is_exported(tmp_path):
    kinds = {kind.__name__ for kind in get_args(e.Event)}
    assert {event["type"] for event in json.loads(exported(EVENTS, "json", tmp_path))["events"]} == set(e.TAGS.values())
    shown = {type(entry.event).__name__ for entry, _ in timeline(numbered(EVENTS))}
    assert kinds - shown == {"Snapshotted", "CommandDone", "Claimed", "Reloaded", "PromptPartSet"}
    page = exported(EVENTS, "html", tmp_path)
    assert all(text in page for text in ("Sam edited grep", "<strong>done</strong>", "File, not included: a.png"))
    assert all(text in page for text in ("a failed check", "Hosts refused", "a.example", "$0.2500 (estimated)"))


def test_the_cost_counts_calls_that_left_no_reply(tmp_path):
    events = [e.Replied(1, "m", usage=Usage(cost=1)), e.Spent("m", Usage(cost=2), DANA), e.Compacted("short", 1, "m")]
    assert "$3.0000" in exported(events, "html", tmp_path)


@pytest.mark.parametrize("form", ["html", "json"])
@pytest.mark.parametrize("secret", ["plain-0123456789", 'é"<\\>-0123456789'])
def test_secrets_and_signed_reasoning_stay_out(form, secret, tmp_path):
    text = exported(everywhere(f"key {secret}"), form, tmp_path, title=secret, secrets=(secret,))
    assert "key [masked secret]" in text and b64encode(PNG).decode() in text
    assert "0123456789" not in text and "SIGNATURE" not in text


def test_odd_characters_are_kept_in_json_and_named_on_the_page(tmp_path):
    text = f"rm \u202eevil {AWKWARD}".replace("\udc00\ud83d\ude00", "")
    assert json.loads(exported(everywhere(text), "json", tmp_path))["events"][0]["text"] == text
    assert "rm ⟨U+202E⟩evil 👩‍💻 ⟨U+0000⟩ ⟨U+D800⟩" in exported(everywhere(text), "html", tmp_path)


class Dom(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


async def in_chromium(page, folder):
    """The DOM after loading, and what the page's console said."""
    (folder / "page.html").write_text(page)
    options = "--headless --no-sandbox --disable-gpu --disable-background-networking --enable-logging=stderr --dump-dom"
    process = await asyncio.create_subprocess_exec(
        *("chromium", *options.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
        *(f"--user-data-dir={folder / 'profile'}", (folder / "page.html").as_uri()),
        stdout=PIPE,
        stderr=PIPE,
    )
    dom, log = await process.communicate()
    return Dom(dom.decode()), [line for line in log.decode().splitlines() if ":CONSOLE" in line]


@pytest.mark.needs("chromium")
async def test_in_a_browser_text_stays_text_and_nothing_is_fetched(tmp_path):
    fetched = []

    async def note(request):
        fetched.append(request.path)
        return web.Response()

    async with RawTestServer(note) as server:
        url = server.make_url("/seen")
        markup = f"<img src={url}><script>document.write('<marquee>')</script>"
        attack = f'"></title></pre>{markup} ![x]({url}) [y](javascript:alert(1)) <{url}>'
        page = exported(everywhere(attack), "html", tmp_path, title=attack)

        dom, console = await in_chromium(page, tmp_path)
        assert (fetched, console) == ([], [])
        assert not dom.tags & {"script", "marquee", "a", "iframe", "link"}
        assert dom.attributes <= {
            "lang",
            "charset",
            "http-equiv",
            "content",
            "name",
            "class",
            "datetime",
            "dir",
            "src",
            "alt",
        }
        assert dom.texts.count(attack) >= 12

        # Had the escaping failed, the policy would still hold; without the policy, this test would see it.
        broken = page.replace("<main>", f"<main>{markup}")
        dom, console = await in_chromium(broken, tmp_path)
        assert (fetched, "marquee" in dom.tags, bool(console)) == ([], False, True)
        dom, _ = await in_chromium(re.sub("<meta http-equiv.*", "", broken), tmp_path)
        assert (fetched, "marquee" in dom.tags) == (["/seen"], True)


def test_a_message_that_was_fetched_later_is_dated_when_it_was_sent(tmp_path):
    events = [e.Said(DANA, "earlier talk", "context", sent=1.6e9), e.Said(DANA, "typed in a terminal")]
    times = ["2020-09-13T12:26:40+00:00", "2023-11-14T22:13:22+00:00"]
    assert [event["time"] for event in json.loads(exported(events, "json", tmp_path))["events"]] == times
    assert re.findall('<time datetime="(.*?)"', exported(events, "html", tmp_path)) == times
