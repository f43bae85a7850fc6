"""Messages and forms as Block Kit."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, groupby

from threadhand.adapters.slack import markup
from threadhand.adapters.slack.api import Json
from threadhand.adapters.slack.plaintext import escape
from threadhand.chat.platform import PlatformError
from threadhand.views.blocks import (
    Bold,
    Code,
    Field,
    Form,
    Line,
    Link,
    Markdown,
    Message,
    Mono,
    Option,
    Picker,
    Ping,
    Span,
)
from threadhand_tools.text.graphemes import boundary

MAX_BLOCKS = 50
MAX_MARKDOWN = 12_000
MAX_PAYLOAD = 13_000
"""Slack refuses blocks near 13,200 characters in all, and does not say what it counts. This counts their JSON."""
MAX_TABLE_ROWS = 100
MAX_FIELD = 3_000
MAX_NAME = 80
NOTIFICATION_CHARACTERS = 300


@dataclass(frozen=True)
class Spot:
    """Where a control belongs. It is kept in the `block_id`: a click on an ephemeral message names no thread."""

    thread: str = ""
    """The thread that the controls act on."""
    shown_in: str = ""
    """Where the message is. Slack shows nothing ephemeral in a thread that has no reply yet."""


def spot_of(block_id: str) -> Spot:
    return Spot(*block_id.split("/")[1:3])


def mark(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:20]


def marker(key: str) -> Json:
    """An invisible block that carries the key, for a message that has no other block with a `block_id`."""
    blank = {"type": "rich_text_section", "elements": [_text(markup.INVISIBLE)]}
    return {"type": "rich_text", "block_id": mark(key), "elements": [blank]}


def is_marked(message: Json, key: str) -> bool:
    return any(block.get("block_id", "").startswith(mark(key)) for block in message.get("blocks") or ())


def pinged(message: Message) -> list[str]:
    lines = (block for block in message.blocks if isinstance(block, Line))
    return [span.id for line in lines for span in line.spans if isinstance(span, Ping)]


def fits(message: Message) -> bool:
    texts = [block.text for block in message.blocks if isinstance(block, Markdown | Code)]
    if sum(map(len, texts)) > MAX_PAYLOAD:
        return False
    # Measure the message at its largest: as an edit, with the longest ids and names.
    longest = "0" * 17
    blocks = _blocks(message, "", Spot(longest, longest), dict.fromkeys(pinged(message), "x" * MAX_NAME))
    markdown = [block["text"] for block in blocks if block["type"] == "markdown"]
    return (
        len(blocks) + sum(markup.most_blocks(text) - 1 for text in markdown) <= MAX_BLOCKS
        and sum(map(_length, markdown)) <= MAX_MARKDOWN
        and all(markup.longest_table(text) <= MAX_TABLE_ROWS for text in markdown)
        and _length(json.dumps(blocks, ensure_ascii=False)) <= MAX_PAYLOAD
    )


def as_post(message: Message, key: str, spot: Spot) -> Json:
    quiet = {"unfurl_links": False, "unfurl_media": False, "parse": "none"}
    return {"text": _notification(message), "blocks": _blocks(message, key, spot, None), **quiet}


def as_edit(message: Message, key: str, spot: Spot, names: Mapping[str, str]) -> Json:
    """Mentions become plain names, so that an edit notifies nobody again."""
    text = markup.without_links(_notification(message))
    return {"text": text, "blocks": _blocks(message, key, spot, names), "parse": "none"}


def in_view(message: Message, key: str) -> list[Json]:
    """Only messages take `markdown` blocks."""
    return _blocks(unformatted(message), key, Spot(), None)


def unformatted(message: Message) -> Message:
    blocks = (Line((block.text,)) if isinstance(block, Markdown) else block for block in message.blocks)
    return replace(message, blocks=tuple(blocks))


def modal(form: Form, metadata: str) -> Json:
    return {
        "type": "modal",
        "callback_id": "form",
        "private_metadata": metadata,
        "title": _label(form.title, 24),
        "submit": _label(form.submit, 24),
        "blocks": [_input(field) for field in form.fields],
    }


def untagged(tagged: str) -> str:
    """Removes the position that is put before each action and value, since Slack wants them unique and not empty."""
    return tagged.partition(":")[2]


def _blocks(message: Message, key: str, spot: Spot, names: Mapping[str, str] | None) -> list[Json]:
    blocks: list[Json] = []
    exact = (markup.with_exact_code(each) if isinstance(each, Markdown) else [each] for each in message.blocks)
    for is_markdown, run in groupby(chain.from_iterable(exact), lambda block: isinstance(block, Markdown)):
        if is_markdown:
            texts = (markup.without_pings(each.text) for each in run if isinstance(each, Markdown))
            if (text := "\n\n".join(texts)).strip():
                blocks.append({"type": "markdown", "text": text if names is None else markup.without_links(text)})
        elif elements := _rich_text((each for each in run if not isinstance(each, Markdown)), names):
            blocks.append({"type": "rich_text", "elements": elements})
    blocks += map(_picker, message.pickers)
    if message.buttons:
        buttons = [
            {"type": "button", "text": _label(button.label, 75), "action_id": f"{index}:{button.action}"}
            | ({} if button.style == "plain" else {"style": button.style})
            for index, button in enumerate(message.buttons)
        ]
        blocks.append({"type": "actions", "elements": buttons})
    # Slack drops the id of a `markdown` block. Other ids end in a hash of the block, because Slack would keep
    # showing a picker's old choice if its id stayed the same.
    keyed = [block for block in blocks if block["type"] != "markdown"]
    for index, block in enumerate(keyed):
        block["block_id"] = f"{mark(key)}/{spot.thread}/{spot.shown_in}/{index}{mark(json.dumps(block))[:6]}"
    return blocks if keyed else [*blocks, marker(key)]


def _rich_text(run: Iterable[Line | Code], names: Mapping[str, str] | None) -> list[Json]:
    parts: list[Json] = []
    for block in run:
        if isinstance(block, Code):
            parts.append({"type": "rich_text_preformatted", "elements": [_text(block.text or " ")]})
            continue
        spans = [element for span in block.spans if (element := _span(span, names)).get("text") != ""]
        if parts and parts[-1]["type"] == "rich_text_section":
            spans.insert(0, _text("\n"))
        elif spans:
            parts.append({"type": "rich_text_section", "elements": []})
        for span in spans:
            elements = parts[-1]["elements"]
            if elements and _is_bare(elements[-1]) and _is_bare(span):
                elements[-1]["text"] += span["text"]
            else:
                elements.append(span)
    return parts


def _span(span: Span, names: Mapping[str, str] | None) -> Json:
    match span:
        case Bold(text):
            return _text(text) | {"style": {"bold": True}}
        case Mono(text):
            return _text(text) | {"style": {"code": True}}
        case Link(url, text) if url.startswith(("https://", "http://")):
            return {"type": "link", "url": url, "text": text or url}
        case Link(url, text):
            return _text(text or url)
        case Ping(id) if names is not None:
            return _text("@" + _shortened(names[id], MAX_NAME))
        case Ping(id) if id.startswith("S"):
            return {"type": "usergroup", "usergroup_id": id}
        case Ping(id) if id.startswith(("U", "W")):
            return {"type": "user", "user_id": id}
        case Ping(id):
            # One list of approvers serves every platform, so this id may be from another platform.
            return _text(f"@{id}")
        case str():
            return _text(span)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _is_bare(element: Json) -> bool:
    return element["type"] == "text" and "style" not in element


def _picker(picker: Picker) -> Json:
    select = _select(picker.options, picker.multiple) | {
        "action_id": f"0:{picker.action}",
        "placeholder": _label(picker.placeholder, 150),
    }
    # An `actions` block cannot hold a menu of several choices.
    if picker.multiple:
        return {"type": "section", "text": _label(picker.placeholder, 150), "accessory": select}
    return {"type": "actions", "elements": [select]}


def _select(options: tuple[Option, ...], multiple: bool) -> Json:
    listed = [{"text": _label(each.label, 75), "value": f"{at}:{each.value}"} for at, each in enumerate(options)]
    select: Json = {"type": "multi_static_select" if multiple else "static_select", "options": listed}
    if chosen := [entry for entry, option in zip(listed, options, strict=True) if option.chosen]:
        select |= {"initial_options": chosen} if multiple else {"initial_option": chosen[0]}
    return select


def _input(field: Field) -> Json:
    if field.options:
        options = (replace(each, chosen=each.chosen or each.value == field.value) for each in field.options)
        element = _select(tuple(options), multiple=False)
    elif len(field.value) > MAX_FIELD:
        raise PlatformError(f"A Slack form holds {MAX_FIELD:,} characters, and this is longer. Reply with the change.")
    else:
        element = {"type": "plain_text_input", "multiline": field.multiline or "\n" in field.value}
        element |= {"initial_value": field.value} if field.value else {}
    block = {
        "type": "input",
        "block_id": field.name,
        "label": _label(field.label, 2_000),
        "optional": not field.required,
        "element": element | {"action_id": "value"},
    }
    return block | ({"hint": _label(field.hint, 2_000)} if field.hint else {})


def _notification(message: Message) -> str:
    """The text for push notifications and screen readers. Slack reads it as markup, so it is escaped."""
    text = "\n".join(
        "".join(map(_words_of, block.spans)) if isinstance(block, Line) else block.text for block in message.blocks
    )
    return escape(markup.without_pings(_shortened(text.strip(), NOTIFICATION_CHARACTERS))) or "…"


def _words_of(span: Span) -> str:
    if isinstance(span, Ping):
        return ""
    return span if isinstance(span, str) else span.text


def _label(text: str, limit: int) -> Json:
    return {"type": "plain_text", "text": _shortened(text, limit) or "…", "emoji": False}


def _shortened(text: str, limit: int) -> str:
    if _length(text) <= limit:
        return text
    kept = text.encode("utf-16-le", "replace")[: 2 * (limit - 1)].decode("utf-16-le", "ignore")
    return kept[: boundary(text, len(kept))] + "…"


def _length(text: str) -> int:
    """Slack does not say how it counts an emoji, so it counts as two."""
    return len(text.encode("utf-16-le", "replace")) // 2
