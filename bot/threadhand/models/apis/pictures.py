"""A prompt's images: reading them at a size that services take, and finding the one that a service refuses."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from threadhand.models.apis.backend import Pictures
from threadhand.models.quirks import NO_IMAGES, TOO_MANY_IMAGES
from threadhand.session.messages import AssistantMessage, Blob, ModelMessage, ToolResults, UserMessage
from threadhand_tools.images import IMAGE_TYPES, fitted, is_damaged

MAX_SINGLE_GUESSES = 12
"""Each guess sends the whole request again."""


class Placed(NamedTuple):
    message: ModelMessage
    image: Blob


def images_of(message: ModelMessage) -> Sequence[Blob]:
    if isinstance(message, ToolResults):
        return [image for result in message.results for image in result.images]
    return message.images if isinstance(message, UserMessage) else ()


def new_images(messages: Sequence[ModelMessage]) -> set[Placed]:
    """Those that came after the model's last reply."""
    unseen = takewhile(lambda message: not isinstance(message, AssistantMessage), reversed(messages))
    return {Placed(message, image) for message in unseen for image in images_of(message)}


def read(images: Sequence[Blob], blobs: Path) -> Pictures:
    pictures = {}
    for image in images:
        with suppress(OSError):
            if image.media_type in IMAGE_TYPES and (data := fitted((blobs / image.path).read_bytes())):
                pictures[image] = base64.b64encode(data).decode()
    return pictures


def suspects(shown: Sequence[Placed], new: set[Placed], refusal: str, blobs: Path) -> list[frozenset[Placed]]:
    """The sets of images to try the request without, best first. Few services say which image they refuse."""
    guesses = [] if NO_IMAGES.search(refusal) else [*_guesses(shown, new, refusal, blobs)]
    return [guess for guess in dict.fromkeys(map(frozenset, [*guesses, shown])) if guess]


def _guesses(shown: Sequence[Placed], new: set[Placed], refusal: str, blobs: Path) -> Iterator[Sequence[Placed]]:
    if too_many := TOO_MANY_IMAGES.search(refusal):
        stated = [int(too_many[1])] if too_many[1] else []
        halves = [len(shown) >> shift for shift in range(1, len(shown).bit_length())]
        yield from (shown[:-kept] for kept in [*stated, *halves] if kept)
        return
    yield [placed for placed in shown if is_damaged(blobs / placed.image.path)]
    yield from ([placed] for placed in shown[::-1][:MAX_SINGLE_GUESSES])
    yield [placed for placed in shown if placed in new]
