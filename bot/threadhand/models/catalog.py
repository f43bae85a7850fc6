"""The models that the operator lists, by name."""

import json
import re
from contextlib import suppress
from pathlib import Path

from threadhand.agent.model import Model
from threadhand.errors import UsageProblem
from threadhand.models.apis.search import can_search
from threadhand.models.endpoint import Endpoint, resolve
from threadhand.models.remote import RemoteModel
from threadhand.models.retries import Retrying
from threadhand.settings.schema import ModelSettings, Settings

NO_MODEL = "No model is set. Run `threadhand setup`, or `threadhand model NAME`."
PRICE_LINE = "price = { input = 3, output = 15, cached = 0.3 }"


class Catalog:
    def __init__(self, settings: Settings, blobs: Path) -> None:
        self._settings, self._blobs = settings, blobs
        self._remotes: dict[str, RemoteModel] = {}
        self._models: dict[str, Model] = {}
        self._searchers: dict[str, RemoteModel] = {}

    def names(self) -> list[str]:
        """What a thread may switch to, the default first."""
        return [name for name in dict.fromkeys([self._default(), *self._settings.models]) if name]

    def get(self, name: str = "") -> Model:
        """No name means the default. Raises UsageProblem for a model that is not listed or not set up."""
        name = name or self._default()
        if name not in self._models:
            remote, retries, other = self._remote(name), self._settings.model_retries, self._settings.fallback_model
            fallback = (lambda: Retrying(self._remote(other), retries)) if other not in ("", remote.name) else None
            self._models[name] = Retrying(remote, retries, fallback)
        return self._models[name]

    def searcher(self, name: str, *, is_chosen: bool) -> Model | None:
        settings, endpoint = self._settings, self.endpoint(name)
        if not can_search(endpoint, is_chosen=is_chosen):
            return None
        if name not in self._searchers:
            # A high effort would make each search slow and dear, and OpenAI cannot search with the lowest.
            entry = self.entry(name).model_copy(update={"reasoning_effort": None})
            stall = settings.model_stall_seconds
            self._searchers[name] = RemoteModel(name, entry, endpoint, self._blobs, stall, searches=True)
        return Retrying(self._searchers[name], settings.model_retries)

    def without_fallback(self, name: str, retries: int) -> Model:
        return Retrying(self._remote(name), min(retries, self._settings.model_retries))

    def endpoint(self, name: str = "") -> Endpoint:
        return self._remote(name).endpoint

    def check(self) -> None:
        """Raises UsageProblem unless every model is set up and, under a budget, has a price. Call `warm` first."""
        for name in self._all_names() or [""]:
            if not self._remote(name).tariff.is_known and self._settings.has_budget:
                key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)
                is_default = name == self._default() and name not in self._settings.models
                place = "at the top of" if is_default else f"under [models.{key}] in"
                raise UsageProblem(
                    f"A budget is set, but the price of {name} is unknown. Remove the budget, or add this line {place} "
                    f"config.toml, with the model's own prices in US dollars for a million tokens: {PRICE_LINE}"
                )

    async def warm(self, name: str | None = None) -> None:
        """Loads the SDK and prices of one model, or of all, off the event loop. Bad settings wait for `get`."""
        for each in self._all_names() if name is None else [name]:
            with suppress(UsageProblem):
                await self._remote(each).warm()

    async def aclose(self) -> None:
        for remote in (*self._remotes.values(), *self._searchers.values()):
            await remote.aclose()

    def _default(self) -> str:
        with suppress(UsageProblem):
            return self._settings.model or resolve(self._settings, self._settings.environ).model
        return ""

    def _all_names(self) -> list[str]:
        settings = self._settings
        named = settings.models_for_tasks
        named += [channel.model or "" for channel in settings.channels.values()]
        return [name for name in dict.fromkeys([*self.names(), *named]) if name]

    def _remote(self, name: str) -> RemoteModel:
        name = name or self._default()
        if name not in self._remotes:
            if not name:
                raise UsageProblem(NO_MODEL)
            entry = self.entry(name)
            endpoint = resolve(entry, self._settings.environ)
            self._remotes[name] = RemoteModel(name, entry, endpoint, self._blobs, self._settings.model_stall_seconds)
        return self._remotes[name]

    def entry(self, name: str = "") -> ModelSettings:
        """A model with no service or key of its own is at the default model's service, and shares its key."""
        settings, default = self._settings, self._default()
        name = name or default
        if name == default and name not in settings.models:
            return settings.model_copy(update={"model": name})
        if name not in self._all_names():
            raise UsageProblem(f"The model {name} is not listed. Switch with `model` to: {', '.join(self.names())}.")
        entry = settings.models.get(name) or ModelSettings.model_validate({})
        entry = entry.model_copy(update={"model": entry.model or name})
        if entry.api_key or entry.api_key_env or entry.base_url not in ("", settings.base_url):
            return entry
        if not entry.base_url and entry.provider not in (None, self._main_provider()):
            return entry
        shared = {key: getattr(settings, key) for key in ("base_url", "api_key", "api_key_env")}
        if not settings.base_url and (settings.api_key or settings.api_key_env):
            # The key is for the default model's service, whatever this model's name suggests.
            shared["base_url"] = resolve(settings, settings.environ).base_url
        return entry.model_copy(update=shared | {"provider": entry.provider or settings.provider})

    def _main_provider(self) -> str | None:
        with suppress(UsageProblem):
            return resolve(self._settings, self._settings.environ).provider
        return None
