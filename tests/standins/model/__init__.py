"""A loopback model service that speaks Chat Completions, Responses and Messages, and refuses what they refuse."""

from tests.standins.model.request import Request
from tests.standins.model.script import (
    NO_CREDIT,
    OVERLOADED,
    RATE_LIMITED,
    SERVER_ERROR,
    Fault,
    Hold,
    Raw,
    Reply,
    call,
)
from tests.standins.model.server import PROVIDERS, ModelStandIn

__all__ = [
    "NO_CREDIT",
    "OVERLOADED",
    "PROVIDERS",
    "RATE_LIMITED",
    "SERVER_ERROR",
    "Fault",
    "Hold",
    "ModelStandIn",
    "Raw",
    "Reply",
    "Request",
    "call",
]
