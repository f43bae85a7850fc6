"""The stretches of work that a feature can observe while they happen. The log has only what came of them."""

from dataclasses import dataclass

from threadhand.agent.model import Completion, Model
from threadhand.session.request import Call, Request
from threadhand_tools.tool import Tool


@dataclass
class ModelStep:
    """One call of a model, with its retries."""

    model: Model
    reply: Completion | None = None


@dataclass
class ToolStep:
    """A call runs, or gets its result without running."""

    call: Call
    tool: Tool | None
    """None if the model named a tool that it does not have."""


Step = Request | ModelStep | ToolStep
"""A request stands for the work on it, until it ends or waits for a person."""
