"""The words of an audio or video clip, as Slack has transcribed them."""

import asyncio
import html
import re
import time
from contextlib import suppress

from threadhand.adapters.slack import files
from threadhand.adapters.slack.api import Api, Json
from threadhand.chat.platform import Attachment
from threadhand.errors import Problem

WAIT_SECONDS = 15
"""Slack sends a clip's message before it has transcribed the clip."""
POLL_SECONDS = 1
MAX_CAPTIONS = 200_000


async def words_of(api: Api, file: Json, sent: float) -> str:
    deadline = min(sent, time.time()) + WAIT_SECONDS
    with suppress(Problem):
        while _status(file) == "processing" and time.time() < deadline:
            await asyncio.sleep(POLL_SECONDS)
            file = (await api.call("files.info", file=file["id"]))["file"]
    if _status(file) != "complete":
        is_clip = file.get("subtype") in ("slack_audio", "slack_video")
        return "[Slack has no transcript of the attached clip, so its words are unknown.]" if is_clip else ""
    preview = file["transcription"].get("preview") or {}
    words, is_cut = preview.get("content", ""), preview.get("has_more", True)
    if is_cut and file.get("vtt"):
        with suppress(Problem):
            captions = await files.download(api, Attachment("The transcript", 0, "text/vtt", file["vtt"]), MAX_CAPTIONS)
            words, is_cut = _spoken(captions.decode(errors="replace")), False
    return f"[Slack's transcript of the attached clip{', cut short' if is_cut else ''}:] {words}"


def _status(file: Json) -> str:
    return str((file.get("transcription") or {}).get("status"))


def _spoken(captions: str) -> str:
    """In WebVTT, a cue is a line of times, and then its text up to a blank line."""
    cues = re.findall(r"^.{0,40}-->.*\n((?:.+\n?)+)", captions.replace("\r\n", "\n"), re.MULTILINE)
    return " ".join(html.unescape(re.sub(r"<[^<>]*>|^- ", "", "".join(cues), flags=re.MULTILINE)).split())
