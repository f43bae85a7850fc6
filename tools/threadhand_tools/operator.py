"""Tools that an operator drops into a folder as Python files. They run in the bot's process, outside the sandbox."""

import asyncio
import inspect
import json
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, get_type_hints

from pydantic import create_model
from pydantic_core import to_json, to_jsonable_python

from threadhand_tools.aliases import BUILT_IN_ARGUMENTS
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.tool import CallContext, Json, Output, Plan, Preview, Risk, Tool, ToolError

Marked = TypeVar("Marked")
# Built-in tools that came after the first release are not reserved: an operator's tool may already have such a name.
_RESERVED = {*BUILT_IN_ARGUMENTS, "execute_command", "find_tools"} - {"apply_patch"}


def read_only(function: Marked) -> Marked:
    """Declares that a tool changes nothing: it runs unasked, and may be repeated after a crash."""
    target: Any = function
    if _is_langchain_tool(target):
        target.metadata = {**(target.metadata or {}), "read_only": True}
    else:
        target.read_only = True
    return function


def load_operator_tools(folder: Path) -> tuple[list[Tool], list[str]]:
    """Reads every file anew. Returns the tools, and a line for each thing that could not be loaded."""
    tools: dict[str, Tool] = {}
    problems = []
    for path in sorted(folder.glob("[!_.]*.py")):
        # An operator's code can raise anything. The other files' tools must still load.
        try:
            candidates = list(_candidates(_execute(path)))
        except (Exception, SystemExit) as error:
            problems.append(f"{path.name}{_line(path, error)}: {type(error).__name__}: {error}")
            continue
        if not candidates:
            problems.append(f"{path.name}: no public function. Start a helper file's name with _.")
        for name, candidate in candidates:
            try:
                tool = _from_langchain(candidate) if _is_langchain_tool(candidate) else _from_function(name, candidate)
                _check_name(tool.name, tools)
                tools[tool.name] = tool
            except Exception as error:
                first_line = str(error).partition("\n")[0]
                problems.append(f"{path.name}: {name}: {first_line}")
    return list(tools.values()), problems


def _execute(path: Path) -> ModuleType:
    module = ModuleType(f"threadhand_operator_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Not importlib: its bytecode cache misses an edit of the same size within one second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _line(path: Path, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f", line {lines[-1]}" if lines else ""


def _is_langchain_tool(value: object) -> bool:
    # LangChain is slow to import. If no operator's file has imported it, `value` cannot be one of its tools.
    langchain = sys.modules.get("langchain_core.tools")
    return langchain is not None and isinstance(value, langchain.BaseTool)


def _candidates(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name, value in vars(module).items():
        is_function = callable(value) and not inspect.isclass(value) and inspect.isfunction(inspect.unwrap(value))
        is_defined_here = is_function and value.__module__ == module.__name__
        if not name.startswith("_") and (is_defined_here or _is_langchain_tool(value)):
            yield name, value


def _check_name(name: str, taken: Mapping[str, Tool]) -> None:
    if name in _RESERVED or name in taken:
        raise ValueError(f"{'a built-in' if name in _RESERVED else 'another'} tool is called {name}. Rename it.")
    if "__" in name or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("a name has up to 64 ASCII letters, digits, - and single _. Rename it.")


def _from_function(name: str, function: Callable[..., Any]) -> Tool:
    description = inspect.getdoc(function)
    if not description:
        raise ValueError("add a docstring for the model, or start the name with _ if this is no tool.")
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"make `{key}` a named parameter with a type.")
        fields[key] = (hints[key], ... if parameter.default is parameter.empty else parameter.default)

    async def call(values: Json) -> object:
        # A sync function runs in the thread. An async one only makes its coroutine there, which runs on the loop.
        result = await asyncio.to_thread(lambda: function(**values))
        return await result if inspect.isawaitable(result) else result

    return _define(name, description, fields, call, reads=getattr(function, "read_only", False))


def _from_langchain(tool: Any) -> Tool:
    fields = {key: (field.annotation, field) for key, field in tool.tool_call_schema.model_fields.items()}
    marked = any(getattr(getattr(tool, kind, None), "read_only", False) for kind in ("func", "coroutine"))
    reads = marked or (tool.metadata or {}).get("read_only") is True
    return _define(tool.name, tool.description, fields, tool.ainvoke, reads=reads)


def _define(
    name: str, description: str, fields: dict[str, Any], call: Callable[[Json], Awaitable[object]], *, reads: bool
) -> Tool:
    async def plan(arguments: Arguments, context: CallContext) -> Plan:
        values = dict(arguments)
        # Defaults that the model left out are not shown: they may be the operator's secrets, or differ each time.
        given = to_jsonable_python(arguments.model_dump(exclude_unset=True), fallback=str)

        async def run() -> Output:
            try:
                result = await call(values)
            except ToolError:
                raise
            except (Exception, SystemExit) as error:
                raise ToolError(f"{name} failed: {type(error).__name__}: {error}") from error
            return _output(result)

        summary = json.dumps(given, ensure_ascii=False)[1:-1]
        return Plan(Preview(summary, json.dumps(given, ensure_ascii=False, indent=2), "json"), run)

    model = create_model(name, __base__=Arguments, **fields)
    return define(name, description, model, Risk.READS if reads else Risk.ACTS, plan, source="operator", local=False)


def _output(result: object) -> Output:
    if isinstance(result, Output):
        return result
    if result is None or result == "":
        return Output("Done, with no output.")
    return Output(result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode())
