"""Slack's markup, blocks and attachments as plain text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from threadhand.adapters.slack.api import Json

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)(?:\|[^<>]*)?>")
REFERENCE = re.compile(r"<(?:[@#]|!subteam\^)(\w+)\|?>")
"""A person, group or channel that comes without its name."""
_TEXT_FIELDS = (
    *("title", "subtitle", "caption", "label", "text", "body", "subtext", "description", "title_url", "status"),
    *("details", "output", "fields", "hero_image", "elements", "child_blocks", "tasks", "accessory", "actions"),
)
"""Where blocks and elements keep what a reader sees, in the order of reading."""
_TOKENS = {
    "user": ("<@{}>", "user_id"),
    "usergroup": ("<!subteam^{}>", "usergroup_id"),
    "channel": ("<#{}>", "channel_id"),
    "broadcast": ("<!{}>", "range"),
    "emoji": (":{}:", "name"),
}
"""For these elements, their markup and the field that goes into it."""
_WORDLESS = ("divider", "actions", "context_actions", "rich_text")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def plain(markup: str, names: Mapping[str, str]) -> str:
    def spelled(token: re.Match[str]) -> str:
        target, label = token[1], token[2] or ""
        if target.startswith(("@", "#", "!subteam^")):
            id = target.removeprefix("!subteam^").lstrip("@#")
            return ("#" if target[0] == "#" else "@") + (label.lstrip("@") or escape(names.get(id, id)))
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        # Slack makes a link of anything like a domain, `setup.py` too. What was typed is the label.
        if target in (f"http://{label}", f"mailto:{label}", f"tel:{label}", label):
            return label
        return f"{label} ({target})" if label else target

    return _TOKEN.sub(spelled, markup).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def markup_of(message: Json, *, by_app: bool) -> str:
    """All that a reader sees of the message."""
    return _lines([_body(message, by_app), *(_attachment(each, by_app) for each in message.get("attachments") or ())])


def files_of(message: Json) -> list[Json]:
    """The message's own files, and those of the messages that it forwards."""
    holders = (message, *(message.get("attachments") or ()))
    return list({file["id"]: file for holder in holders for file in holder.get("files") or ()}.values())


def _body(message: Json, by_app: bool) -> str:
    """An app's `text` is only a fallback for its blocks. A person's repeats their rich text, but no other block."""
    text, blocks = message.get("text") or "", message.get("blocks") or []
    if by_app or not text:
        return _blocks(blocks) if _read(blocks) else _lines([text, _blocks(blocks)])
    return _lines([text, _blocks(block for block in blocks if block.get("type") != "rich_text")])


def _blocks(blocks: Iterable[Json]) -> str:
    return _lines(_read(block) or _unreadable(block) for block in blocks)


def _unreadable(block: Json) -> str:
    kind = str(block.get("type"))
    return "" if kind in _WORDLESS else f"[A block that cannot be read: {escape(kind)}]"


def _attachment(attachment: Json, by_app: bool) -> str:
    if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
        return _forwarded(attachment)
    # A link's preview is a stranger's text, so it must not be read as the author's.
    if not by_app and ("from_url" in attachment or "original_url" in attachment or attachment.get("is_app_unfurl")):
        return ""
    parts = [attachment.get(name) for name in ("pretext", "author_name", "title", "title_link", "text")]
    parts += [f"{field.get('title', '')}: {field.get('value', '')}" for field in attachment.get("fields") or ()]
    parts += [_blocks(attachment.get("blocks") or ()), attachment.get("footer")]
    image = f"[Image: {escape(attachment['image_url'])}]" if attachment.get("image_url") else ""
    return _lines([_lines(parts) or attachment.get("fallback"), image])


def _forwarded(attachment: Json) -> str:
    originals = (each.get("message") or {} for each in attachment.get("message_blocks") or ())
    blocks = [block for original in originals for block in original.get("blocks") or ()]
    said = markup_of(attachment | {"blocks": blocks or attachment.get("blocks")}, by_app=False)
    rows = (said or attachment.get("fallback", "")).splitlines()
    author = escape(attachment.get("author_name") or "somebody")
    link = f" ({escape(attachment['from_url'])})" if attachment.get("from_url") else ""
    return _lines([f"Forwarded from {author}{link}:", *(f"&gt; {row}" for row in rows)])


def _read(node: Any) -> str:
    """Blocks and their elements, as markup. Unknown kinds are searched for text."""
    match node:
        case list():
            return _lines(map(_read, node))
        case {"type": "mrkdwn", "text": str(text)}:
            return text
        case {"url": str(url), "type": "link" | "button" | "message_mention"}:
            label = _read(node.get("text"))
            return f"{label} ({escape(url)})" if label and label != escape(url) else escape(url)
        case {"type": str(kind)} if kind in _TOKENS:
            form, field = _TOKENS[kind]
            return form.format(node.get(field))
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote", "elements": elements}:
            return "".join(map(_read, elements))
        case {"type": "date"}:
            return _read(node.get("fallback") or str(node.get("timestamp")))
        case {"type": "rich_text_list", "elements": items}:
            return _lines(f"- {_read(item)}" for item in items)
        case {"type": "raw_number"}:
            return _read(node.get("text") or str(node.get("value", "")))
        case {"type": "image"}:
            return f"[Image: {_read(node.get('title') or node.get('alt_text'))}]"
        case {"rows": list(rows)}:
            return _lines([_read(node.get("caption")), *(" | ".join(map(_read, row)) for row in rows)])
        case dict():
            return _read([node.get(name) for name in _TEXT_FIELDS])
        case str():
            return escape(node)
    return ""


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(part for part in parts if part)
