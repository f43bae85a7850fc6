"""A session's whole timeline, as one self-contained page or as JSON."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, assert_never

from threadhand.policy.rules import describe_rule
from threadhand.session import events as ev
from threadhand.session.messages import NO_USAGE, Blob, Native, Usage, total_usage
from threadhand.store.sessions import SessionRow
from threadhand_tools.images import IMAGE_TYPES
from threadhand_tools.text.secrets import mask

# Characters that could hide or reorder the text around them, and lone surrogates, which UTF-8 cannot hold.
_DECEPTIVE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff\U000e0000-\U000e007f]"
    "|\r(?!\n)"
)
_SAID = {"context": "in the thread", "quoted": "not a user", "answer": "answer", "command": "command"}
_VERDICTS = {"approve": "approved", "edit": "edited", "reject": "rejected", "reply": "replied to"}
_CARDS = {"approval": "Approval asked", "question": "Question", "form": "Form", "connect": "Account needed"}
_ENDINGS = {
    "answered": "Answered",
    "stopped": "Stopped",
    "failed": "Failed",
    "rounds": "Paused at the limit on rounds",
    "time": "Paused at the limit on time",
    "loop": "Paused in a loop",
    "budget": "Paused at a budget",
}


@dataclass(frozen=True)
class Block:
    label: str
    text: str
    language: str = ""


@dataclass(frozen=True)
class Moment:
    """An event in words, for the page and for `sessions show`."""

    kind: Literal["person", "agent", "card", "good", "bad", "note"]
    heading: str
    aside: str = ""
    text: str = ""
    """Markdown if `kind` is `agent`, and plain text otherwise."""
    blocks: tuple[Block, ...] = ()
    files: tuple[Blob, ...] = ()


def export_session(row: SessionRow, entries: list[ev.Entry], form: str, secrets: tuple[str, ...], blobs: Path) -> bytes:
    row = cleaned(row, secrets)
    entries = [cleaned(entry, secrets) for entry in entries]
    render = _document if form == "json" else _page
    return render(row, entries, blobs).encode()


def cleaned(value: Any, secrets: tuple[str, ...]) -> Any:
    """A copy with secrets masked, and without a provider's signed reasoning."""
    # A call's arguments are JSON, where a secret may stand escaped.
    forms = list(secrets)
    for secret in secrets:
        forms += [json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]]

    def clean(value: Any) -> Any:
        match value:
            case Native():
                return None
            case str():
                return mask(value, forms)
            case dict():
                return {clean(key): clean(item) for key, item in value.items()}
            case list() | tuple():
                return type(value)(map(clean, value))
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{field.name: clean(getattr(value, field.name)) for field in fields(value)})
        return value

    return clean(value)


def timeline(entries: Sequence[ev.Entry]) -> Iterator[tuple[ev.Entry, Moment]]:
    tools: dict[str | int, str] = {}
    connect_cards: dict[int, str] = {}
    for entry in entries:
        if isinstance(event := entry.event, ev.Replied):
            tools.update((f"{entry.seq}.{position}", call.name) for position, call in enumerate(event.calls))
        elif isinstance(event, ev.Asked):
            tools[entry.seq] = tools.get(event.call, "")
            if event.kind == "connect":
                connect_cards[entry.seq] = event.preview.summary
        elif isinstance(event, ev.Decided) and event.card in connect_cards and event.verdict == "approve":
            # Connecting an account approves nothing.
            yield entry, Moment("note", f"{event.by.name} {event.text} {connect_cards[event.card]}", f"#{event.card}")
            continue
        if moment := _moment(event, tools):
            yield replace(entry, at=_happened_at(entry)), moment


def _happened_at(entry: ev.Entry) -> float:
    """A message that was fetched later, as earlier talk or after an outage, was sent before it was stored."""
    return entry.event.sent or entry.at if isinstance(entry.event, ev.Said) else entry.at


