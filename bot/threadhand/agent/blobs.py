"""Images and uploads, kept beside the log so that it stays small."""

import asyncio
import hashlib
import shutil
from pathlib import Path

from threadhand.session.messages import Blob
from threadhand_tools.tool import File


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def put(self, session: str, file: File) -> Blob:
        def write() -> Blob:
            path = f"{session}/{hashlib.sha256(file.data).hexdigest()[:32]}"
            target = self.folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists() or target.stat().st_size != len(file.data):
                target.write_bytes(file.data)
            return Blob(path, file.name, file.media_type)

        return await asyncio.to_thread(write)

    async def get(self, blob: Blob) -> File:
        return File(blob.name, blob.media_type, await asyncio.to_thread((self.folder / blob.path).read_bytes))

    async def erase(self, session: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self.folder / session, ignore_errors=True)
