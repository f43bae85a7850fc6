"""Events as stored: a tag, and JSON of the fields that differ from their defaults."""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from threadhand.session.events import TAGS, Event
from threadhand.store.database.columns import to_bytes, to_text
from threadhand.store.database.failures import StoreError

EVENTS: dict[str, type] = {tag: kind for kind, tag in TAGS.items()}


def encode(event: Event) -> tuple[str, bytes]:
    text = json.dumps(event, default=_changed_fields, ensure_ascii=False, separators=(",", ":"))
    return TAGS[type(event)], to_bytes(text)


def decode(tag: str, body: bytes) -> Event:
    try:
        event: Event = _builder(EVENTS[tag])(json.loads(to_text(body)))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise StoreError(
            f"A stored {tag} event is damaged, or was written by a newer Threadhand. "
            "Upgrade Threadhand, or restore a backup."
        ) from error
    return event


def _changed_fields(value: Any) -> dict[str, Any]:
    changed = {}
    for field in fields(value):
        item = getattr(value, field.name)
        if item != field.default:
            changed[field.name] = item
    return changed


@cache
def _builder(hint: Any) -> Callable[[Any], Any]:
    """A function that makes a value of this type from parsed JSON. Pydantic would refuse lone surrogates."""
    if isinstance(hint, type) and is_dataclass(hint):
        builders = {name: _builder(inner) for name, inner in get_type_hints(hint).items()}
        return lambda data: hint(**{name: builders[name](item) for name, item in data.items()})
    if get_origin(hint) is tuple:
        build_item = _builder(get_args(hint)[0])
        return lambda data: tuple(map(build_item, data))
    if get_origin(hint) in (Union, UnionType):
        (build,) = (_builder(inner) for inner in get_args(hint) if inner is not NoneType)
        return lambda data: None if data is None else build(data)
    return lambda data: data
