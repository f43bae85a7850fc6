"""What the schema says of a dotted key: whether it exists, and how its value is written as text."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from threadhand.declarations import declarations
from threadhand.errors import UsageProblem
from threadhand.policy.rules import Rule
from threadhand.settings.schema import Settings

PREFIX = "THREADHAND_"
PLATFORM_TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "DISCORD_TOKEN")
PLATFORM_VARIABLES = (*PLATFORM_TOKENS, "SLACK_API_URL", "DISCORD_API_URL", "DISCORD_GATEWAY_URL")
SERVICE_KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "DEEPSEEK_API_KEY",
    "OPENROUTER_API_KEY",
    "GEMINI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
    "DASHSCOPE_API_KEY",
)
FEATURE_VARIABLES = tuple(name for each in declarations().values() for name in each.variables)
KNOWN_VARIABLES = (*PLATFORM_VARIABLES, *SERVICE_KEYS, "AZURE_OPENAI_ENDPOINT", *FEATURE_VARIABLES)
"""The variables that Threadhand reads, apart from those that start with its prefix."""
KEYS = tuple(name for name, field in Settings.model_fields.items() if not field.exclude)

_LISTS_OF_WORDS = ("allowed_hosts", "upload_hosts", "methods", "private_networks", "features_off")
"""No item of these can hold a space, so spaces separate items just as commas do."""

KeyPath = Sequence[str | int]


def dotted(path: KeyPath) -> str:
    """A key as people write it, such as `rules[1].tool` or `models."gpt-4.1".model`. Items are counted from 1."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part + 1}]"
        elif "." in part:
            text += f'."{part}"'
        else:
            text += f".{part}"
    return text.removeprefix(".")


def type_at(path: KeyPath, origin: str) -> Any:
    """The type of the setting at `path`. For an unknown key, raises a UsageProblem that starts with `origin`."""
    kind: Any = Settings
    for depth, part in enumerate(path):
        if get_origin(kind) is dict:
            kind = _bare(get_args(kind)[1])
        elif get_origin(kind) is tuple and isinstance(part, int):
            kind = _bare(get_args(kind)[0])
        elif part in (known := _fields(kind)):
            kind = _bare(known[str(part)])
        elif kind is not Any:
            advice = _advice(str(part), known, nested=depth > 0)
            raise UsageProblem(f"{origin}: unknown setting {dotted(path[: depth + 1])}. {advice}")
    return kind


def from_text(path: KeyPath, text: str, origin: str) -> object:
    """Lists are comma-separated, variables are NAME=value pairs, and tables and rules are TOML or JSON.

    The schema converts the rest.
    """
    kind, text = type_at(path, origin), text.strip()
    is_list = get_origin(kind) is tuple
    if path[-1] == "sandbox_vars" and get_origin(kind) is dict and not text.startswith("{"):
        return _variables(path, text, origin)
    item_kind = _bare(get_args(kind)[0]) if is_list else kind
    holds_tables = get_origin(kind) is dict or bool(_fields(item_kind))
    if holds_tables or (is_list and text.startswith("[")):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            form = '["a", "b"]' if not holds_tables else '[{ key = "value" }]' if is_list else '{ key = "value" }'
            raise UsageProblem(f"{origin}: {dotted(path)} must be TOML or JSON, such as {form}.") from None
    if is_list:
        separator = r"[,\s]" if path[-1] in _LISTS_OF_WORDS else ","
        return [item.strip() for item in re.split(separator, text) if item.strip()]
    if kind in (Any, bool, int, float):
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            return text
    return text


def _variables(path: KeyPath, text: str, origin: str) -> dict[str, str]:
    """Reads `A=1,B=2`. A comma that no `NAME=` follows belongs to the value, as in `NO_PROXY=a,b`."""
    variables = {}
    for pair in re.split(r",\s*(?=[A-Za-z_]\w*=)", text):
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageProblem(f"{origin}: {dotted(path)} takes NAME=value pairs with commas between them, or JSON.")
        variables[name.strip()] = value.strip()
    return variables


def _bare(kind: Any) -> Any:
    """The type without its validators. Of a union, such as `int | None`, the first member."""
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    return kind


def _fields(kind: Any) -> dict[str, Any]:
    if kind is Rule:
        return {field.name: field.type for field in fields(Rule)}
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items() if not field.exclude}
    return {}


def _advice(name: str, known: Iterable[str], *, nested: bool) -> str:
    if variables := get_close_matches(name.upper(), KNOWN_VARIABLES, 1, 0.85):
        return f"Did you mean the variable {variables[0]}? It belongs in the environment or in .env."
    if nested and name in KEYS:
        return "It is a top-level setting: in config.toml, put it above the first [table]."
    if close := get_close_matches(name.lower(), list(known), 1):
        return f"Did you mean {close[0]}?"
    return f"Known here: {', '.join(known) or 'none'}." if nested else "`threadhand config show` lists them all."
