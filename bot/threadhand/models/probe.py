"""Trying a model service out, for `setup` and `doctor`."""

import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, Self

from threadhand.agent.model import Completion, ModelError, Prompt
from threadhand.errors import UsageProblem
from threadhand.models.apis.backend import parsed_arguments
from threadhand.models.apis.call_ids import with_unique_ids
from threadhand.models.catalog import NO_MODEL
from threadhand.models.connection import ModelClient
from threadhand.models.endpoint import resolve
from threadhand.models.failures import CALL_CURE, ServiceRefusal, Unreachable, explain, wrong_address
from threadhand.models.remote import RemoteModel
from threadhand.session.messages import AssistantMessage, ToolResult, ToolResults, ToolSchema, UserMessage
from threadhand.settings.schema import ModelSettings

LIST_SECONDS = 15
STALL_SECONDS = 120
WEATHER = ToolSchema(
    "get_weather",
    "Gives the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
NO_CALL = f"The model answered without calling the tool. {CALL_CURE}"


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "warning", "failed"]
    detail: str
    """For a failure, the cause and the cure."""


class Probe:
    """Use it with `async with`. Bad settings raise UsageProblem, and a failed check ModelError. Nothing is retried."""

    def __init__(self, settings: ModelSettings, environ: Mapping[str, str]) -> None:
        self.endpoint = resolve(settings, environ)
        self._lister = ModelClient(self.endpoint, LIST_SECONDS)
        self._model = RemoteModel(self.endpoint.model, settings, self.endpoint, Path(), STALL_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._lister.aclose()
        await self._model.aclose()

    async def list_models(self) -> list[str]:
        path = "/v1/models?limit=1000" if self.endpoint.provider == "anthropic" else "/models"
        try:
            listing = json.loads(await self._lister.get(path))
            entries = listing if isinstance(listing, list) else listing["data"] or []
            # Gemini lists its models as models/NAME, and takes either.
            return sorted({entry["id"].replace("models/gemini-", "gemini-") for entry in entries})
        except ServiceRefusal as refusal:
            raise explain(refusal, self.endpoint) from refusal
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise wrong_address(self.endpoint, "it sent no list of models") from error

    async def check_completion(self) -> None:
        reply = await self._ask(Prompt("", (), [UserMessage("Reply with one word: ready")]))
        if not reply.text.strip():
            cure = "Raise max_output_tokens." if reply.cut_off else "Choose another model."
            raise ModelError(f"The model's reply was empty. {cure}")

    async def check_tool_call(self) -> None:
        """A whole round, since some services refuse only the request that carries the result."""
        question = UserMessage("What is the weather in Paris? Use the get_weather tool.")
        reply = await self._ask(Prompt("", (WEATHER,), [question]))
        if reply.cut_off:
            raise ModelError("The reply reached the output limit before its tool call. Raise max_output_tokens.")
        if not any(call.name == WEATHER.name and parsed_arguments(call) for call in reply.calls):
            raise ModelError(NO_CALL)
        calls = with_unique_ids(reply.calls)
        results = ToolResults(tuple(ToolResult(call.id, "Sunny, 21 °C") for call in calls))
        await self._ask(Prompt("", (WEATHER,), [question, AssistantMessage(reply.text, calls, reply.native), results]))

    async def _ask(self, prompt: Prompt) -> Completion:
        if not self.endpoint.model:
            raise UsageProblem(NO_MODEL)
        return await self._model.complete(prompt, lambda progress: None)

    async def findings(self) -> AsyncIterator[Finding]:
        """Every check in turn, up to the first failure. A server may work without listing its models."""
        try:
            listed = await self.list_models()
        except Unreachable as error:
            yield Finding("Endpoint", "failed", str(error))
            return
        except ModelError as error:
            yield Finding("Endpoint", "warning", f"No list of models. {error}")
        else:
            yield self._listing(listed)
        for name, check, success in (
            ("Completion", self.check_completion, "answers"),
            ("Tool call", self.check_tool_call, "calls a tool and takes its result"),
        ):
            try:
                await check()
            except (ModelError, UsageProblem) as error:
                yield Finding(name, "failed", str(error))
                return
            yield Finding(name, "ok", f"{self.endpoint.model} {success}")

    def _listing(self, listed: list[str]) -> Finding:
        model, address = self.endpoint.model, self.endpoint.address
        if model in listed or f"{model}:latest" in listed:
            return Finding("Endpoint", "ok", f"{address} lists {model}")
        nearest = ", ".join(get_close_matches(model, listed, n=10, cutoff=0)) or "none"
        missing = f"does not list {model}" if model else "answers"
        return Finding("Endpoint", "warning", f"{address} {missing}. Its models include: {nearest}")
