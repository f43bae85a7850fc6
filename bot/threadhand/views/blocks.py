"""What people see, in no platform's format. Only `Markdown` is markup: every other text stays text."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Bold:
    text: str


@dataclass(frozen=True)
class Mono:
    text: str


@dataclass(frozen=True)
class Link:
    url: str
    text: str


@dataclass(frozen=True)
class Ping:
    """The only thing that notifies a user, group or role, and only when the message is first posted."""

    id: str


Span = str | Bold | Mono | Link | Ping


@dataclass(frozen=True)
class Line:
    spans: tuple[Span, ...]


def line(*spans: Span) -> Line:
    return Line(tuple(span for span in spans if span))


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Markdown:
    """Untrusted CommonMark with tables. It looks native, and can neither ping nor unfurl."""

    text: str


Block = Line | Code | Markdown


@dataclass(frozen=True)
class Button:
    label: str
    action: str
    """The platform reports this text unchanged when the button is clicked. At most 80 ASCII characters."""
    style: Literal["plain", "primary", "danger"] = "plain"


@dataclass(frozen=True)
class Option:
    label: str
    value: str
    """At most 75 characters. An adapter shortens a label that is too long."""
    chosen: bool = False


@dataclass(frozen=True)
class Picker:
    placeholder: str
    action: str
    options: tuple[Option, ...]
    """1 to 25."""
    multiple: bool = False


@dataclass(frozen=True)
class Message:
    blocks: tuple[Block, ...]
    buttons: tuple[Button, ...] = ()
    pickers: tuple[Picker, ...] = ()
    """Pickers and rows of five buttons number at most five together."""


def say(*spans: Span) -> Message:
    return Message((line(*spans),))


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    value: str = ""
    required: bool = True
    multiline: bool = False
    options: tuple[Option, ...] = ()
    """A field with options is a choice of one of them."""
    hint: str = ""


@dataclass(frozen=True)
class Form:
    """A form's `action` names all that is needed to handle it, so it can be submitted after a restart."""

    title: str
    action: str
    fields: tuple[Field, ...]
    """1 to 5."""
    submit: str = "Submit"


@dataclass(frozen=True)
class Correction:
    """A submitted form was refused."""

    field: str
    problem: str
    retry: Button
    """Opens the form again, for a platform that cannot keep it open."""


Response = Message | Form | Correction | None
"""The answer to a click, a form or a slash command, seen only by the person who acted."""
