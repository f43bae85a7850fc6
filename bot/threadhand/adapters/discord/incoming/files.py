"""Downloads attachments."""

import aiohttp

from threadhand.adapters.discord import api
from threadhand.chat.platform import Attachment, PlatformError, TryLater
from threadhand_tools.http import read_body

TRANSFER_SECONDS = 120


async def download(attachment: Attachment, max_bytes: int, proxy: str | None) -> bytes:
    too_large = PlatformError(f"{attachment.name} is larger than the limit of {max_bytes:,} bytes.")
    if attachment.size > max_bytes:
        raise too_large
    # An attachment's URL is signed, so this session needs no token.
    async with (
        api.calling(TRANSFER_SECONDS),
        aiohttp.ClientSession(trace_configs=[api.impatience()]) as session,
        session.get(attachment.source, proxy=proxy) as response,
    ):
        if response.status == 429:
            raise TryLater("Discord asks for a pause.", api.SHORT_WAIT_SECONDS)
        if response.status != 200:
            raise PlatformError(f"Discord refused {attachment.name} (HTTP {response.status}). Attach it again.")
        return await read_body(response.content.iter_any(), max_bytes, too_large)
