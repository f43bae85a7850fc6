"""The base of every table of settings."""

import os
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, field_validator

T = TypeVar("T", bound="Table")

_WORDS_IN_ANY_CASE = ("provider", "reasoning_effort", "status", "approval_mode", "sandbox", "log_format")


def lowered(value: object) -> object:
    if isinstance(value, list):
        return [lowered(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @field_validator(*_WORDS_IN_ANY_CASE, mode="before", check_fields=False)
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return lowered(value)

    @field_validator("project", "source", check_fields=False)
    @classmethod
    def _expand_home(cls, value: str | None) -> str | None:
        return value and os.path.expanduser(value)

    def of(self, part: type[T]) -> T:
        """These settings, typed as the part that a feature declares."""
        assert isinstance(self, part), f"No feature declares {part.__name__}"
        return self
