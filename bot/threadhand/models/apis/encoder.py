"""A prompt as a request body. Each message is encoded once, so each request extends the last byte for byte."""

import asyncio
import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

from cachetools import LRUCache

from threadhand.agent.model import Prompt
from threadhand.models.apis import pictures
from threadhand.models.apis.backend import Backend, to_bytes
from threadhand.models.apis.call_ids import with_legal_ids
from threadhand.models.apis.pictures import Placed, images_of
from threadhand.models.quirks import ABOUT_IMAGES, ABOUT_SIGNATURES
from threadhand.session.messages import AssistantMessage, Blob, ModelMessage, ToolResults, ToolSchema, UserMessage
from threadhand_tools.tool import Json

KEPT_HEADS = 128


class Encoder:
    def __init__(self, backend: Backend, maker: str, fields: Json, blobs: Path) -> None:
        """`fields` go into every request, over the back end's own."""
        self._backend, self._maker, self._fields, self._blobs = backend, maker, fields, blobs
        self._key = object()
        """This encoder's key in each message's `encoded`. A new key makes it encode every message again."""
        self._refused_reasoning: WeakSet[ModelMessage] = WeakSet()
        self._refused_images: WeakKeyDictionary[ModelMessage, set[Blob]] = WeakKeyDictionary()
        self._heads: LRUCache[object, tuple[Sequence[ToolSchema], bytes, list[bytes]]] = LRUCache(KEPT_HEADS)

    async def body(self, prompt: Prompt, without: Collection[Placed] = ()) -> bytes:
        """`without` leaves images out of this one request."""
        messages, changed, key = prompt.messages, {placed.message for placed in without}, self._key
        encoded = [message.encoded.get(key, b"") for message in messages]
        for index, message in enumerate(messages):
            if not encoded[index] or (changed and message in changed):
                encoded[index] = await self._encode(messages, index, without)
        self._backend.mark_cache(messages, encoded)
        self._backend.separate(messages, encoded)
        start, opening = self._head(prompt)
        # The ends go on the first and last parts, so that a long conversation is copied only once.
        parts = [*opening, *filter(None, encoded)] or [b""]
        parts[0] = start + parts[0]
        parts[-1] += b"]}"
        return b",".join(parts)

    def _head(self, prompt: Prompt) -> tuple[bytes, list[bytes]]:
        """The body up to its list of messages, and what that list opens with. Each round repeats both."""
        is_keyed = "cache key" in self._backend.quirks and "no cache key" not in self._backend.quirks
        conversation = _conversation_key(prompt) if is_keyed else ""
        place = (self._key, prompt.system, conversation)
        if (kept := self._heads.get(place)) and kept[0] == prompt.tools:
            return kept[1:]
        head = self._backend.head(prompt.system, prompt.tools)
        key, opening = head.popitem()
        if conversation:
            head["prompt_cache_key"] = conversation
        fields = {name: value for name, value in self._with_fields(head).items() if value is not None and name != key}
        start = to_bytes(fields | {key: []}).removesuffix(b"]}")
        kept = self._heads[place] = (prompt.tools, start, [*map(to_bytes, opening)])
        return kept[1:]

    def headers(self, prompt: Prompt) -> dict[str, str]:
        return {"x-grok-conv-id": _conversation_key(prompt)} if "conversation header" in self._backend.quirks else {}

    def _with_fields(self, head: Json) -> Json:
        """Tables are merged, so that `reasoning = { summary = "concise" }` in extra_body keeps the effort."""
        tables = [
            name for name in self._fields if all(isinstance(part.get(name), dict) for part in (head, self._fields))
        ]
        return head | self._fields | {name: head[name] | self._fields[name] for name in tables}

    async def _encode(self, messages: Sequence[ModelMessage], index: int, without: Collection[Placed]) -> bytes:
        message, key = messages[index], self._key
        caller = messages[index - 1] if isinstance(message, ToolResults) else message
        legal = with_legal_ids(message, self._backend.quirks, is_own=self._is_own(caller))
        native, usual = self._native(message), self._images(message)
        images = [image for image in usual if Placed(message, image) not in without]

        def encode() -> bytes:
            return to_bytes(self._backend.encode(legal, native, pictures.read(images, self._blobs)))[1:-1]

        encoded = await asyncio.to_thread(encode) if images else encode()
        if images == usual:
            message.encoded[key] = encoded
        return encoded

    def _is_own(self, message: ModelMessage) -> bool:
        return isinstance(message, AssistantMessage) and bool(message.native and message.native.maker == self._maker)

    def _native(self, message: ModelMessage) -> Json:
        if not (isinstance(message, AssistantMessage) and message.native and self._is_own(message)):
            return {}
        if message in self._refused_reasoning:
            return {}
        return self._backend.unsigned(message.native.data) if message.stale else message.native.data

    def _images(self, message: ModelMessage) -> list[Blob]:
        return [image for image in images_of(message) if image not in self._refused_images.get(message, ())]

    def adapt(self, prompt: Prompt, refusal: str, quirks: frozenset[str]) -> bool:
        """Changes what the refusal objects to. False if nothing can be changed. `quirks` are those known at sending."""
        if (quirk := self._backend.adapt(refusal)) and quirk not in quirks:
            self._backend.quirks.add(quirk)
            self._key = object()
            return True
        signed = [message for message in prompt.messages if self._native(message)]
        if not (signed and ABOUT_SIGNATURES.search(refusal)):
            return False
        for message in signed:
            self._refused_reasoning.add(message)
            message.encoded.pop(self._key, None)
        return True

    async def suspect_images(self, prompt: Prompt, refusal: str) -> list[frozenset[Placed]]:
        """The values of `without` that may get the request past this refusal, best first."""
        if not ABOUT_IMAGES.search(refusal):
            return []
        shown = [Placed(message, image) for message in prompt.messages for image in self._images(message)]
        new = pictures.new_images(prompt.messages)
        return await asyncio.to_thread(pictures.suspects, shown, new, refusal, self._blobs)

    def leave_out(self, refused: Collection[Placed]) -> None:
        """Leaves these images out of every later request."""
        for message, image in refused:
            self._refused_images.setdefault(message, set()).add(image)
            message.encoded.pop(self._key, None)


def _conversation_key(prompt: Prompt) -> str:
    """A service sends requests with one key to one cache. It changes only with the opening, and the cache with it."""
    opening = "".join(message.text for message in prompt.messages[:1] if isinstance(message, UserMessage))
    return hashlib.sha256((prompt.system + opening).encode(errors="replace")).hexdigest()[:32]
