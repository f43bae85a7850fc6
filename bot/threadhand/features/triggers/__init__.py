import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from threadhand.declarations import Declaration
from threadhand.settings.table import Table
from threadhand.settings.values import ChannelId, Id


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it must be a regular expression: {error.msg}") from None
    return text


class TriggerSettings(Table):
    owner: Id
    """The id of the person with whose rights and budget the runs go, unless a connected person asks on a forge."""
    channel: ChannelId
    """The channel that the app posts in, or that the runs post in."""
    prompt: str = Field(min_length=1)
    """The task. The event follows it as quoted material."""
    max_per_hour: int = Field(6, gt=0)
    """The most runs in an hour."""
    app: str = ""
    """The id of the app or bot whose posts start a run."""
    match: Annotated[str, AfterValidator(_pattern)] = ""
    """A regular expression that the event must hold, in any letter case. Unset: every event."""
    secret_env: str = ""
    """Makes this a webhook, and names the variable that holds its secret."""

    on: Literal["mention", "pull_request"] | None = None
    """Starts a run for each `mention` of the bot in an issue or pull request, or for each new `pull_request`."""
    project: str = ""
    """The name in `projects` that the runs work on. Unset: the channel's project."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.app) + bool(self.secret_env) + bool(self.on) != 1:
            raise ValueError("give either app, for an app's posts, or secret_env, for a webhook, or on, for a forge")
        return self


class TriggersSettings(Table):
    triggers: dict[str, TriggerSettings] = {}
    """Posts, webhooks and forge events that start a run, by name."""
    webhook_port: int | None = Field(None, ge=1, le=65535)
    """Serves `POST /hooks/NAME` on this port."""
    webhook_host: str = "127.0.0.1"
    """The address that webhooks are taken on."""


DECLARATION = Declaration(settings=TriggersSettings, set_at_start=("webhook_port", "webhook_host"))