def _moment(event: ev.Event, tools: dict[str | int, str]) -> Moment | None:  # noqa: C901 (one case an event)
    """`tools` has the tool's name for each call and each card."""
    match event:
        case ev.Said():
            quoted = (Block("Quoted from outside", event.quoted),) if event.quoted else ()
            return Moment("person", event.author.name, _SAID.get(event.kind, ""), event.text, quoted, event.images)
        case ev.Replied():
            calls = tuple(Block(f"Calls {call.name}", call.arguments) for call in event.calls)
            facts = (event.model, *_spending(event.usage), "cut off" if event.cut_off else "")
            return Moment("agent", "Threadhand", _joined(*facts), event.text, calls)
        case ev.Asked():
            preview = event.preview
            body = Block(
                preview.folder and f"In {preview.folder}", preview.body or _json(event.arguments), preview.language
            )
            text = "\n".join(filter(None, (event.note, *event.warnings, *(preview.choices or ()))))
            return Moment("card", f"{_CARDS[event.kind]}: {tools.get(event.call, '')}", preview.summary, text, (body,))
        case ev.Decided():
            heading = f"{event.by.name} {_VERDICTS[event.verdict]} {tools.get(event.card, '')}"
            edited = () if event.arguments is None else (Block("Arguments", _json(event.arguments)),)
            return Moment("bad" if event.verdict == "reject" else "good", heading, f"#{event.card}", event.text, edited)
        case ev.Started():
            return Moment("note", f"Started {tools.get(event.call, '')}", _joined(event.summary, event.basis))
        case ev.Finished():
            return _result(tools.get(event.call, ""), event)
        case ev.ProcessEnded():
            output = (Block("", event.output),) if event.output else ()
            return Moment("note", f"The process {event.process} has ended", event.state, blocks=output)
        case ev.HelperCalled():
            moment = _result(f"A helper's {event.tool}", event.result)
            return replace(moment, blocks=(Block("Arguments", event.arguments), *moment.blocks))
        case ev.Spent():
            return Moment("note", f"A call to {event.model}, for {event.payer.name}", _joined(*_spending(event.usage)))
        case ev.HostsGranted():
            return Moment("note", f"{event.by.name} granted the hosts: {', '.join(event.hosts)}")
        case ev.KeptWaiting():
            return Moment("note", "The message changed nothing, so the card stayed open")
        case ev.OverheardCut():
            return Moment("note", f"Talk that the bot overheard up to #{event.through} was not sent to the model")
        case ev.Ended():
            changed = (Block("Files changed", "\n".join(event.files)),) if event.files else ()
            kind: Literal["good", "bad"] = "good" if event.reason == "answered" else "bad"
            return Moment(kind, _ENDINGS[event.reason], text=event.detail, blocks=changed)
        case ev.ThreadNotice():
            verbatim = (Block("", event.verbatim),) if event.verbatim else ()
            return Moment("agent", "Threadhand", "", event.text, verbatim, event.files)
        case ev.ContextSet():
            given = Block("System prompt", event.system), Block("Tools", ", ".join(tool.name for tool in event.tools))
            return Moment("note", f"The model is {event.model}", blocks=given)
        case ev.Compacted():
            summary = Block("Summary", event.summary)
            # Only the first release kept a summary's cost here. It now has a `Spent` of its own.
            cost = "" if event.usage == NO_USAGE else _joined(*_spending(event.usage))
            return Moment("note", f"Summarised up to #{event.through}", cost, blocks=(summary,))
        case ev.Granted():
            what = describe_rule(event.rule) if event.rule else "sandboxed edits and commands for this request"
            return Moment("note", f"{event.by.name} granted: {what}")
        case ev.Revoked():
            return Moment("note", f"{event.by.name} revoked the grant #{event.grant}")
        case ev.ChannelSet():
            return Moment("note", f"{event.by.name} set the {event.key} of {event.channel}")
        case ev.RoleSet():
            return Moment("note", f"{event.by.name} set the role of {event.id} to {event.role or 'none'}")
        case ev.Stopped():
            return Moment("bad", f"{event.by.name} stopped the run")
        case ev.Resumed():
            added = f"${event.allowance:,.2f} added" if event.allowance else ""
            return Moment("note", f"{event.by.name} resumed the run", added)
        case ev.Recovered():
            return Moment("note", "Picked up after a restart")
        case ev.ModelNote():
            return Moment("note", "The model was told", text=event.text)
        case ev.Rewound():
            return Moment("note", f"Rewound to before #{event.to}")
        case ev.Cleared():
            return Moment("note", "A fresh start")
        case ev.Erased():
            return Moment("note", "The conversation was erased")
        case ev.Redacted():
            return Moment("note", "A deleted message was erased, with what quoted it")
        case ev.SettingChanged():
            return Moment("note", f"{event.by.name} set {event.key} to {event.value or 'its default'}")
        case ev.ProjectOpened():
            return Moment("note", f"Working on the project {event.choice or 'default'}", event.folder)
        case ev.CommandQueued():
            return Moment("note", f"{event.by.name} ordered {event.errand}", event.argument)
        case ev.ReadersSet():
            return Moment("note", f"The thread's readers: {event.readers}")
        case ev.Snapshotted() | ev.CommandDone() | ev.Claimed() | ev.Reloaded() | ev.PromptPartSet():
            return None
        case _:
            assert_never(event)


