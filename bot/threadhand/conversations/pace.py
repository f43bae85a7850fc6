"""Holds each person in chat to `max_messages_per_minute`."""

import time
from collections import deque

from cachetools import LRUCache

from threadhand.conversations.actor import Actor
from threadhand.errors import Refusal

REMEMBERED = 10_000

PACED = ("chat", "web")


class Pace:
    """`sent` is the platform's time for a message, or 0 for now."""

    def __init__(self) -> None:
        self._sent: LRUCache[str, deque[float]] = LRUCache(REMEMBERED)

    def check(self, actor: Actor, sent: float, most: int) -> None:
        times = self._sent[actor.person.id] = deque(self._sent.get(actor.person.id, ()), most)
        # `abs`, because catching up brings messages out of order.
        if actor.via in PACED and sum(abs((sent or time.time()) - other) < 60 for other in times) >= most:
            raise Refusal(f"That is over {most} messages in a minute (max_messages_per_minute). Wait, then resend it.")

    def count(self, actor: Actor, sent: float, most: int) -> None:
        self.check(actor, sent, most)
        if actor.via in PACED:
            self._sent[actor.person.id].append(sent or time.time())
