"""What a user does on a page before its picture is taken, sent as real mouse and keyboard input."""

import asyncio
import json
import time
from typing import Literal

from pydantic import Field

from threadhand.features.screenshot.devtools import BrowserGone, DevTools
from threadhand_tools.arguments import Arguments
from threadhand_tools.tool import ToolError

MAX_FIND_SECONDS = 5
_KEY_CODES = {"Enter": 13, "Tab": 9, "Escape": 27, "Backspace": 8, "Delete": 46, "Space": 32}
_KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
# Gives the middle of the visible element that has the selector, or else the label or the text. A whole text is
# preferred to a part of one, then what can be operated, then the innermost element.
_FIND = """(target, wantsField, value) => {
    const isVisible = (each) => each.getClientRects().length && getComputedStyle(each).visibility !== "hidden";
    const plain = (text) => (text || "").replace(/\\s+/g, " ").trim().toLowerCase();
    const names = (each) => [
        each.innerText, each.ariaLabel, each.placeholder, each.title, each.alt,
        each.matches("[type=submit], [type=button]") ? each.value : "",
        ...[...each.labels || []].map((label) => label.innerText),
    ].map(plain);
    const fields = "input, textarea, select, [contenteditable]";
    const all = [...document.querySelectorAll(wantsField ? fields : "body *")].filter(isVisible);
    const best = (found) => found.find((each) => each.matches(`a, button, summary, [role=button], ${fields}`))
        || found.find((each) => !found.some((other) => other !== each && each.contains(other)));
    let element = best(all.filter((each) => names(each).includes(plain(target))));
    try { element ||= [...document.querySelectorAll(target)].find(isVisible); } catch {}
    element ||= best(all.filter((each) => names(each).some((name) => name.includes(plain(target)))));
    if (!element) return null;
    element.scrollIntoView({ block: "center", behavior: "instant" });
    if (wantsField && element.matches("select")) {
        const option = [...element.options].find((each) => [each.text, each.value].map(plain).includes(plain(value)));
        if (!option) return null;
        element.value = option.value;
        for (const kind of ["input", "change"]) element.dispatchEvent(new Event(kind, { bubbles: true }));
        return [];
    }
    if (wantsField) { element.focus(); document.execCommand("selectAll"); }
    const box = element.getClientRects()[0];
    return [box.x + box.width / 2, box.y + box.height / 2];
}"""


class Step(Arguments):
    action: Literal["click", "fill", "press", "wait"]
    target: str = Field(min_length=1, max_length=500, description="Text, label or CSS selector; a key")
    text: str = Field("", max_length=2_000)

    def __str__(self) -> str:
        return f"{self.action} {self.target!r}" + (f" with {self.text!r}" if self.action == "fill" else "")


async def take_step(devtools: DevTools, step: Step) -> None:
    if step.action == "press":
        await _press(devtools, step.target)
        return
    point = await _find(devtools, step)
    if step.action == "click":
        place = {"x": point[0], "y": point[1]}
        await devtools.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased"):
            await devtools.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
    elif step.action == "fill" and point:
        await (devtools.call("Input.insertText", text=step.text) if step.text else _press(devtools, "Delete"))


async def _find(devtools: DevTools, step: Step) -> list[float]:
    """Empty for a list of choices, in which the choice has been made."""
    expression = f"({_FIND})(...{json.dumps([step.target, step.action == 'fill', step.text])})"
    deadline = time.monotonic() + MAX_FIND_SECONDS
    while True:
        try:
            answer = await devtools.call("Runtime.evaluate", expression=expression, returnByValue=True)
            if isinstance(point := answer["result"].get("value"), list):
                return point
        except BrowserGone:
            raise
        except ToolError:
            pass  # The page is being replaced by the next one.
        if time.monotonic() > deadline:
            raise ToolError(f"nothing on the page is {step.target!r}, after {MAX_FIND_SECONDS} s.")
        await asyncio.sleep(0.1)


async def _press(devtools: DevTools, given: str) -> None:
    if not (name := next((name for name in _KEY_CODES if name.lower() == given.strip().lower()), None)):
        raise ToolError(f"the keys are {', '.join(_KEY_CODES)}. Use fill for text.")
    key = {"key": " " if name == "Space" else name, "code": name, "windowsVirtualKeyCode": _KEY_CODES[name]}
    await devtools.call(
        "Input.dispatchKeyEvent", type="keyDown", text={"Enter": "\r", "Space": " "}.get(name, ""), **key
    )
    await devtools.call("Input.dispatchKeyEvent", type="keyUp", **key)