def _result(tool: str, result: ev.Finished) -> Moment:
    hosts = {"Hosts reached": result.hosts_reached, "Hosts refused": result.hosts_refused}
    blocks = [Block("", result.text)] if result.text else []
    blocks += [Block(label, "\n".join(names)) for label, names in hosts.items() if names]
    if result.running:
        return Moment("note", f"{tool}: left running", result.summary, blocks=tuple(blocks))
    return Moment(
        "good" if result.outcome in ("ok", "replied") else "bad",
        f"{tool}: {result.outcome}",
        _joined(result.summary, f"{result.seconds:.2f} s"),
        blocks=tuple(blocks),
        files=result.images,
    )


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _spending(usage: Usage) -> tuple[str, str]:
    tokens = usage.input_tokens + usage.output_tokens
    amount = f"{tokens:,} tokens" if tokens else ""
    cost = "cost unknown" if usage.cost is None else _dollars(usage)
    return amount, cost


def _dollars(usage: Usage) -> str:
    return f"${usage.cost:,.4f} (estimated)" if usage.estimated else f"${usage.cost:,.4f}"


def _time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def _image(blob: Blob, blobs: Path) -> str:
    """A data URL, or nothing for a file that is gone or is no image."""
    if blob.media_type in IMAGE_TYPES:
        with suppress(FileNotFoundError):
            return f"data:{blob.media_type};base64,{b64encode((blobs / blob.path).read_bytes()).decode()}"
    return ""


def _document(row: SessionRow, entries: list[ev.Entry], blobs: Path) -> str:
    def record(entry: ev.Entry) -> dict[str, Any]:
        event = entry.event
        details = {name: value for name, value in asdict(event).items() if name != "native"}
        if isinstance(event, ev.Said | ev.Finished):
            details["images"] = [asdict(blob) | {"url": _image(blob, blobs)} for blob in event.images]
        elif isinstance(event, ev.ContextSet):
            # A personal server describes its tools to one person, who has not agreed to show that.
            details["tools"] = [{"name": tool.name} for tool in event.tools]
        when = _time(_happened_at(entry)).isoformat()
        return {"seq": entry.seq, "time": when, "type": ev.TAGS[type(event)], **details}

    about = {"session": row.id, "title": row.title, "thread": asdict(row.thread), "starter": asdict(row.starter)}
    return json.dumps(about | {"events": [record(entry) for entry in entries]}, indent=2) + "\n"


def _page(row: SessionRow, entries: list[ev.Entry], blobs: Path) -> str:
    from jinja2 import Environment, StrictUndefined
    from markdown_it import MarkdownIt

    from threadhand_tools.markdown import bounded_tables

    # Links and images stay as they were written, so that nothing is fetched and no address is hidden.
    markdown = MarkdownIt("js-default", {"breaks": True}).disable(["link", "image", "autolink", "reference", "entity"])
    markdown.use(bounded_tables)
    for cell in ("th", "td"):
        # Alignment would come as a style attribute, which the page's policy forbids.
        markdown.add_render_rule(f"{cell}_open", lambda renderer, tokens, at, *_: f"<{tokens[at].tag}>")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(markdown=markdown.render, time=_time, image=lambda blob: _image(blob, blobs))

    events = [entry.event for entry in entries]
    usages = [event.usage for event in events if isinstance(event, ev.Replied | ev.Spent)]
    usages += [event.usage for event in events if isinstance(event, ev.Compacted) and event.usage != NO_USAGE]
    spent = total_usage(usages)
    figures = {
        "Rounds": sum(isinstance(event, ev.Replied) for event in events),
        "Tool calls": sum(len(event.calls) for event in events if isinstance(event, ev.Replied)),
        "Decisions": sum(isinstance(event, ev.Decided) for event in events),
        "Tokens": f"{spent.input_tokens + spent.output_tokens:,}",
        "Cost": "unknown" if spent.cost is None else _dollars(spent),
    }
    style, template = ((files("threadhand.reports") / f"export.{part}").read_text("utf-8") for part in ("css", "html"))
    page = environment.from_string(template).render(
        row=row,
        figures=figures,
        moments=timeline(entries),
        style=style,
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
    )
    return _DECEPTIVE.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", page)
