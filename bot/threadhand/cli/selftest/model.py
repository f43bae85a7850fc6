"""The checks of the model. They take the path of a thread's requests, but never turn to the fallback model."""

import random
import re
import secrets
from pathlib import Path

from threadhand.agent.model import Completion, ContextOverflow, Model, Prompt
from threadhand.cli.selftest.results import Result, Shortfall, Skipped, result_of
from threadhand.errors import Problem
from threadhand.models.apis.backend import parsed_arguments
from threadhand.models.apis.call_ids import with_unique_ids
from threadhand.models.probe import NO_CALL
from threadhand.session.messages import (
    AssistantMessage,
    Blob,
    ModelMessage,
    ToolResult,
    ToolResults,
    ToolSchema,
    Usage,
    UserMessage,
    total_usage,
)

CHECKS = ("Tool call", "Second round", "Parallel calls", "Image", "Cache")
SYSTEM = "You are being tested. Do exactly what is asked, and be brief."
LOCKER = ToolSchema(
    "open_locker",
    "Gives the word that is kept in one locker.",
    {"type": "object", "properties": {"locker": {"type": "string"}}, "required": ["locker"]},
)
COLOURS = ("red", "green", "blue", "yellow", "black", "white")
CACHED_TOKENS = 6_000
"""Some models cache nothing shorter than 4,096 tokens."""
CACHE_TRIES = 2


class ModelChecks:
    def __init__(self, model: Model, blobs: Path) -> None:
        self._model, self._blobs = model, blobs
        self._usage: list[Usage] = []
        self._has_replied = False
        self._first_round: tuple[UserMessage, AssistantMessage] | None = None

    @property
    def usage(self) -> Usage:
        return total_usage(self._usage)

    def add(self, model: str, usage: Usage) -> None:
        """With `check`, this makes the checks their own `Meter`, so that failed tries count too."""
        self._usage.append(usage)

    async def check(self) -> None:
        """No budget applies to a command that the operator runs."""

    async def run(self) -> list[Result]:
        results = [await result_of(CHECKS[0], self._check_call())]
        if not self._has_replied:
            return results + [Result(name, "skip", "It needs a reply.") for name in CHECKS[1:]]
        checks = (self._check_second_round, self._check_parallel_calls, self._check_image, self._check_cache)
        return results + [await result_of(name, check()) for name, check in zip(CHECKS[1:], checks, strict=True)]

    async def _ask(self, *messages: ModelMessage, system: str = SYSTEM) -> Completion:
        reply = await self._model.complete(Prompt(system, (LOCKER,), messages, self), lambda progress: None)
        self._has_replied = True
        self._usage.append(reply.usage)
        if reply.cut_off:
            raise Problem("The reply reached the output limit. Raise max_output_tokens, or lower reasoning_effort.")
        return reply

    async def _call(self, request: str) -> tuple[UserMessage, AssistantMessage]:
        question = UserMessage(request)
        reply = await self._ask(question)
        if not reply.calls or not all(c.name == LOCKER.name and "locker" in parsed_arguments(c) for c in reply.calls):
            raise Problem(NO_CALL)
        return question, AssistantMessage(reply.text, with_unique_ids(reply.calls), reply.native)

    async def _answer(self, question: ModelMessage, calling: AssistantMessage) -> None:
        """Gives each call a word that the model cannot guess, and expects them in its answer."""
        words = [f"plum{secrets.randbelow(9_000) + 1_000}" for _ in calling.calls]
        results = tuple(ToolResult(call.id, word) for call, word in zip(calling.calls, words, strict=True))
        reply = await self._ask(question, calling, ToolResults(results))
        if not all(word in reply.text.lower() for word in words):
            raise Problem(
                "The model's answer lacks what the tool returned. Choose another model, "
                "or check that the server's chat template passes tool results on."
            )

    async def _check_call(self) -> str:
        self._first_round = await self._call("Open locker A, and tell me the word in it.")
        return f"{LOCKER.name}, with valid arguments"

    async def _check_second_round(self) -> str:
        if not self._first_round:
            raise Skipped("It needs a tool call.")
        await self._answer(*self._first_round)
        return "the answer holds the tool's result"

    async def _check_parallel_calls(self) -> str:
        if not self._first_round:
            raise Skipped("It needs a tool call.")
        question, calling = await self._call("Open lockers A and B, with two calls in one reply. Tell me both words.")
        if len(calling.calls) < 2:
            raise Shortfall("The model made one call at a time, so tasks take more rounds. Another model may not.")
        await self._answer(question, calling)
        return f"{len(calling.calls)} in one reply, and the answer holds each result"

    async def _check_image(self) -> str:
        from PIL import Image

        left, right = random.sample(COLOURS, 2)
        picture = Image.new("RGB", (256, 128), left)
        picture.paste(right, (128, 0, 256, 128))
        picture.save(self._blobs / "halves.png")
        question = "Name the colour of this image's left half and of its right half, in two words. Use no tool."
        reply = await self._ask(UserMessage(question, (Blob("halves.png", "halves.png", "image/png"),)))
        if reply.refused_images:
            raise Shortfall(
                "The service refused the image. To have screenshots read, choose a model that takes images."
            )
        if set(re.findall("[a-z]+", reply.text.lower())) & set(COLOURS) != {left, right}:
            raise Problem(
                f"The image was accepted, but the model did not see that it is {left} and {right}. "
                "Choose a model that takes images, or check that a gateway does not drop them."
            )
        return f"seen as {left} and {right}"

    async def _check_cache(self) -> str:
        tokens = min(CACHED_TOKENS, (self._model.context_window or 2 * CACHED_TOKENS) // 2)
        sentence = "This sentence only makes the prompt long enough for a cache to keep it. "  # 15 tokens or more
        system = f"{SYSTEM}\n{sentence * (tokens // 15)}"
        messages: list[ModelMessage] = [UserMessage("Say ready. Use no tool.")]
        try:
            reply = await self._ask(*messages, system=system)
            # A cache may take a moment to fill, or lie on another of the service's machines.
            for _ in range(CACHE_TRIES):
                messages += [AssistantMessage("Ready."), UserMessage("Say it again.")]
                reply = await self._ask(*messages, system=system)
                if reply.usage.cached_tokens:
                    return f"hit for {reply.usage.cached_tokens:,} of {reply.usage.input_tokens:,} tokens"
        except ContextOverflow as overflow:
            raise Problem(
                f"A prompt of about {tokens:,} tokens does not fit ({overflow.said}). "
                "Give the model a larger context, and set context_window."
            ) from overflow
        raise Shortfall(
            "No hit was reported, so each round of a long thread may be paid in full. "
            "Choose a model or service with a prompt cache. A local server may have one without saying so."
        )
