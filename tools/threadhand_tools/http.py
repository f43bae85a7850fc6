"""Reading an HTTP response, whichever library received it."""

import math
import time
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks to wait, as a number or a date. OpenAI's `retry-after-ms` is more exact."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


async def read_body(chunks: AsyncIterable[bytes], max_bytes: int, too_large: Exception) -> bytes:
    """Raises `too_large` as soon as the body passes the limit, whatever length the server announced."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)
