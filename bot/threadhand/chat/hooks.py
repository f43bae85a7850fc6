"""What a feature can learn from a chat platform, beyond the requests that people make."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from threadhand.chat.platform import IncomingMessage, Platform
from threadhand.conversations.api import Conversations
from threadhand.conversations.feature import Feature


@dataclass(frozen=True, kw_only=True)
class ChatFeature(Feature):
    hear_app: Callable[[Platform, IncomingMessage], Awaitable[None]]
    """Gets each post of another app. If it raises, the post is left unacknowledged."""
    catch_up: Callable[[Platform], Awaitable[None]]
    """Runs after each connection that may have missed messages."""


def chat_features(conversations: Conversations) -> list[ChatFeature]:
    return [feature for feature in conversations.services.features if isinstance(feature, ChatFeature)]
