"""All that a page can change: a message, a command and a click. Each goes to the conversations API."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from threadhand.chat.incoming.to_events import attachments_of
from threadhand.chat.platform import Attachment, IncomingMessage
from threadhand.conversations.cards.buttons import parse_action
from threadhand.conversations.commands.parsing import parse_typed
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras, MessageInfo
from threadhand.errors import Refusal
from threadhand.features.web.platform import WEB, WebPlatform
from threadhand.features.web.rendering import fragment
from threadhand.features.web.viewer import NOT_FOUND, Viewer
from threadhand.session.log import Thread
from threadhand.views.blocks import Correction, Response
from threadhand.views.text import brief
from threadhand_tools.tool import File

MAX_TEXT_BYTES = 12_000_000
MAX_PARTS = 200
FIELD_PREFIX = "field."
DAMAGED = "The form did not arrive whole. Reload the page, and try again."
_TOKEN = re.compile(r"[0-9a-f]{32}")


@dataclass
class Posted:
    values: dict[str, list[str]] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)

    def get(self, name: str) -> str:
        return self.values.get(name, [""])[-1]


async def read_form(request: web.Request, *, most: int, files: int = 0, file_megabytes: float = 0) -> Posted:
    """`most` is the bytes of all its text. What is too large is refused as soon as that shows."""
    if request.content_type != "multipart/form-data":
        raise web.HTTPBadRequest(text=DAMAGED)
    posted, parts = Posted(), 0
    try:
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or (parts := parts + 1) > MAX_PARTS:
                raise web.HTTPBadRequest(text=DAMAGED)
            if not part.filename:
                data = await _read(part, most, "That is too long. Put it in a file instead.")
                most -= len(data)
                # A browser sends each line end of a field as CR LF.
                text = data.decode(errors="replace").replace("\r\n", "\n")
                posted.values.setdefault(part.name or "", []).append(text)
                continue
            if len(posted.files) == files:
                raise Refusal(f"A message may have {files} attachments (max_attachments). Nothing was sent.")
            name = unquote(part.filename)
            too_large = f"{brief(name)} is larger than {file_megabytes:g} MB (max_attachment_mb). Nothing was sent."
            posted.files.append(File(name, "", await _read(part, int(file_megabytes * 1e6), too_large)))
    except (ValueError, AssertionError, RuntimeError, HttpProcessingError):
        raise web.HTTPBadRequest(text=DAMAGED) from None
    return posted


async def _read(part: BodyPartReader, most: int, too_large: str) -> bytes:
    data = bytearray()
    while not part.at_eof():
        data += await part.read_chunk(1 << 16)
        if len(data) > most:
            raise Refusal(too_large)
    return bytes(data)


async def _thread_of(viewer: Viewer, form: Posted) -> Thread:
    """A form names a session, the id of a thread that may not exist yet, or a platform's direct conversation."""
    if session := form.get("session"):
        return (await viewer.find(session))[0].thread
    if _TOKEN.fullmatch(new := form.get("new")):
        return Thread(WEB, viewer.home.channel, new)
    if place := (await viewer.places()).get(form.get("place")):
        return place
    raise web.HTTPNotFound(text=NOT_FOUND)


async def _answer(viewer: Viewer, response: Response) -> web.Response:
    if isinstance(response, Correction):
        return web.Response(status=422, text=response.problem)
    return web.json_response({"html": await fragment(viewer, "answer.html", answer=response)} if response else {})


async def send(viewer: Viewer, request: web.Request) -> web.Response:
    settings, conversations = viewer.host.settings, viewer.host.conversations
    form = await read_form(
        request, most=MAX_TEXT_BYTES, files=settings.max_attachments, file_megabytes=settings.max_attachment_mb
    )
    thread, text, key = await _thread_of(viewer, form), form.get("text").strip(), form.get("key")
    if thread.platform != WEB or not thread.id:
        raise Refusal(f"This thread is on {thread.platform.title()}. Write there, so that everybody sees it.")
    if not (actor := await viewer.actor_in(thread)):
        raise web.HTTPNotFound(text=NOT_FOUND)
    # The page sends a message or a command again, with the same key, when its answer was lost.
    if not _TOKEN.fullmatch(key):
        raise web.HTTPBadRequest(text=DAMAGED)
    done = web.json_response({"go": f"/threads/{thread.session}"} if form.get("new") else {})
    if not form.files and (typed := parse_typed(text, "!", conversations.commands)):
        response = await conversations.command(actor, thread, typed, prefix="!", key=key)
        return await _answer(viewer, response) if response else done
    if not (text or form.files):
        raise Refusal("Write a message, or attach a file.")
    await conversations.check_request(actor, thread, text)
    state = (await viewer.host.journals.open(thread.session)).state
    if key not in state.message_keys:
        for name in ("model", "project"):
            if choice := form.get(name):
                await viewer.command(thread, f"{name} {choice}")
        with _offered(viewer.console.platform, form.files) as attachments:
            incoming = IncomingMessage(thread, key, 0, actor.member, text, attachments=attachments)

            async def fetch_extras(context: ActionContext) -> MessageExtras:
                return await attachments_of(context, viewer.console.platform, incoming, len(attachments))

            info = MessageInfo(opens_thread=True, direct=True, timezone=form.get("timezone")[:64])
            await conversations.submit(actor, thread, text, key=key, info=info, fetch_extras=fetch_extras)
    return done


@contextmanager
def _offered(platform: WebPlatform, files: list[File]) -> Iterator[tuple[Attachment, ...]]:
    by_source = {secrets.token_hex(8): file for file in files}
    platform.uploads.update({source: file.data for source, file in by_source.items()})
    try:
        yield tuple(Attachment(file.name, len(file.data), "", source) for source, file in by_source.items())
    finally:
        for source in by_source:
            del platform.uploads[source]


async def command(viewer: Viewer, request: web.Request) -> web.Response:
    form = await read_form(request, most=MAX_TEXT_BYTES)
    text = f"{form.get('command')} {form.get('argument')}".strip()
    return await _answer(viewer, await viewer.command(await _thread_of(viewer, form), text))


async def act(viewer: Viewer, request: web.Request) -> web.Response:
    form = await read_form(request, most=MAX_TEXT_BYTES)
    action, picked = form.get("action"), form.values.get("picked", [])
    row, actor = await viewer.find(parse_action(action)[1] or next(iter(picked), ""))
    fields = {name.removeprefix(FIELD_PREFIX): form.get(name) for name in form.values if name.startswith(FIELD_PREFIX)}
    try:
        response = await viewer.host.conversations.decide(
            actor, row.thread, action, picked=picked, form=fields if form.get("filled") else None
        )
    except (ValueError, IndexError, TypeError):
        # A chat platform reports only the controls that the bot made, but a browser can send any.
        raise web.HTTPBadRequest(text="No button does that. Reload the page, and try again.") from None
    return await _answer(viewer, response)
