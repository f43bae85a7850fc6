"""One model at one endpoint, and one try at a reply."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from threadhand.agent.model import Completion, ContextOverflow, ModelError, Prompt, UnusableReply
from threadhand.agent.progress import Progress, Report
from threadhand.models.apis import search
from threadhand.models.apis.anthropic import Messages
from threadhand.models.apis.backend import DONE, Backend, Draft, Reader, to_bytes, whole
from threadhand.models.apis.call_ids import PLAIN_ID
from threadhand.models.apis.chat_completions import ChatCompletions
from threadhand.models.apis.encoder import Encoder
from threadhand.models.apis.pictures import Placed, new_images
from threadhand.models.apis.reply_text import is_written_call, without_reasoning
from threadhand.models.apis.responses import Responses
from threadhand.models.connection import ModelClient
from threadhand.models.endpoint import Endpoint
from threadhand.models.estimate import usage_of
from threadhand.models.failures import ServiceRefusal, Unavailable, Unreachable, WrongAddress, explain, written_call
from threadhand.models.prices import Tariff
from threadhand.models.quirks import BAD_CALL, known_quirks
from threadhand.session.messages import Native, Usage
from threadhand.settings.schema import ModelSettings

MAX_STREAM = 64_000_000
"""Characters of events. A reply of 128,000 tokens, sent one token an event, takes about half of this."""
ENDLESS = (
    f"The model's reply went on past {MAX_STREAM // 10**6} MB, so it was ended. "
    "Set max_output_tokens, or check the model's server."
)
DRAIN_SECONDS = 1
"""Reading a stream to its very end keeps the connection for the next round, but is not worth a wait."""


def _backend(endpoint: Endpoint, settings: ModelSettings) -> Backend:
    if endpoint.provider == "anthropic":
        return Messages(settings)
    return Responses(settings) if endpoint.provider == "openai" else ChatCompletions(settings)


def _is_free(error: BaseException) -> bool:
    """Only a request that never arrived, or was refused before the model ran, is sure to cost nothing."""
    if isinstance(error, ServiceRefusal):
        return not BAD_CALL.search(error.text)
    return isinstance(error, Unreachable | WrongAddress)


class RemoteModel:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        endpoint: Endpoint,
        blobs: Path,
        stall: float,
        *,
        searches: bool = False,
    ) -> None:
        self.name, self.endpoint = name, endpoint
        self.tariff = Tariff(endpoint, settings.price)
        self._window = settings.context_window
        self._connection = ModelClient(endpoint, stall)
        self._backend = _backend(endpoint, settings)
        self._backend.quirks |= known_quirks(endpoint.operator.name, endpoint.model)
        self._maker = f"{endpoint.provider}:{endpoint.model}"
        fields = json.loads(json.dumps(settings.extra_body, default=str)) | {"model": endpoint.model, "stream": True}
        self._searches = searches
        fields |= search.FIELDS[endpoint.provider] if searches else {}
        self._encoder = Encoder(self._backend, self._maker, fields, blobs)
        self._is_warm = False

    @property
    def context_window(self) -> int | None:
        return self._window or self.tariff.context_window

    async def warm(self) -> None:
        await self._connection.open()
        await asyncio.to_thread(lambda: self.tariff.listing)
        self._is_warm = True

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def complete(self, prompt: Prompt, report: Report) -> Completion:
        """A request that is refused for something that can be left out or reworded is sent again at once."""
        if not self._is_warm:
            await self.warm()
        without, guesses = frozenset[Placed](), list[frozenset[Placed]]()
        while True:
            quirks, draft = frozenset(self._backend.quirks), Draft(report)
            try:
                completion = await self._metered(prompt, await self._encoder.body(prompt, without), draft)
                break
            except ServiceRefusal as refusal:
                error, text = explain(refusal, self.endpoint), refusal.text[:5000]
                # llama.cpp refuses an image with a 500.
                is_about_form = refusal.status in (None, 400, 404, 415, 422, 500)
                if isinstance(error, ContextOverflow | UnusableReply) or not is_about_form:
                    raise error from refusal
                if not self._encoder.adapt(prompt, text, quirks):
                    guesses = guesses if without else await self._encoder.suspect_images(prompt, text)
                    if not guesses:
                        raise error from refusal
                    without = guesses.pop(0)
            if draft.text:
                report(Progress("restart"))
            if prompt.meter:
                await prompt.meter.check()
        if not without:
            return completion
        self._encoder.leave_out(without)
        names = sorted(placed.image.name for placed in without & new_images(prompt.messages))
        return replace(completion, refused_images=tuple(names))

    async def _metered(self, prompt: Prompt, body: bytes, draft: Draft) -> Completion:
        try:
            completion = await self._stream(prompt, body, draft)
            if not completion.calls and is_written_call(completion.text, [tool.name for tool in prompt.tools]):
                raise written_call()
        except BaseException as error:
            if prompt.meter and (draft.received or not _is_free(error)):
                prompt.meter.add(self.name, self._usage(prompt, draft))
            raise
        return replace(completion, usage=self._usage(prompt, draft))

    def _usage(self, prompt: Prompt, draft: Draft) -> Usage:
        usage = usage_of(prompt, draft)
        return replace(usage, cost=self.tariff.cost(usage, draft.searches))

    async def _stream(self, prompt: Prompt, body: bytes, draft: Draft) -> Completion:
        reader = self._backend.reader(draft)
        reader = search.SearchReader(reader, draft) if self._searches else reader
        try:
            await self._read(prompt, body, reader, draft)
            if not draft.finished:
                cure = "Try again. A local server may need a larger context."
                raise Unavailable("The model's reply ended before it was complete", cure)
            native = reader.close()
            to_bytes(native)  # Raises if the reasoning cannot be encoded, so that it is never stored.
            text, calls = whole("".join(draft.text)), tuple(call.finished() for call in draft.calls)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
            cure = "Try again, or check that provider matches the server."
            raise Unavailable("The model's reply could not be read", cure) from error
        # A layout holds offsets into the text, and shows that this server keeps reasoning apart.
        text = text if "layout" in native else without_reasoning(text)
        # Even an empty Native names the model that made the calls, which alone gets unusual ids back.
        is_bound = native or any(call.id and not PLAIN_ID.fullmatch(call.id) for call in calls)
        return Completion(
            self.name, text, calls, Native(self._maker, native) if is_bound else None, cut_off=draft.cut_off
        )

    async def _read(self, prompt: Prompt, body: bytes, reader: Reader, draft: Draft) -> None:
        ended = False
        try:
            async with (
                asyncio.timeout(None) as drain,
                aclosing(self._connection.stream(self._backend.path, body, self._encoder.headers(prompt))) as events,
            ):
                async for data in events:
                    if ended:
                        continue
                    ended = self._feed(reader, data)
                    draft.received += len(data)
                    if draft.received > MAX_STREAM:
                        raise ModelError(ENDLESS)
                    if ended:
                        drain.reschedule(asyncio.get_running_loop().time() + DRAIN_SECONDS)
        except (TimeoutError, Unavailable):
            if not ended:
                raise

    def _feed(self, reader: Reader, data: str) -> bool:
        """True at the stream's last event."""
        if data.strip() == DONE:
            reader.feed({"type": DONE})
            return True
        event = json.loads(data)
        if error := event.get("error"):
            raise ServiceRefusal(error)
        reader.feed(event)
        return event.get("type") in self._backend.last_events
