"""Where a server's OAuth login is kept: one file that only the owner can read."""

import asyncio
import hashlib
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from threadhand_tools.atomic import write_atomically
from threadhand_tools.locks import locked_within
from threadhand_tools.mcp.config import ServerEntry
from threadhand_tools.mcp.names import server_prefix
from threadhand_tools.tool import ToolError

MAX_LOCK_SECONDS = 60
STUCK = "Another of the bot's processes is stuck renewing this login. Try again later."


class Login(BaseModel):
    access_token: str = ""
    refresh_token: str = ""
    expires_at: float | None = None
    token_endpoint: str = ""
    resource: str = ""
    client_id: str = ""
    client_secret: str = ""
    auth_method: str = ""
    wanted_scope: str = ""
    """A wider scope that the server has demanded since this login. The next login asks for it."""


class TokenFile:
    def __init__(self, home: Path, entry: ServerEntry, secrets: set[str]) -> None:
        # The file's name depends on the URL, so an entry that is pointed at another server does not get this token.
        digest = hashlib.sha256(entry.url.encode()).hexdigest()[:16]
        self._path = home / "mcp-tokens" / f"{server_prefix(entry.name)}-{digest}.json"
        self._secrets = secrets
        self._lock = home / "mcp-tokens.locks" / self._path.stem

    def changing(self) -> AbstractAsyncContextManager[None]:
        """Keeps out every process on this home. Using a refresh token twice can end the whole login."""
        return locked_within(self._lock, MAX_LOCK_SECONDS, ToolError(STUCK))

    async def read(self) -> Login:
        try:
            login = Login.model_validate_json(await asyncio.to_thread(self._path.read_bytes))
        except (FileNotFoundError, ValidationError):
            return Login()
        self._note_secrets(login)
        return login

    async def write(self, login: Login) -> None:
        self._note_secrets(login)
        await asyncio.to_thread(self._replace, login.model_dump_json())

    def _note_secrets(self, login: Login) -> None:
        self._secrets.update(filter(None, (login.access_token, login.refresh_token, login.client_secret)))

    def _replace(self, text: str) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._path, text, durable=True)
