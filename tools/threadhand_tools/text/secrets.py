"""Hides configured secrets in text, whole or in chunks."""

import re
from collections.abc import Iterable
from functools import lru_cache

MASK = "[masked secret]"
MIN_SECRET = 6
"""Shorter values, such as `true` or a port, would mask ordinary text."""
SHORTEST_SECRET = 12
"""From this length on, a value is unlikely to be an ordinary word."""
MIN_MIXED_SECRET = 8
"""The same for a value that has both letters and digits."""
OWN_STATE = re.compile(r"state=th-[0-9a-f]{40}")
"""Marks the addresses of the bot's own sign-ins."""
_CODE = re.compile(r"(?<=[?&;]code=)[\w%.~/+=-]+")


def is_distinctive(value: str) -> bool:
    """For a value that is only guessed to be a secret: masking a word such as `postgres` would garble output."""
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= (MIN_MIXED_SECRET if is_mixed else SHORTEST_SECRET)


@lru_cache(maxsize=64)
def masked_values(secrets: tuple[str, ...]) -> tuple[str, ...]:
    """Longest first. Each line of a secret counts too, since tools number and filter lines."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    values = {secret for secret in secrets if len(secret) >= MIN_SECRET} | set(filter(is_distinctive, lines))
    return tuple(sorted(values, key=len, reverse=True))


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, values)))


def mask(text: str, secrets: Iterable[str]) -> str:
    """Also hides the code in the last address of a sign-in, which the bot cannot know beforehand."""
    if OWN_STATE.search(text):
        text = _CODE.sub(MASK, text)
    present = [value for value in masked_values(tuple(secrets)) if value in text]
    return _pattern(present).sub(MASK, text) if present else text


class MaskedStream:
    """Gives the same text as `mask`, holding back only an ending that may be the start of a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._values = masked_values(tuple(secrets))
        self._held = ""

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        safe = self._unfinished(text, 0)
        if present := [value for value in self._values if value in text]:
            for match in _pattern(present).finditer(text):
                if match.start() < safe < match.end():
                    safe = self._unfinished(text, match.end())
        self._held = text[safe:]
        return mask(text[:safe], self._values)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return mask(held, self._values)

    def _unfinished(self, text: str, start: int) -> int:
        """Where the first secret that later chunks could complete begins, or else the end."""
        earliest = len(text)
        for value in self._values:
            at = text.find(value[0], max(start, len(text) - len(value) + 1), earliest)
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[0], at + 1, earliest)
            if at >= 0:
                earliest = at
        return earliest
