"""The step that connects a model service."""

import asyncio
from contextlib import suppress

from threadhand.cli import model_setup
from threadhand.cli.output import agrees, ask, say, table
from threadhand.cli.setup_steps.prompts import ask_secret, fault_line, matches
from threadhand.errors import Problem, UsageProblem
from threadhand.models.endpoint import resolve
from threadhand.models.services import AZURE, AZURE_ADDRESS, AZURE_VARIABLE, SERVICES, Service, origin, service_at
from threadhand.settings.schema import ModelSettings, Settings

MODELS_SHOWN = 20


def choose_model(settings: Settings) -> None:
    if model_setup.has_model(settings):
        say(f"The model is {model_setup.current_models()[0]}.")
        if not agrees("Change it?"):
            return
    menu = [*(each.name for each in SERVICES), "Demo"]
    notes = [*(_note(each, settings) for each in SERVICES), "no model at hand: watch a scripted one drive the agent"]
    while True:
        table([(f"{number}.", *row) for number, row in enumerate(zip(menu, notes, strict=True), 1)])
        if not (answer := ask("Which service?")):
            return
        picked = matches(answer, menu)
        if len(picked) != 1:
            say(f"Type a number from 1 to {len(menu)}, or press Enter to skip.")
        elif picked == ["Demo"]:
            from threadhand.cli.demo import demo

            asyncio.run(demo())
            say("\nNow a real model, or Enter to skip.")
        else:
            try:
                if _connect(SERVICES[menu.index(picked[0])], settings):
                    return
            except Problem as problem:
                say(fault_line(problem), "Nothing was saved. Try again, or press Enter to skip.")


def _note(each: Service, settings: Settings) -> str:
    if settings.environ.get(each.key_variable):
        return f"{each.key_variable} is set"
    if each.key_variable:
        return ""
    return "on this machine, with no key" if each.base_url else "any URL"


def _connect(chosen: Service, settings: Settings) -> bool:
    """False if the person backed out."""
    if not (url := _address(chosen, settings)):
        return False
    if not url.lower().startswith(("http://", "https://")):
        raise UsageProblem("The address must start with http:// or https://.")
    provider = chosen.provider if chosen.key_variable else service_at(url).provider
    trial = ModelSettings.model_validate({}).model_copy(update={"provider": provider, "base_url": url})
    resolve(_with_key(trial, "unused"), {})  # Refuses a bad address before the key is asked for.

    at_hand = _key_at_hand(trial, settings)
    hint = "Enter goes back" if chosen.key_variable else "if any"
    if at_hand:
        hint = "Enter keeps the one that is set"
    typed = ask_secret(f"The API key for {origin(url)} (not shown; {hint}):")
    if chosen.key_variable and not (typed or at_hand):
        return False
    trial = _with_key(trial, typed or at_hand)
    if not (model := _pick_model(trial, is_listed=chosen is not AZURE)):
        return False
    say(*model_setup.choose(provider=provider, base_url=url, model=model, api_key=typed or None))
    return True


def _address(chosen: Service, settings: Settings) -> str:
    url = settings.environ.get(chosen.variable("BASE_URL")) or chosen.base_url
    if chosen.key_variable and not chosen.origins:
        return url
    example = "http://localhost:8000/v1"
    if chosen is AZURE:
        url, example = url or settings.environ.get(AZURE_VARIABLE, ""), AZURE_ADDRESS
    elif chosen.origins:
        say("A key works only at the address of its own region.")
    return ask(f"Its address [{url}]:" if url else f"Its address, such as {example}:") or url


def _with_key(model: ModelSettings, key: str) -> ModelSettings:
    return model.model_copy(update={"api_key": ModelSettings.model_validate({"api_key": key}).api_key})


def _key_at_hand(trial: ModelSettings, settings: Settings) -> str:
    """The key that is already in use for this same service. Another service's key is never offered."""
    is_same = model_setup.destination(settings, settings.environ) == origin(trial.base_url)
    with suppress(UsageProblem):
        return resolve(settings if is_same else trial, settings.environ).key
    return ""


def _pick_model(trial: ModelSettings, *, is_listed: bool) -> str:
    """Azure lists the models that could be deployed, but takes only a deployment's name."""
    shown = every = asyncio.run(_list_models(trial)) if is_listed else []
    default = every[0] if len(every) == 1 else ""
    while True:
        table([(f"{number}.", name) for number, name in enumerate(shown[:MODELS_SHOWN], 1)])
        if len(shown) > MODELS_SHOWN:
            say(f"…and {len(shown) - MODELS_SHOWN} more. Type a part of a name to narrow the list.")
        question = "Which model?" if is_listed else "The name of the deployment:"
        if not (answer := ask(f"{question} {f'[{default}]' if default else '(Enter goes back)'}") or default):
            return ""
        # A number refers to the list on the screen. A name is looked for among all the models.
        found = matches(answer, shown, MODELS_SHOWN) if answer.removesuffix(".").isdecimal() else []
        found = found or matches(answer, every, 0)
        if len(found) > 1:
            shown = found
            continue
        name = found[0] if found else answer
        say(f"Asking {name} to call a tool…")
        try:
            asyncio.run(_try_model(trial.model_copy(update={"model": name})))
        except Problem as problem:
            say(fault_line(problem))
            if agrees("Keep this model anyway?"):
                return name
            default = ""
        else:
            say(f"✓ {name} called the tool and took its result.")
            return name


async def _list_models(trial: ModelSettings) -> list[str]:
    from threadhand.agent.model import ModelError
    from threadhand.models.failures import ServiceRefusal, Unreachable
    from threadhand.models.probe import Probe

    async with Probe(trial, {}) as probe:
        try:
            return await probe.list_models()
        except ModelError as error:
            is_refused = isinstance(error.__cause__, ServiceRefusal) and error.__cause__.status == 401
            if is_refused or isinstance(error, Unreachable):
                raise
            say(f"There is no list of models. {error}", "If the address is right, type the model's name.")
            return []


async def _try_model(trial: ModelSettings) -> None:
    from threadhand.models.probe import Probe

    async with Probe(trial, {}) as probe:
        await probe.check_tool_call()
