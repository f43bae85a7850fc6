"""The demo's small project, and the scripted model that works on it. What it says follows the real results."""

import asyncio
import json
import re
from dataclasses import dataclass

from threadhand.agent.model import Completion, Prompt
from threadhand.agent.progress import Progress, Report
from threadhand.session.messages import ToolCall, ToolResult, ToolResults, Usage

TASK = "A test fails in this folder. Find out why, fix it, and run the tests again."
FAULT = "    return [cents // people] * people\n"
FIX = """\
    share, left_over = divmod(cents, people)
    return [share + 1] * left_over + [share] * (people - left_over)
"""
FILES = {
    "bill.py": f'def split(cents, people):\n    """What each person pays."""\n{FAULT}',
    "test_bill.py": """\
import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
""",
}
RUN_TESTS = ToolCall("", "run_shell", json.dumps({"command": "python3 -B -m unittest"}))
READS = tuple(ToolCall("", "read_file", json.dumps({"path": name})) for name in FILES)
EDIT = ToolCall("", "edit_file", json.dumps({"path": "bill.py", "old_text": FAULT, "new_text": FIX}))
PUBLISH = ToolCall("", "publish", json.dumps({"title": "Hand out the cents that a split leaves over"}))

Step = tuple[str, tuple[ToolCall, ...]]


@dataclass(frozen=True)
class ScriptedModel:
    """Also the list of models, in which it stands alone."""

    seconds_per_word: float
    publishes: bool = False
    name: str = "scripted-demo"
    context_window: int | None = None

    def get(self, name: str) -> "ScriptedModel":
        return self

    def searcher(self, name: str, *, is_chosen: bool) -> None:
        return None

    def names(self) -> list[str]:
        return [self.name]

    async def complete(self, prompt: Prompt, report: Report) -> Completion:
        rounds = [message.results for message in prompt.messages if isinstance(message, ToolResults)]
        firsts = [results[0] for results in rounds]
        text, calls = _next_step(firsts[:4])
        if self.publishes and not calls:
            text, calls = _publishing_step(firsts, text, is_over=not isinstance(prompt.messages[-1], ToolResults))
        text = f"[scripted] {text}"
        for word in re.findall(r"\S+\s*", text):
            report(Progress("text", word))
            await asyncio.sleep(self.seconds_per_word)
        return Completion(self.name, text, calls, usage=Usage(cost=0))


def _next_step(results: list[ToolResult]) -> Step:
    """`results` has the first result of each round so far."""
    match results:
        case []:
            return "I'll run the tests first, to see what fails.", (RUN_TESTS,)
        case [tests]:
            if failure := re.search(r"^FAIL: (\w+)", tests.text, re.MULTILINE):
                return f"`{failure[1]}` fails. I'll read the code and its tests.", READS
            return f"{_verdict(tests)} I'll read the code and its tests.", READS
        case [_, code] if FAULT.strip() in code.text:
            return "`split` rounds each share down, so cents that are left over get lost. I'll hand them out.", (EDIT,)
        case [_, _]:
            return "`bill.py` is not as my script expects, so I will leave it alone.", ()
        case [_, _, edit] if _was_not_run(edit) or edit.failed:
            why = _why_not(edit) if _was_not_run(edit) else "The edit failed."
            return f"{why} I have not changed `bill.py`, so `split` still loses the cents that are left over.", ()
        case [_, _, edit]:
            return f"{'Your version of the' if _was_edited(edit) else 'The'} change is in. Now the tests.", (RUN_TESTS,)
    what = "now hands out the cents that are left over"
    if _was_edited(results[2]):
        what = "now has your version of the change"
    return f"`split` in `bill.py` {what}. {_verdict(results[-1])}", ()


def _publishing_step(results: list[ToolResult], summary: str, *, is_over: bool) -> Step:
    """What follows the fix where there is a repository to publish to."""
    if is_over:
        return "My script ends here. Start a new thread to see it again, or connect a real model.", ()
    if len(results) < 4 or "The tests pass" not in summary:
        return summary, ()
    if len(results) == 4:
        return f"{summary} I'll publish it as a branch.", (PUBLISH,)
    if _was_not_run(pushed := results[-1]) or pushed.failed:
        return f"{_why_not(pushed) if _was_not_run(pushed) else 'The push failed.'} Nothing was published.", ()
    return "The fix is on a branch of its own, ready for a pull request.", ()


def _verdict(tests: ToolResult) -> str:
    if _was_not_run(tests):
        return f"{_why_not(tests)} The tests were not run."
    if not (ran := re.search(r"^Ran ([1-9]\d*) tests? in", tests.text, re.MULTILINE)):
        return "That command gave no test results, so I cannot say whether the tests pass."
    if re.search(r"^OK$", tests.text, re.MULTILINE):
        return f"**The tests pass** ({ran[1]} ran)."
    return f"**The tests fail** ({ran[1]} ran)."


def _was_not_run(result: ToolResult) -> bool:
    return result.text.startswith("Not run:") or "did not run it, and replied" in result.text.partition("\n")[0]


def _why_not(result: ToolResult) -> str:
    if result.text.startswith("Not run:"):
        return "You rejected that."
    return "You replied instead, which a real model would act on and a script cannot."


def _was_edited(result: ToolResult) -> bool:
    return "edited the arguments" in result.text.partition("\n")[0]
