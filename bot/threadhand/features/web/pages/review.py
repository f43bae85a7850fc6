"""A card or a patch in full. The first rows come with the page, and the rest as the reader nears them."""

import asyncio
from hashlib import sha256

from aiohttp import web
from cachetools import TTLCache

from threadhand.features.web import diffs, rendering
from threadhand.features.web.pages.thread import file_in, number_in
from threadhand.features.web.pages.timeline import card_values
from threadhand.features.web.viewer import Viewer
from threadhand.views.cards.card import buttons_of, reason_of
from threadhand_tools.text.secrets import mask

FIRST_ROWS = 80
_parsed: TTLCache[bytes, list[diffs.Section]] = TTLCache(4, ttl=300)
"""A page fetches each of its files by itself, and would otherwise have the whole diff parsed for each."""


async def _sections(body: str, secrets: tuple[str, ...]) -> list[diffs.Section]:
    text = await asyncio.to_thread(mask, body, secrets)
    key = await asyncio.to_thread(lambda: sha256(text.encode(errors="replace")).digest())
    if (sections := _parsed.get(key)) is None:
        sections = _parsed[key] = await asyncio.to_thread(diffs.parse, text)
    return sections


async def page(viewer: Viewer, request: web.Request) -> web.Response:
    row, context = await viewer.read(request.match_info["session"])
    values: dict[str, object] = {"card": None, "buttons": (), "reason": (), "reply": ""}
    if "card" in request.match_info:
        if not (card := context.state.cards.get(int(request.match_info["card"]))):
            raise web.HTTPNotFound(text="There is no such card. It may have been erased.")
        about, buttons = card_values(card), buttons_of(context.view_context, card) if card.is_open else ()
        reply = next((each.action for each in buttons if each.action.startswith("reply:")), "")
        values = {"card": about, "buttons": buttons, "reason": reason_of(card), "reply": reply}
        body = about["body"] if about["language"] == "diff" else ""
    else:
        body = (await file_in(context, request.match_info["file"])).data.decode(errors="replace")
    sections = await _sections(body, context.secrets)
    files = [file for section in sections for file in section.files]
    values |= {"is_split": request.query.get("view") == "split", "path": request.path}

    if "file" in request.query:
        if (number := number_in(request, "file")) >= len(files):
            raise web.HTTPNotFound(text="The change has no such file. Reload the page.")
        return await rendering.page(viewer, "rows.html", file=files[number], start=number_in(request, "row"), **values)
    rows = first = 0
    while first < len(files) and rows < FIRST_ROWS:
        rows, first = rows + len(files[first].rows), first + 1
    return await rendering.page(viewer, "review.html", row=row, sections=sections, first=first, **values)
