"""What a running session is made of."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.agent.blobs import Blobs
from bot.agent.journal import Journal, Journals
from bot.agent.log import Thread
from bot.agent.model import Model
from bot.agent.progress import Report
from bot.agent.state import State
from bot.agent.toolbox import Toolbox
from bot.agent.workbench import Workbench
from bot.settings.schema import Settings


@dataclass
class Services:
    """Shared by all sessions. `reload` replaces parts, so read them when they are needed."""

    settings: Settings
    model: Callable[[str], Model]
    toolbox: Toolbox
    journals: Journals
    blobs: Blobs


@dataclass(frozen=True)
class Session:
    thread: Thread
    journal: Journal
    services: Services
    bench: Workbench
    report: Report

    @property
    def id(self) -> str:
        return self.journal.session

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def settings(self) -> Settings:
        return self.services.settings.for_channel(self.thread.channel)

    @property
    def model(self) -> Model:
        return self.services.model(self.state.choice("model") or self.settings.model)

    @property
    def window(self) -> int | None:
        model = self.model
        return self.state.windows.get(model.name) or model.context_window
