"""The gateway: sessions that outlive their sockets, and replay on RESUME only."""

import asyncio
import contextlib
import json
import secrets
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 7, 9, 10, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1, 1 << 9, 1 << 12, 1 << 15


class Socket:
    """Sends frames in order without making the sender wait."""

    def __init__(self, websocket, transport):
        self.websocket, self.transport = websocket, transport
        self.outbox = asyncio.Queue()
        self.deaf = False

    def send(self, op, data=None):
        self.outbox.put_nowait(json.dumps({"op": op, "d": data}))

    async def pump(self):
        while True:
            frame = await self.outbox.get()
            with contextlib.suppress(ConnectionError):
                if not self.deaf:
                    await self.websocket.send_str(frame)


@dataclass
class Session:
    intents: int
    socket: Socket | None
    frames: list[str] = field(default_factory=list)

    def dispatch(self, event, data):
        self.frames.append(json.dumps({"op": DISPATCH, "t": event, "s": len(self.frames) + 1, "d": data}))
        if self.socket:
            self.socket.outbox.put_nowait(self.frames[-1])


class Gateway:
    def __init__(self, world, token, refusals, *, message_content):
        self._world, self._refusals = world, refusals
        self.token, self.message_content = token, message_content
        self.url = self.resume_url = ""
        self.heartbeat_seconds = 41.25
        self.guild_delay = 0
        """Seconds between READY and the server's GUILD_CREATE."""
        self.identifies = self.resumes = self.heartbeats = 0
        self.sessions = {}
        self.sockets = set()

    @property
    def connected(self):
        return any(session.socket for session in self.sessions.values())

    def dispatch(self, event, data, intent=GUILDS):
        for session in self.sessions.values():
            if session.intents & intent == intent:
                session.dispatch(event, data)

    def announce(self, message, event="MESSAGE_CREATE"):
        world = self._world
        channel = world.channels[message["channel_id"]]
        if not world.can_see(channel):
            return
        intent = GUILD_MESSAGES if "guild_id" in channel else DIRECT_MESSAGES
        if "guild_id" in channel:
            member = {key: value for key, value in world.members[message["author"]["id"]].items() if key != "user"}
            message = message | {"guild_id": world.guild_id, "member": member}
        for session in self.sessions.values():
            if session.intents & intent:
                session.dispatch(event, world.as_seen(message, reads_all=session.intents & MESSAGE_CONTENT))

    def announce_deletion(self, channel_id, event, **ids):
        """The event holds nothing but ids."""
        if guild_id := self._world.channels[channel_id].get("guild_id"):
            self.dispatch(event, ids | {"channel_id": channel_id, "guild_id": guild_id}, GUILD_MESSAGES)
        else:
            self.dispatch(event, ids | {"channel_id": channel_id}, DIRECT_MESSAGES)

    async def flushed(self):
        while any(not socket.outbox.empty() for socket in self.sockets):
            await asyncio.sleep(0)

    def drop(self, *, resumable=True):
        for socket in list(self.sockets):
            self._detach(socket)
            socket.transport.abort()
        if not resumable:
            self.sessions.clear()

    async def serve(self, request):
        websocket = web.WebSocketResponse(max_msg_size=4096, compress=False)
        await websocket.prepare(request)
        socket = Socket(websocket, request.transport)
        self.sockets.add(socket)
        pump = asyncio.create_task(socket.pump())
        socket.send(HELLO, {"heartbeat_interval": self.heartbeat_seconds * 1000})
        try:
            async for frame in websocket:
                if frame.type is WSMsgType.TEXT and (code := self._receive(socket, frame.json())):
                    await websocket.close(code=code)
        finally:
            self._detach(socket)
            pump.cancel()
        return websocket

    def _detach(self, socket):
        self.sockets.discard(socket)
        for session in self.sessions.values():
            if session.socket is socket:
                session.socket = None

    def _receive(self, socket, frame):
        """Returns a close code to refuse the frame."""
        op, data = frame["op"], frame["d"]
        if op == HEARTBEAT:
            self.heartbeats += 1
            return socket.send(HEARTBEAT_ACK)
        if op not in (IDENTIFY, RESUME):
            return None
        if data["token"] != self.token:
            return 4004
        return self._identify(socket, data["intents"]) if op == IDENTIFY else self._resume(socket, data)

    def _identify(self, socket, intents):
        if intents & MESSAGE_CONTENT and not self.message_content:
            self._refusals.append("IDENTIFY: the message-content intent is switched off")
            return 4014
        self.identifies += 1
        world, session_id, session = self._world, secrets.token_hex(16), Session(intents, socket)
        # Sessions of killed processes would otherwise collect events for ever.
        self.sessions = {key: old for key, old in self.sessions.items() if old.socket} | {session_id: session}
        ready = {
            "v": 10,
            "user": world.users[world.bot],
            "guilds": [{"id": world.guild_id, "unavailable": True}],
            "session_id": session_id,
            "resume_gateway_url": self.resume_url or self.url,
            "application": {"id": world.bot, "flags": 0},
        }
        session.dispatch("READY", ready)
        if self.guild_delay:
            asyncio.get_running_loop().call_later(self.guild_delay, session.dispatch, "GUILD_CREATE", world.guild())
        else:
            session.dispatch("GUILD_CREATE", world.guild())
        return None

    def _resume(self, socket, data):
        session = self.sessions.get(data["session_id"])
        if session is None:
            socket.send(INVALID_SESSION, False)
            return
        self.resumes += 1
        session.socket = socket
        for frame in session.frames[data["seq"] or 0 :]:
            socket.outbox.put_nowait(frame)
        session.dispatch("RESUMED", {})
