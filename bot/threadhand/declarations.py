"""What the rest of the program knows of a feature without loading it, and whether it is on or off.

A feature is a package in `features`. Its `__init__.py` has a `Declaration`, and imports little, since reading the
settings imports it. `feature.py` makes its `Feature`. It may also have:

- `store.py`, with its tables. `index` keeps one in step with the log, and `rewrite_index` clears it of deleted words.
  `BELONGINGS` is a noun and the column of a row's owner, for `forget`. `AWAITED_SESSIONS` is a column of sessions that
  the feature will come back to, which are therefore not idle;
- `checks.py`, with `check(settings)` for `doctor`, and `git_environment(settings, source)` if it signs git in.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pydantic import BaseModel

_PACKAGE = "threadhand.features"


@dataclass(frozen=True, kw_only=True)
class Declaration:
    tools: tuple[str, ...] = ()
    """A rule may name one of these while it is not offered."""
    settings: type[BaseModel] | None = None
    """Its keys join the top-level settings. Read them with `settings.of`."""
    project_settings: type[BaseModel] | None = None
    """Its keys join those of each entry of `projects`."""
    set_at_start: tuple[str, ...] = ()
    """The keys for which `reload` is not enough."""
    variables: tuple[str, ...] = ()
    """The environment variables that it reads."""


@cache
def declarations() -> dict[str, Declaration]:
    return {name: import_module(f"{_PACKAGE}.{name}").DECLARATION for name in import_module(_PACKAGE).FEATURES}


def feature_modules(part: str, *, off: Collection[str] = ()) -> list[ModuleType]:
    """The module of this name from each feature that has one."""
    names = [f"{_PACKAGE}.{name}.{part}" for name in declarations() if name not in off]
    return [import_module(name) for name in names if find_spec(name)]
