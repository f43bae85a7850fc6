"""Choosing the model service. A key that was saved for one service is never left in use for another."""

import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import get_args

from pydantic import SecretStr, ValidationError

from threadhand.errors import UsageProblem
from threadhand.models.endpoint import resolve
from threadhand.models.services import ANY_URL, AZURE, AZURE_ADDRESS, SERVICES, origin, service_at
from threadhand.settings import loading
from threadhand.settings.editing import set_value
from threadhand.settings.keys import PLATFORM_TOKENS, PREFIX, dotted
from threadhand.settings.schema import ModelSettings, Provider, Settings

PLACE = ("provider", "base_url", "model")
KEY = ("api_key", "api_key_env")
NAMED = {service.name.lower(): service for service in SERVICES if service is not ANY_URL} | {"azure": AZURE}


def has_model(settings: Settings) -> bool:
    with suppress(UsageProblem):
        return bool(settings.model or resolve(settings, settings.environ).model)
    return False


def has_chat_tokens(settings: Settings) -> bool:
    return any(settings.environ.get(name) for name in PLATFORM_TOKENS)


def destination(model: ModelSettings, environ: Mapping[str, str]) -> str:
    """The origin of the service that the model's key is sent to. Empty if the settings name no service yet."""
    with suppress(UsageProblem):
        return origin(model.base_url or resolve(model, environ).base_url)
    return ""


def without_foreign_key(flags: dict[str, object]) -> dict[str, object]:
    """If the flags choose another service, adds flags that blank the saved key, so that it is not sent there.

    A key that is given in the environment is kept: whoever set it for this run means it for this service.
    """
    if flags.keys() & set(PLACE):
        # The command loads the settings again right after this, and reports any fault then.
        with suppress(UsageProblem):
            usual, flagged = loading.load_settings(), loading.load_settings(flags)
            if destination(usual, usual.environ) not in ("", destination(flagged, flagged.environ)):
                return flags | {name: "" for name in KEY if not os.environ.get(PREFIX + name.upper())}
    return flags


def _saved(home: Path) -> tuple[dict[tuple[str, ...], ModelSettings], dict[str, str]]:
    """The models that the home's files define, by their key path, and the variables.

    Faults in the files are ignored, because `config set` must be able to mend them.
    """
    config, dotenv = home / "config.toml", home / ".env"
    variables, values = dict[str, str](), {}
    with suppress(UsageProblem):
        variables = loading.parse_dotenv(loading.read_text(dotenv), dotenv)
        values = loading.parse_config(loading.read_text(config), config)
    values |= {name: text for name in (*PLACE, *KEY) if (text := variables.get(PREFIX + name.upper()))}
    tables: dict[tuple[str, ...], object] = {(): values}
    if isinstance(listed := values.get("models"), dict):
        tables |= {("models", name): table for name, table in listed.items()}
    models = {}
    for path, table in tables.items():
        if isinstance(table, dict):
            with suppress(ValidationError):
                models[path] = ModelSettings.model_validate(
                    {name: table[name] for name in table.keys() & {*PLACE, *KEY}}
                )
    return models, variables | dict(os.environ)


def save(home: Path, changes: Mapping[str, str]) -> list[str]:
    """Saves the changes, and returns lines to show. A model that moves to another service does not keep its key."""
    before, environ = _saved(home)
    try:
        lines = [set_value(home, key, text) for key, text in changes.items()]
    finally:
        notes = []
        for path, now in _saved(home)[0].items():
            old = before.get(path)
            if old and _has_same_key(old, now):
                was = destination(old, environ)
                if was and was != destination(now, environ):
                    notes.append(_set_key_aside(home, path, old, was, environ))
    return lines + notes


def _has_same_key(old: ModelSettings, now: ModelSettings) -> bool:
    has_key = bool(now.api_key or now.api_key_env)
    return has_key and (old.api_key, old.api_key_env) == (now.api_key, now.api_key_env)


def _set_key_aside(home: Path, path: tuple[str, ...], old: ModelSettings, was: str, environ: Mapping[str, str]) -> str:
    key = old.api_key.get_secret_value() if old.api_key else ""
    variable = old.api_key_env
    if key or variable.startswith("MODEL_"):
        # `config set` would overwrite a MODEL_ variable with the model's next key, so the old key is copied elsewhere.
        key = key or environ.get(variable, "")
        # The variable of a service with many addresses would be sent to its other addresses too.
        variable = "" if service_at(was).origins else service_at(was).key_variable
        if not variable or environ.get(variable, key) != key:
            variable = f"SAVED_{sha256(f'{was} {key}'.encode()).hexdigest()[:6].upper()}_API_KEY"
        set_value(home, variable, "".join(key.split()))
    for name in KEY:
        set_value(home, dotted([*path, name]), "")
    return (
        f"The saved key was for {was}, so it is not sent to the new service. It is kept in {variable}. "
        f"To use it there after all: threadhand config set {dotted([*path, 'api_key_env'])} {variable}"
    )


