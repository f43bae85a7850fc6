"""A model that remembers nothing about a thread, so its answers show what the bot has remembered.

Each message carries a tag such as `M17`. The first unanswered tag picks the plan, and the answer names them all.
Each call has a job's name of its own. A command appends that name to a file, and makes one more file, before it sleeps.
"""

import asyncio
import itertools
import random
import re
from collections import Counter

from tests.standins.model import OVERLOADED, RATE_LIMITED, SERVER_ERROR, Hold, Reply, call

EFFECTS = "effects.txt"
"""The project ignores this file, so undo and publish leave it alone."""
MCP_TOOL = "slow__note"
REPORTS = [f"report-{number}.txt" for number in range(10)]
TAG, JOB = re.compile(r"\bM\d+\b"), re.compile(r"\bjob-\d+\b")
ANSWER, SECTION = re.compile(r"Answer to ([M\d ]+), in (\d+) sections"), re.compile(r"Section \d+ of M\d+")
KNOWN, CLOSED = re.compile(r"I know of ([\d ]*)\."), re.compile(r"Closed: ([M\d ]*)\.")
NEWS, CORRECTION = "any news on", "correct it to"
"""These begin a question and an edit. Neither needs any work."""
KEPT = re.compile(r"Still waiting, for ([M\d ]+)\.")
EVENT = "event"
"""Begins a trigger's payload, the only quoted text whose tag is to be answered."""
MERGE = "git merge --no-commit --no-ff origin/main; true"
STOPPED = "Do not go on with it"
STEPS = {"read": 1, "command": 6, "commands": 2, "question": 1, "upload": 1, "mcp": 3, "publish": 2, "merge": 4}
SLEEPS = {0: 4, 0.5: 3, 2: 3, 15: 1}
"""The longest outlasts the grace that an orphan is given."""
ERRORS = {"429": RATE_LIMITED, "500": SERVER_ERROR, "529": OVERLOADED}
BREAKS = ("stall", "end", "drop", "overload")
FAULT_SHARE = 0.2


def weighted(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def file_of(job):
    """The file that a job's command adds to the project."""
    return job.replace("job", "made")


def unquoted(text):
    return re.sub(rf"(?m)^> (?!{EVENT}).*", "", text)


def closed_in(text):
    return {tag for found in CLOSED.findall(text) + KEPT.findall(text) for tag in found.split()}


def mere_questions(request):
    """The tags of the messages that came while a card waited, if each of them only asks."""
    newest = itertools.takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    text = unquoted("\n".join(message.text for message in newest))
    tags = [tag for tag in dict.fromkeys(TAG.findall(text)) if tag not in closed_in(request.text)]
    return tags if all(f"{NEWS} {tag}?" in text for tag in tags) else []


def open_work(request):
    """The unanswered tags, and how many rounds have been spent on them since the last summary."""
    closed = closed_in(request.text)
    tags, rounds = [], 0
    for message in request.messages:
        if message.role == "assistant" and message.calls:
            rounds += 1
        elif message.role == "assistant" or STOPPED in message.text:
            tags, rounds = [], 0
        else:
            tags += TAG.findall(unquoted(message.text))
    return [tag for tag in dict.fromkeys(tags) if tag not in closed], rounds


def summary_of(transcript):
    """Keeps every tag, and whether it still needs an answer."""
    closed = closed_in(transcript)
    ends = [found.end() for found in re.finditer(f"{ANSWER.pattern}|{STOPPED}", transcript)]
    closed.update(TAG.findall(transcript[: max(ends, default=0)]))
    still_open = [tag for tag in dict.fromkeys(TAG.findall(unquoted(transcript))) if tag not in closed]
    return f"Closed: {' '.join(sorted(closed))}. Open: {' '.join(still_open)}."


class Agent:
    def __init__(self, seed):
        self._seed, self._chance = seed, random.Random(f"{seed} model")
        self._jobs = (f"job-{number}" for number in itertools.count(1))
        self.is_faulty = False
        self.faults = Counter()

    def respond(self, request):
        chance, breaks = self._chance, None
        if self.is_faulty and chance.random() < FAULT_SHARE:
            breaks = chance.choice([*ERRORS, *BREAKS])
            self.faults[breaks] += 1
            if breaks in ERRORS:
                return ERRORS[breaks]
        hold = Hold()
        asyncio.get_running_loop().call_later(chance.choice([0, 0, 0.2, 0.8]), hold.release)
        if request.system.startswith("Summarise"):
            return Reply(summary_of(request.text), hold=hold, breaks=breaks)
        return Reply(*self._next_step(request), hold=hold, breaks=breaks)

    def _next_step(self, request):
        if "keep_waiting" in request.tools and (asked := mere_questions(request)):
            return "", [call("keep_waiting", answer=f"Still waiting, for {' '.join(asked)}.")]
        tags, rounds = open_work(request)
        first = tags[0] if tags else "M0"
        chance = random.Random(f"{self._seed} {first}")
        plan = [weighted(chance, STEPS) for _ in range(chance.randint(0, 3))]
        if plan[:1] == ["publish"]:
            # Or there would seldom be anything to publish.
            plan.insert(0, "command")
        plan = [part for step in plan for part in (("sync", "merge", "publish") if step == "merge" else (step,))]
        if rounds < len(plan) and not re.search(rf"({NEWS}|{CORRECTION}) {first}\b", request.text):
            return "Working.", self._calls(plan[rounds], request)
        # With sections, the answer takes several messages on Discord, and soon fills the context window.
        count = weighted(chance, {0: 8, 4: 1, 8: 1})
        sections = [f"Section {index} of {first}. {'All is well. ' * 60}" for index in range(count)]
        known = " ".join(sorted({tag.removeprefix("M") for tag in TAG.findall(request.text)}))
        opening = f"Answer to {' '.join(tags) or first}, in {count} sections. I know of {known}."
        return "\n\n".join([opening, *sections]), []

    def _calls(self, step, request):
        job = next(self._jobs)
        match step:
            case "command":
                return [self._command(job)]
            case "commands":
                return [self._command(job), self._command(next(self._jobs))]
            case "sync":
                return [call("sync")]
            case "merge":
                return [self._command(job, then=MERGE)]
            case "question":
                return [call("ask_user", question=f"Go on with {job}?")]
            case "upload":
                return [call("send_file", path=f"reports/{self._chance.choice(REPORTS)}")]
            case "publish":
                return [call("publish", title=job)]
            case "mcp" if MCP_TOOL in request.tools:
                return [call(MCP_TOOL, job=job)]
        return [call("list_directory", path=".", glob=f"{job}*")]

    def _command(self, job, then=""):
        then = then or f"sleep {weighted(self._chance, SLEEPS)}"
        return call("run_shell", command=f"echo {job} >> {EFFECTS}; touch {file_of(job)}; {then}")
