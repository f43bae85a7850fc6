"""Encrypts what is stored of accounts. The key is a file in the home, which `backup` leaves out."""

import asyncio
import os
import re
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from threadhand.errors import Problem
from threadhand_tools.atomic import write_atomically
from threadhand_tools.locks import try_lock

KEY_FILE = "accounts.key"
LOCKS = "accounts.locks"
_NONCE_BYTES = 12

T = TypeVar("T")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Vault:
    """Keeps dataclasses, so a new field needs a default.

    `owner` says whose a value is and what it is for. The value opens under no other.
    """

    def __init__(self, home: Path, hide: Callable[[str], None]) -> None:
        self.file, self._lock, self._hide = home / KEY_FILE, home / LOCKS / "key", hide

    async def seal(self, value: object, owner: str) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key, nonce = await self.key(create=True), os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(key).encrypt(nonce, _adapter(type(value)).dump_json(value), owner.encode())

    async def open(self, kind: type[T], sealed: bytes, owner: str) -> T | None:
        """None if the key is missing or is another, or if the value is not this owner's."""
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if not (key := await self.key(create=False)):
            return None
        try:
            data = AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner.encode())
        except InvalidTag:
            return None
        value: T = _adapter(kind).validate_json(data)
        return value

    async def key(self, *, create: bool) -> bytes:
        """Read at each use, because another process may have made it, or the operator may have put it back."""
        try:
            text = await asyncio.to_thread(self._read) or (await asyncio.to_thread(self._create) if create else "")
        except OSError as error:
            raise Problem(f"The bot cannot use {self.file}: {error.strerror}. Tell its operator.") from None
        if text and not re.fullmatch(r"[0-9a-fA-F]{64}", text):
            raise Problem(f"{self.file} is damaged. The operator can put a copy back, or delete it to start afresh.")
        self._hide(text)
        return bytes.fromhex(text)

    def _read(self) -> str:
        try:
            return self.file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except FileNotFoundError:
            return ""

    def _create(self) -> str:
        with try_lock(self._lock, block=True):
            if not self._read():
                write_atomically(self.file, f"{secrets.token_hex(32)}\n", durable=True)
            return self._read()
