"""Turns an argument model and a planning function into a tool."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, PydanticSerializationError, core_schema, to_json

from threadhand_tools.aliases import respell
from threadhand_tools.tool import CallContext, Json, Plan, Risk, Tool, ToolError

Model = TypeVar("Model", bound=BaseModel)
PROBLEMS_SHOWN = 8


def check_characters(given: Mapping[str, Any]) -> None:
    """JSON can spell half of an emoji, which no file, command or server takes. Raises ValueError."""
    try:
        to_json(dict(given), fallback=str)
    except PydanticSerializationError as error:
        if "surrogate" in str(error):
            raise ValueError("an argument holds half of a surrogate pair. Write the whole character") from None
        raise ValueError("the arguments are nested too deeply") from None


class Arguments(BaseModel):
    """A tool's arguments. A field's `description` is what the model reads about it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_variants(cls, given: Any) -> Any:
        """Takes other spellings of a name, null for an argument that is unset, and a list written as a string."""
        if not isinstance(given, Mapping):
            return given
        fields = cls.model_fields
        accepted = {}
        for key, value in respell(given, fields).items():
            if value is None and key in fields and not fields[key].is_required():
                continue
            if isinstance(value, str) and _schema(cls).get("properties", {}).get(key, {}).get("type") == "array":
                with suppress(ValueError, RecursionError):
                    value = json.loads(value)
            accepted[key] = value
        check_characters(accepted)
        return accepted


class _CompactSchema(GenerateJsonSchema):
    """Schemas are sent with every request, so they say nothing that the model does not need."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        inner = schema["schema"]
        if schema.get("default"):
            return super().default_schema(schema)
        if inner["type"] == "nullable":
            return self.generate_inner(inner["schema"])
        return self.generate_inner(inner)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        unneeded = ("title", "description", "additionalProperties")
        return {key: value for key, value in generated.items() if key not in unneeded}

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@lru_cache(maxsize=512)
def _schema(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(schema_generator=_CompactSchema)
    definitions = schema.get("$defs", {})
    # Some model services refuse `$ref`. A definition that refers to another may be recursive, and has to stay.
    if definitions and '"$ref"' not in json.dumps(definitions):
        del schema["$defs"]
        schema = _inline(schema, definitions)
    return schema


def _inline(node: Any, definitions: Json) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    inlined = {key: _inline(value, definitions) for key, value in node.items()}
    if isinstance(inlined.get("$ref"), str):
        return {**definitions[inlined.pop("$ref").rpartition("/")[2]], **inlined}
    return inlined


def _explain(problem: ErrorDetails) -> str:
    where = ".".join(str(part) for part in problem["loc"])[:100]
    if problem["type"] == "missing":
        return f"`{where}` is required"
    if problem["type"] == "extra_forbidden":
        return f"there is no argument `{where}`"
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"`{where}`: {message}" if where else message


def define(
    name: str,
    description: str,
    model: type[Model],
    risk: Risk,
    plan: Callable[[Model, CallContext], Awaitable[Plan]],
    **tool_fields: Any,
) -> Tool:
    async def validate_and_plan(given: Mapping[str, Any], context: CallContext) -> Plan:
        try:
            arguments = model.model_validate(given)
        except ValidationError as error:
            problems = "; ".join(_explain(problem) for problem in error.errors()[:PROBLEMS_SHOWN])
            takes = ", ".join(model.model_fields) or "no arguments"
            raise ToolError(f"Bad arguments: {problems}. {name} takes: {takes}.") from None
        return await plan(arguments, context)

    return Tool(name, description, _schema(model), risk, validate_and_plan, **tool_fields)