def _place(now: ModelSettings, provider: str | None, base_url: str | None) -> dict[str, str]:
    """The changes to `provider` and `base_url` that the given options call for. An empty value removes a setting."""
    if provider is None:
        if base_url is None:
            return {}
        moves = now.provider and origin(now.base_url) != origin(base_url)
        return {"base_url": base_url} | ({"provider": ""} if moves else {})
    name = provider.strip().lower()
    if name not in (known := dict.fromkeys([*get_args(Provider), *NAMED])):
        raise UsageProblem(f"There is no provider {provider!r}. Choose one of: {', '.join(known)}.")
    service = NAMED.get(name)
    place = {"provider": service.provider if service else name}
    if base_url is not None:
        return place | {"base_url": base_url}
    # With the operator's own server, `openai` and `anthropic` only choose the API, so `base_url` stays. With a
    # known service, they choose another service, so `base_url` goes.
    is_own_server = now.base_url and not service_at(now.base_url).key_variable
    if service and service.origins and service.is_at(now.base_url):
        return place
    if service is AZURE:
        raise UsageProblem(
            f"Azure OpenAI needs an address: threadhand setup --provider azure --base-url {AZURE_ADDRESS}"
        )
    if service and name not in get_args(Provider):
        return place | {"base_url": service.base_url}
    if service and now.base_url and not is_own_server:
        return place | {"base_url": ""}
    return place


def choose(
    *, provider: str | None = None, base_url: str | None = None, model: str | None = None, api_key: str | None = None
) -> list[str]:
    """Saves what is given, or nothing if any of it is wrong. Returns lines for the person."""
    if model is not None and not model.strip():
        raise UsageProblem("The model's name is empty. `threadhand doctor` lists the service's models.")
    home = loading.load_settings({"base_url": base_url}).home
    models, environ = _saved(home)
    now = models.get(()) or ModelSettings.model_validate({})
    changes = _place(now, provider, base_url) | ({"model": model} if model else {})
    endpoint = None
    if api_key := (api_key or "").strip():
        wanted = {name: text.strip() for name, text in changes.items()} | {"api_key": SecretStr(api_key)}
        endpoint = resolve(now.model_copy(update=wanted), environ)
        # Save the address too. Otherwise it is inferred, and a later change could send the key to another service.
        changes |= {"provider": endpoint.provider, "base_url": changes.get("base_url") or endpoint.base_url}
    lines = save(home, changes)
    if endpoint and api_key:
        lines += _save_key(home, endpoint.base_url, api_key)
    if changes.keys() - {"model"} and os.environ.get(f"{PREFIX}API_KEY"):
        lines.append(
            f"{PREFIX}API_KEY in the environment goes to whichever service is set. Unset it if it is another's."
        )
    return lines + _what_is_left(moved=provider is not None and model is None)


def _save_key(home: Path, url: str, key: str) -> list[str]:
    """Saves the key in the service's own variable if it has one, since that variable is sent to no other service."""
    variable = service_at(url).key_variable
    if not variable or os.environ.get(variable):
        return [set_value(home, "api_key", key)]
    line = set_value(home, variable, key)
    for name in KEY:
        set_value(home, name, "")
    return [line]


def _what_is_left(*, moved: bool) -> list[str]:
    """What must still be set. `moved` says that the service was changed and the model was not."""
    settings = loading.load_settings()
    try:
        endpoint = resolve(settings.models.get(settings.model) or settings, settings.environ)
    except UsageProblem as problem:
        return [] if settings.model in settings.models else [str(problem)]
    if not has_model(settings):
        return ["No model is set yet. Choose one with `threadhand model NAME`."]
    if moved:
        return [f"The model is still {endpoint.model}, at {endpoint.address}. `threadhand model NAME` changes it."]
    return []


def current_provider() -> list[str]:
    from threadhand.models.catalog import Catalog

    settings = loading.load_settings()
    entry = Catalog(settings, settings.home / "blobs").entry()
    try:
        endpoint = resolve(entry, settings.environ)
    except UsageProblem as problem:
        if not entry.provider:
            raise
        return [entry.provider, str(problem)]
    return [f"{endpoint.provider} at {endpoint.address}"]


def current_models() -> list[str]:
    from threadhand.models.catalog import NO_MODEL, Catalog

    settings = loading.load_settings()
    if not has_model(settings):
        raise UsageProblem(NO_MODEL)
    default, *others = Catalog(settings, settings.home / "blobs").names()
    return [default, *([f"Also listed: {', '.join(others)}"] if others else [])]
