"""Uploads and downloads."""

import asyncio
import io
import json
from contextlib import suppress

import aiohttp
from cachetools import LRUCache
from yarl import URL

from threadhand.adapters.slack import outgoing
from threadhand.adapters.slack.api import Api, lacking, raise_if_passing, reaching
from threadhand.chat.platform import Attachment, PlatformError, TryLater
from threadhand.session.log import Thread
from threadhand_tools.backoff import Backoff
from threadhand_tools.http import read_body
from threadhand_tools.tool import File

TRANSFER_SECONDS = 120
SHARING_SECONDS = 60
SETTLING_SECONDS = 4
MAX_REDIRECTS = 4
MAX_UNSEEN = 1_000


class Uploads:
    """Slack shares a file some time after the call that asks for it."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unseen: LRUCache[tuple[Thread, str], str] = LRUCache(MAX_UNSEEN)
        """The file ids of uploads whose outcome is unknown, by thread and key."""

    async def send(self, thread: Thread, file: File, key: str) -> str:
        """Returns the id of the message that shows the file."""
        if not file.data:
            raise PlatformError(f"{file.name} is empty, and Slack takes no empty files.")
        slot = await self._api.call("files.getUploadURLExternal", filename=file.name, length=len(file.data))
        # The upload URL is signed, so this request needs no token.
        async with (
            reaching(TRANSFER_SECONDS),
            aiohttp.ClientSession() as session,
            session.post(slot["upload_url"], data=io.BytesIO(file.data), proxy=self._api.client.proxy) as response,
        ):
            raise_if_passing(response.status, response.headers)
            if response.status != 200:
                raise PlatformError(f"Slack refused {file.name} (HTTP {response.status}).")
        try:
            await self._api.call(
                "files.completeUploadExternal",
                files=json.dumps([{"id": slot["file_id"], "title": file.name}]),
                channel_id=thread.channel,
                thread_ts=thread.id or None,
                blocks=json.dumps([outgoing.marker(key)]),
            )
            async with reaching(SHARING_SECONDS):
                return await self._shared(thread, slot["file_id"])
        except TryLater:
            self._unseen[thread, key] = slot["file_id"]
            raise

    async def settle(self, thread: Thread, key: str) -> None:
        """Gives an upload whose outcome is unknown a moment to appear, so that it is not sent twice."""
        if file_id := self._unseen.pop((thread, key), None):
            with suppress(TimeoutError, PlatformError):
                async with asyncio.timeout(SETTLING_SECONDS):
                    await self._shared(thread, file_id)

    async def _shared(self, thread: Thread, file_id: str) -> str:
        """Polls until the file is in the channel, and returns its message's id. The caller sets the time limit."""
        backoff = Backoff(first=0.1, longest=3)
        while True:
            await asyncio.sleep(backoff.next_delay())
            shares = (await self._api.call("files.info", file=file_id))["file"].get("shares", {})
            for channels in shares.values():
                if channels.get(thread.channel):
                    return str(channels[thread.channel][0]["ts"])


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.size > max_bytes:
        raise _too_large(attachment, max_bytes)
    address = attachment.source
    if "/" not in address:
        file = (await api.call("files.info", file=address))["file"]
        address = file.get("url_private_download") or file.get("url_private") or ""
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    async with reaching(TRANSFER_SECONDS), aiohttp.ClientSession() as session:
        for _ in range(MAX_REDIRECTS):
            if not api.is_slack(url):
                raise PlatformError(f"{attachment.name} is not stored in Slack. Attach the file itself.")
            request = session.get(url, headers=api.authorization, allow_redirects=False, proxy=api.client.proxy)
            async with request as response:
                if "Location" not in response.headers:
                    return await _content(response, attachment, max_bytes)
                url = url.join(URL(response.headers["Location"]))
    raise PlatformError(f"Slack keeps redirecting the download of {attachment.name}. Attach it again.")


async def _content(response: aiohttp.ClientResponse, attachment: Attachment, max_bytes: int) -> bytes:
    raise_if_passing(response.status, response.headers)
    if response.status != 200:
        raise PlatformError(f"Slack refused {attachment.name} (HTTP {response.status}). Attach it again.")
    data = await read_body(response.content.iter_any(), max_bytes, _too_large(attachment, max_bytes))
    if response.content_type == "text/html" and not response.content_disposition and len(data) != attachment.size:
        raise PlatformError(f"Slack sent its sign-in page for {attachment.name}. {lacking('files:read')}")
    return data


def _too_large(attachment: Attachment, max_bytes: int) -> PlatformError:
    return PlatformError(f"{attachment.name} is larger than the limit of {max_bytes:,} bytes.")
