"""A server's argument schemas: what the model is shown, and what a call is checked against."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import pydantic_core
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from threadhand_tools.tool import Json, ToolError

REFUSED_AT_TOP = {"oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref"}
PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def offered(description: str, schema: Json) -> tuple[str, Json]:
    """The description and schema for the model.

    A model service refuses the whole request if one schema is bad, so a doubtful schema goes into the description.
    """
    shown = {"type": "object", "properties": {}} | json.loads(json.dumps(schema))
    shown.pop("$schema", None)
    try:
        Draft202012Validator.check_schema(shown, format_checker=None)  # type: ignore[arg-type]
        if (
            shown["type"] == "object"
            and not REFUSED_AT_TOP & shown.keys()
            and all(map(PROPERTY_NAME.fullmatch, shown["properties"]))
        ):
            _mend(shown, shown)
            return description, shown
    except (SchemaError, Unresolvable, RecursionError, ValueError):
        pass
    described = f"{description}\n\nThe arguments follow this JSON schema: {json.dumps(schema)}"
    return described.strip(), {"type": "object", "properties": {}, "additionalProperties": True}


def _mend(part: Any, root: Json) -> None:
    """Raises if a `$ref` cannot be resolved, and gives each array its `items`."""
    if not isinstance(part, dict):
        return
    if "$ref" in part:
        Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(part["$ref"])
    if "array" in part.get("type", ""):
        part.setdefault("items", {})  # OpenAI refuses an array without it.
    for child in DRAFT202012.subresources_of(part):
        _mend(child, root)


def check_arguments(schema: Json, arguments: Json) -> None:
    """Raises ToolError. If the schema is broken or has a remote `$ref`, the server is left to check that part."""
    faults = []
    try:
        for error in islice(_checker(json.dumps(schema)).iter_errors(arguments), 5):
            faults.append(f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[:300]}")
    except (SchemaError, Unresolvable, RecursionError, re.error):
        pass
    if faults:
        raise ToolError(f"Invalid arguments. {'; '.join(faults)}. Correct them and call again.")


@lru_cache(maxsize=256)
def _checker(encoded: str) -> Any:
    """Cached, because checking the schema itself takes longer than a tool call."""
    schema = json.loads(encoded)
    dialect = validators.validator_for({"$schema": str(schema.pop("$schema", None))}, Draft202012Validator)
    dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    checker = validators.extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    return checker(schema, registry=Registry())  # With an empty registry, no remote `$ref` is fetched.


def _pattern(validator: object, pattern: str, value: object, schema: Json) -> Iterator[ValidationError]:
    """Uses pydantic's regex engine, which takes linear time. With `re`, a server's pattern could stall the process."""
    if not isinstance(value, str):
        return
    try:
        pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern)).validate_python(value)
    except pydantic_core.ValidationError:
        yield ValidationError(f"does not match {pattern}")
    except pydantic_core.SchemaError:
        return
