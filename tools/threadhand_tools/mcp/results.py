"""Turns every shape of MCP result into text and files."""

import base64
import json
import mimetypes
from collections.abc import Iterable

from threadhand_tools.images import image_type
from threadhand_tools.tool import File, Json, Output


def to_output(result: Json, stem: str, upload_bytes: int) -> Output:
    texts: list[str] = []
    files: list[File] = []
    for block in result["content"]:
        match block:
            case {"type": "text", "text": text}:
                texts.append(text)
            case {"type": "resource_link"}:
                details = (block.get(key) for key in ("name", "uri", "mimeType", "description"))
                texts.append("Link: " + " · ".join(filter(None, details)))
            case {"resource": {"uri": uri, "text": text}}:
                texts.append(f"Resource {uri}:\n{text}")
            case {"resource": {"uri": uri, "blob": blob} as resource}:
                texts.append(f"Resource {uri}: {_attach(files, stem, blob, resource.get('mimeType'), upload_bytes)}")
            case _:
                texts.append(_attach(files, stem, block["data"], block["mimeType"], upload_bytes))
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    failed = bool(result.get("isError"))
    nothing = "The tool failed and gave no reason." if failed else "The tool finished and returned nothing."
    return Output(
        "\n\n".join(text for text in texts if text.strip()) or nothing,
        failed=failed,
        images=tuple(file for file in files if image_type(file.data)),
        uploads=tuple(files),
    )


def hide(failure: str, keys: Iterable[str]) -> str:
    """Error messages often quote a key, so this also hides keys that are too short to be masked in every result."""
    for key in sorted(keys, key=len, reverse=True):
        failure = failure.replace(key, "[hidden]")
    return failure


def _attach(files: list[File], stem: str, encoded: str, stated_type: str | None, upload_bytes: int) -> str:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    if not data:
        return "[A file was left out: its data is empty or not base64.]"
    if len(data) > upload_bytes:
        return f"[A file of {len(data):,} bytes was left out: the limit is {upload_bytes:,}.]"
    # Providers refuse an image whose bytes are not of its stated type, so the bytes decide.
    media_type = image_type(data) or stated_type or "application/octet-stream"
    name = f"{stem}-{len(files) + 1}{mimetypes.guess_extension(media_type) or ''}"
    files.append(File(name, media_type, data))
    return f"[{name}, {media_type}, {len(data):,} bytes, sent to the thread]"


def _repeats(structured: Json, texts: list[str]) -> bool:
    """Whether `structured` says only what `texts` say.

    Servers usually send the same data in both forms, and often wrap the structured one in an object with one key.
    """
    parsed: list[object] = []
    for text in texts:
        try:
            parsed.append(json.loads(text))
        except (ValueError, RecursionError):
            parsed.append(text)
    values = [structured, *structured.values()] if len(structured) == 1 else [structured]
    # A value may equal one of the blocks, or be the list of them all.
    return any(value in (*parsed, *texts, parsed, texts) for value in values)
