"""What went wrong with a request, whether it is worth another try, and how to say it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from threadhand.agent.model import ContextOverflow, ModelError, UnusableReply
from threadhand.models.endpoint import Endpoint
from threadhand.models.quirks import (
    BAD_CALL,
    BAD_KEY,
    CURES,
    NO_CREDIT,
    OVER_MINUTE_LIMIT,
    OVERFLOW,
    PASSING_QUOTA,
    PER_MINUTE,
    RATE_LIMIT,
    STATED_WAIT,
    UNKNOWN_MODEL,
    WAIT_PART,
    WAIT_UNITS,
    WINDOW,
)

DECLINED = "The model's service declined to answer. Reword the request, or choose another model."
GAVE_UP = "The model's service gave up in the middle of the reply"
CALL_CURE = (
    "Choose a model that can call tools. "
    "llama.cpp needs --jinja, and vLLM needs --enable-auto-tool-choice with a --tool-call-parser."
)
MINUTE_LIMIT_WAIT = 20
"""Seconds between tries at a limit for each minute, where the service names no wait."""


class Unavailable(ModelError):
    """Another try may work."""

    def __init__(self, cause: str, cure: str = "Try again later.", *, wait: float | None = None) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause, self.cure, self.wait = cause, cure, wait


class Unreachable(Unavailable):
    """No connection was made."""


class WrongAddress(ModelError):
    """Something answered, but not this API."""


@dataclass
class ServiceRefusal(Exception):
    """The service's own error, as a response or inside a stream."""

    body: Any
    status: int | None = None
    wait: float | None = None

    @cached_property
    def text(self) -> str:
        return self.body if isinstance(self.body, str) else json.dumps(self.body)

    @property
    def message(self) -> str:
        """Where OpenRouter passes on another service's error, that error's message follows its own."""
        metadata = self.body.get("metadata") if isinstance(self.body, dict) else None
        if not (raw := isinstance(metadata, dict) and metadata.get("raw")):
            return _message(self.body)
        with suppress(ValueError, TypeError, RecursionError):
            raw = json.loads(raw)
        return f"{_message(self.body)}: {_message(raw)}"


def _message(body: Any) -> str:
    part = body[0] if isinstance(body, list) and body else body
    while isinstance(part, dict) and (inner := part.get("error") or part.get("message") or part.get("detail")):
        part = part["message"] if isinstance(inner, str) and part.get("message") else inner
    return str(part or "")


def bad_call(reason: str) -> UnusableReply:
    return UnusableReply(
        f"The model's service could not read its tool call ({reason}). Try again, or choose another model.",
        f"Your last tool call could not be read, and was not run ({reason}). "
        "Make it again, with an offered tool's exact name and JSON arguments that fit its schema.",
    )


def written_call() -> UnusableReply:
    return UnusableReply(
        f"The model wrote a tool call as text, which its server did not parse. {CALL_CURE}",
        "You wrote a tool call as text, so it was not run. Make a real tool call, or write your answer.",
    )


def one_line(text: str, endpoint: Endpoint) -> str:
    if len(endpoint.key) >= 8:
        text = text.replace(endpoint.key, "[key]")
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text[:2000]).split()).rstrip(".")
    return line if len(line) <= 300 else f"{line[:300]}…"


def wrong_address(endpoint: Endpoint, sign: str) -> WrongAddress:
    lacks_version = endpoint.provider != "anthropic" and "/v1" not in endpoint.address
    cure = f"Try base_url = {endpoint.address}/v1" if lacks_version else "Check base_url and provider."
    return WrongAddress(f"{endpoint.address} does not serve the {endpoint.provider} API ({sign}). {cure}")


def explain(refusal: ServiceRefusal, endpoint: Endpoint) -> ModelError:
    text, status = refusal.text[:20_000], refusal.status
    if status is None and isinstance(refusal.body, dict) and isinstance(refusal.body.get("code"), int):
        status = refusal.body["code"]
    is_page = refusal.message.lstrip().startswith("<")
    said = ("" if is_page else one_line(refusal.message, endpoint)) or (
        f"HTTP {status}" if status else "no reason given"
    )
    # This error quotes what the model wrote, which could match any of the patterns below.
    if BAD_CALL.search(text):
        return bad_call(said)
    if status == 402 or (NO_CREDIT.search(text) and not PASSING_QUOTA.search(text)):
        return ModelError(f"The account at {endpoint.address} has no credit left ({said}). Add credit, then try again.")
    if status == 401 or BAD_KEY.search(text):
        fault = "refused the API key" if endpoint.key else "needs an API key"
        return ModelError(f"{endpoint.address} {fault}. Set {endpoint.key_source}, or run `threadhand setup`.")
    over_minute_limit = OVER_MINUTE_LIMIT.search(text)
    if not over_minute_limit and (status == 429 or RATE_LIMIT.search(text) or PASSING_QUOTA.search(text)):
        wait = _stated_wait(text) if refusal.wait is None else refusal.wait
        return Unavailable(f"The model's rate limit is reached ({said})", wait=wait)
    if over_minute_limit or status == 413 or OVERFLOW.search(text):
        window = over_minute_limit or WINDOW.search(text)
        message = f"The request is too long for {endpoint.model} ({said}). Shorten it, or choose another model."
        return ContextOverflow(message, int(window[1]) if window else None, said=said)
    return _other_failure(refusal, status, said, endpoint)


def _stated_wait(text: str) -> float | None:
    if stated := STATED_WAIT.search(text):
        return sum(float(number) * WAIT_UNITS[unit] for number, unit in WAIT_PART.findall(stated[1].lower()))
    return MINUTE_LIMIT_WAIT if PER_MINUTE.search(text) else None


def _other_failure(refusal: ServiceRefusal, status: int | None, said: str, endpoint: Endpoint) -> ModelError:
    text = refusal.text[:20_000]
    cure = next((cure for pattern, cure in CURES if pattern.search(text)), "")
    if not cure and (status in (408, 409) or (status or 0) >= 500 or (not status and "invalid_" not in text)):
        return Unavailable(f"The model's service failed ({said})", wait=refusal.wait)
    if not cure and UNKNOWN_MODEL.search(text):
        cure = "Set model to one that `threadhand doctor` lists."
        return ModelError(f"{endpoint.address} has no model {endpoint.model} ({said}). {cure}")
    if not cure and status and (status in (404, 405) or status < 400):
        return wrong_address(endpoint, said)
    if status == 403:
        cure = f"Check what the key in {endpoint.key_source} may use."
    cure = cure or "Check the model's settings with `threadhand doctor`."
    return ModelError(f"{endpoint.model or endpoint.address} refused the request ({said}). {cure}")
