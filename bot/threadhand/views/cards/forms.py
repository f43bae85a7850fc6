"""A JSON object as a form, and back."""

import json
from collections.abc import Mapping
from typing import Any

from threadhand.errors import Refusal
from threadhand.views.blocks import Field, Option
from threadhand.views.text import brief
from threadhand_tools.tool import Json

MAX_FIELDS = 5
MAX_OPTIONS = 25
WHOLE = "json"
"""The name of the single JSON field that is used when an object has too many keys for a field each."""
EXPECTED = {"integer": "a whole number", "number": "a number", "array": "a JSON list", "object": "a JSON object"}
TYPES = {"integer": (int,), "number": (int, float), "array": (list,), "object": (dict,)}


class Mistake(Exception):
    def __init__(self, field: str, problem: str) -> None:
        self.field, self.problem = field, problem


def fields_of(schema: Json, values: Json, longest: int) -> tuple[Field, ...]:
    if (names := _names(schema, values)) is None:
        blank = {name: _property(schema, name).get("default") for name in schema.get("properties", {})}
        text = json.dumps(values or blank, ensure_ascii=False, indent=2)
        fields = [Field(WHOLE, "Arguments, as JSON", text, multiline=True)]
    else:
        fields = [_field(f"f{index}", name, schema, values) for index, name in enumerate(names)]
    if any(len(field.value) > longest for field in fields):
        raise Refusal(f"A form holds {longest:,} characters a field, and this is longer. Reply with what to change.")
    return tuple(fields)


def values_of(schema: Json, before: Json, typed: Mapping[str, str]) -> Json:
    if (names := _names(schema, before)) is None:
        whole: Json = _parse(WHOLE, typed.get(WHOLE, ""), "object")
        return whole
    values = {}
    for index, name in enumerate(names):
        field, about = f"f{index}", _property(schema, name)
        text, kind = typed.get(field) or "", _kind(about, before.get(name))
        if choices := _choices(about, kind, before, name):
            if text in map(str, range(len(choices))):
                values[name] = choices[int(text)]
        # Platforms trim fields and change their line ends. Such a difference does not count as an edit.
        elif name in before and text.replace("\r\n", "\n").strip() == _text(before[name]).replace("\r\n", "\n").strip():
            values[name] = before[name]
        elif kind == "string" and (text or name in before):
            ending = "\n" if text and _text(before.get(name)).endswith("\n") and not text.endswith("\n") else ""
            values[name] = text + ending
        elif text.strip():
            values[name] = _parse(field, text, kind)
        if name not in values and name in schema.get("required", ()):
            raise Mistake(field, f"{brief(name)} is required.")
    return values


def _names(schema: Json, values: Json) -> list[str] | None:
    every = list(dict.fromkeys([*schema.get("properties", {}), *values]))
    needed = [name for name in every if name in values or name in schema.get("required", ())]
    if not every or len(needed) > MAX_FIELDS or (not needed and len(every) > MAX_FIELDS):
        return None
    spare = [name for name in every if name not in needed][: MAX_FIELDS - len(needed)]
    return [name for name in every if name in needed or name in spare]


def _property(schema: Json, name: str) -> Json:
    about = schema.get("properties", {}).get(name)
    return about if isinstance(about, dict) else {}


def _kind(about: Json, value: object) -> str:
    if isinstance(kind := about.get("type"), str) and (kind != "string" or isinstance(value, str | None)):
        return kind
    return "string" if isinstance(value, str | None) else "any"


def _choices(about: Json, kind: str, values: Json, name: str) -> list[Any]:
    choices = [True, False] if kind == "boolean" else about.get("enum")
    if not isinstance(choices, list) or len(choices) >= MAX_OPTIONS:
        return []
    # Tools accept values outside the schema, such as "true" for true. An untouched form must keep such a value.
    is_unlisted = name in values and repr(values[name]) not in map(repr, choices)
    return [*choices, values[name]] if is_unlisted else choices


def _text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _field(field: str, name: str, schema: Json, values: Json) -> Field:
    about = _property(schema, name)
    value, kind = values.get(name), _kind(about, values.get(name))
    label, hint = brief(str(about.get("title") or name), 45) or "?", brief(str(about.get("description", "")), 100)
    required = name in schema.get("required", ()) and value != ""
    if choices := _choices(about, kind, values, name):
        chosen = repr(values.get(name, about.get("default") if required else ...))
        labels = [brief(_text(each), 70) or "(none)" for each in choices]
        options = (Option(labels[n], str(n), repr(each) == chosen) for n, each in enumerate(choices))
        return Field(field, label, required=required, options=tuple(options), hint=hint)
    return Field(field, label, _text(value), required, multiline=kind not in ("integer", "number"), hint=hint)


def _parse(field: str, text: str, kind: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
        if kind not in TYPES or type(value) in TYPES[kind]:
            return value
    except (ValueError, RecursionError):
        pass
    raise Mistake(field, f"This must be {EXPECTED.get(kind, 'valid JSON')}.")
