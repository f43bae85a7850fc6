"""A model that keeps no state, so its answers show what the bot has remembered.

Each message carries a tag such as `M17`. The first unanswered tag picks the plan, and the answer names them all.
Each command appends its job's name to a file before it sleeps.
"""

import asyncio
import random
import re
from collections import Counter

from tests.standins.model import OVERLOADED, RATE_LIMITED, SERVER_ERROR, Hold, Reply, call

EFFECTS = "effects.txt"
TAG, JOB = re.compile(r"\bM\d+\b"), re.compile(r"\bjob-\d+-\d+-\d+\b")
ANSWER, SECTION = re.compile(r"Answer to ([M\d ]+), in (\d+) sections"), re.compile(r"Section \d+ of M\d+")
STEPS = {"read": 2, "command": 5, "commands": 2, "question": 1}
SLEEPS = {0: 4, 0.5: 3, 2: 3, 15: 1}
"""The longest outlasts the grace that an orphan is given."""
ERRORS = {"429": RATE_LIMITED, "500": SERVER_ERROR, "529": OVERLOADED}
BREAKS = ("stall", "end", "drop", "overload")
FAULT_SHARE = 0.2


def weighted(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def open_work(request):
    """The unanswered tags, and how many rounds have been spent on them."""
    tags, rounds = [], 0
    for message in request.messages:
        if message.role == "assistant" and message.calls:
            rounds += 1
        elif message.role == "assistant" or "Do not go on with it" in message.text:
            tags, rounds = [], 0
        else:
            tags += TAG.findall(re.sub(r"(?m)^> .*", "", message.text))
    return tags, rounds


class Agent:
    def __init__(self, seed):
        self._seed, self._chance = seed, random.Random(f"{seed} model")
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
        return Reply(*self._next_step(*open_work(request)), hold=hold, breaks=breaks)

    def _next_step(self, tags, rounds):
        first = tags[0] if tags else "M0"
        chance = random.Random(f"{self._seed} {first}")
        plan = [weighted(chance, STEPS) for _ in range(chance.randint(0, 3))]
        if rounds >= len(plan):
            # With sections, it takes several messages on Discord.
            count = weighted(chance, {0: 8, 4: 1, 8: 1})
            sections = [f"Section {index} of {first}. {'All is well. ' * 60}" for index in range(count)]
            return "\n\n".join([f"Answer to {' '.join(tags) or first}, in {count} sections.", *sections]), []
        jobs = [f"job-{first[1:]}-{rounds}-{index}" for index in range(1 + (plan[rounds] == "commands"))]
        match plan[rounds]:
            case "read":
                return "Looking.", [call("list_directory", path=".", glob=f"{jobs[0]}*")]
            case "question":
                return "Asking.", [call("ask_user", question=f"Go on with {jobs[0]}?")]
        commands = [f"echo {job} >> {EFFECTS}; sleep {weighted(self._chance, SLEEPS)}" for job in jobs]
        return "Running.", [call("run_shell", command=command) for command in commands]
