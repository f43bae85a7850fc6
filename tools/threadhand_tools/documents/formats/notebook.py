"""A Jupyter notebook as its cells and their output."""

import json
from collections.abc import Iterator
from typing import Any

from threadhand_tools.documents.parts import DAMAGED, Part, Refusal

MAX_CELL_OUTPUT = 4_000


def read(data: bytes) -> Iterator[Part]:
    lines = []
    try:
        for number, cell in enumerate(json.loads(data.decode())["cells"], 1):
            lines.append(f"[Cell {number}: {cell['cell_type']}]\n{_joined(cell['source'])}")
            lines += [f"[Output]\n{output}" for output in map(_output, cell.get("outputs", [])) if output]
    except (ValueError, KeyError, TypeError):
        raise Refusal(DAMAGED) from None
    yield Part("\n".join(lines), note="edit_file works on its JSON, where each line is a quoted string.")


def _joined(lines: str | list[str]) -> str:
    return "".join(lines).rstrip("\n")


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if "ename" in output:
        text = f"{output['ename']}: {output.get('evalue', '')}"
    else:
        text = _joined(output.get("text") or data.get("text/markdown") or data.get("text/plain") or "")
    if len(text) > MAX_CELL_OUTPUT:
        # Whole lines only: half of a secret could not be masked.
        text = text[:MAX_CELL_OUTPUT].rpartition("\n")[0] + "\n[The rest of this output is left out.]"
    # HTML usually repeats the plain text, unless that only names an object.
    is_stand_in = not text or text.startswith("<IPython.")
    unseen = [kind for kind in data if not kind.startswith("text/") or (is_stand_in and kind == "text/html")]
    return "\n".join(filter(None, [text, *(f"[{kind}, not shown]" for kind in unseen)]))
