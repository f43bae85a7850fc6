"""Keeps a Socket Mode connection open.

The SDK's own client tries a revoked token for ever, does not report reconnections, and closes a
socket before its successor is open, which loses the clicks in between.
"""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import aiohttp
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest

from threadhand.adapters.reconnect import reconnecting
from threadhand.adapters.slack.api import Api, Json, reaching
from threadhand.chat.platform import OtherConnection, PlatformError, TryLater
from threadhand_tools.backoff import Backoff

logger = logging.getLogger(__name__)

Socket = aiohttp.ClientWebSocketResponse[Any]

HEARTBEAT_SECONDS = 10
HANDOVER_SECONDS = 15


def reconnect_backoff() -> Backoff:
    return Backoff(first=0.2, longest=30, steady=5)


class SocketConnection:
    def __init__(self, api: Api, session: aiohttp.ClientSession, only_action: str) -> None:
        """With `only_action`, it acknowledges no other envelope, and refuses to run beside another connection."""
        self._only_action = only_action
        self._api = api
        self._session = session
        self._sockets: set[Socket] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_open(self) -> bool:
        return any(not socket.closed for socket in self._sockets)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task that is cancelled when `run` ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def run(self, app: AsyncApp, after_gap: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def connect() -> None:
            while True:
                socket = await self._open(after_gap)
                reason = await self._read(socket, app)
                self.spawn(self._retire(socket, app))
                if reason == "link_disabled":
                    raise PlatformError("Socket Mode is off. Switch it on at https://api.slack.com/apps.")
                if reason not in ("warning", "refresh_requested"):
                    raise TryLater("The connection to Slack was lost.")

        try:
            await reconnecting(connect, reconnect_backoff())
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, *(socket.close() for socket in self._sockets), return_exceptions=True)

    async def _open(self, after_gap: Callable[[], Coroutine[Any, Any, None]]) -> Socket:
        address = (await self._api.call("apps.connections.open"))["url"]
        async with reaching():
            socket = await self._session.ws_connect(
                address,
                heartbeat=HEARTBEAT_SECONDS,
                proxy=self._api.client.proxy,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        if self._only_action:
            await self._check_alone(socket)
        if not self.is_open:
            self.spawn(after_gap())
        self._sockets.add(socket)
        return socket

    async def _check_alone(self, socket: Socket) -> None:
        """Slack's first frame counts the app's connections. It offers no way to count them without opening one."""
        try:
            hello = await socket.receive()
            if hello.type is not aiohttp.WSMsgType.TEXT:
                raise TryLater("The connection to Slack was lost.")
            if json.loads(hello.data).get("num_connections", 1) > len(self._sockets) + 1:
                raise OtherConnection("This Slack app is connected elsewhere.")
        except BaseException:
            await socket.close()
            raise

    async def _read(self, socket: Socket, app: AsyncApp) -> str:
        """Dispatches the socket's events until it ends. Returns Slack's reason for ending it, if Slack gave one."""
        async for frame in socket:
            if frame.type is not aiohttp.WSMsgType.TEXT or not frame.data.startswith("{"):
                continue
            envelope = json.loads(frame.data)
            if envelope.get("type") == "disconnect":
                return str(envelope.get("reason"))
            if envelope.get("num_connections", 0) > len(self._sockets):
                logger.warning(
                    "This Slack app has another connection. If a second bot runs, each gets half the events."
                )
            is_wanted = not self._only_action or (
                envelope.get("type") == "interactive" and self._only_action in frame.data
            )
            if "envelope_id" in envelope and is_wanted:
                self.spawn(_dispatch(envelope, socket, app))
        return ""

    async def _retire(self, socket: Socket, app: AsyncApp) -> None:
        """Reads an old socket to its end. Slack still sends on it for about 10 s after warning that it will close."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_SECONDS):
                while await self._read(socket, app):
                    pass
        await socket.close()
        self._sockets.discard(socket)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("Handling something from Slack failed", exc_info=error)


async def _dispatch(envelope: Json, socket: Socket, app: AsyncApp) -> None:
    response = await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=envelope["payload"]))
    if response.status == 200:
        payload = {"payload": json.loads(response.body)} if response.body else {}
        # Slack sends an event again if its socket closed first.
        with suppress(ConnectionError):
            await socket.send_json({"envelope_id": envelope["envelope_id"], **payload})
