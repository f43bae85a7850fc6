"""Runs the checks and prints the report. The report goes to stdout, and all else to stderr."""

import asyncio
import platform as python
import re
from contextlib import aclosing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from threadhand.adapters.configured import platforms_without_events
from threadhand.cli import model_setup
from threadhand.cli.output import agrees, ask, complain, is_interactive, say
from threadhand.cli.selftest import clicks, model
from threadhand.cli.selftest.messages import MessageChecks
from threadhand.cli.selftest.results import Result, report
from threadhand.errors import UsageProblem
from threadhand.models.catalog import Catalog
from threadhand.settings.schema import Settings
from threadhand.settings.secrets import configured_secrets

WAIT_SECONDS = 90
RETRIES = 2
CHANNELS = {
    # An id may have no digit. Then only its capitals tell it from a channel's name.
    "slack": re.compile(
        r"(?:<#|https://[^/]+/(?:archives|client/\w+)/)?"
        r"((?i:[CDG](?=[A-Z]*\d)[A-Z0-9]{6,20})|[CDG][A-Z]{8,10})(?:[|>/?].*)?"
    ),
    "discord": re.compile(r"(?:<#|https://[^/]+/channels/[^/]+/)?([0-9]{1,20})(?:[>/].*)?"),
}
TOKENS = {"slack": "SLACK_BOT_TOKEN", "discord": "DISCORD_TOKEN"}
WHERE_THE_ID_IS = "Right-click the channel and copy its link."


def selftest(settings: Settings, channel: str, *, seconds: float = WAIT_SECONDS) -> int:
    """Returns the exit code. With `seconds` 0, it asks for no click, and so opens no connection for events."""
    platform, channel = parse_channel(channel)
    if not settings.environ.get(TOKENS[platform]):
        raise UsageProblem(
            f"That is a {platform.title()} channel, and {TOKENS[platform]} is not set. Run `threadhand setup`."
        )
    if seconds and is_interactive() and agrees("Is this bot running now, here or on any other machine?"):
        seconds = 0
    lines, has_failed = asyncio.run(examine(settings, platform, channel, seconds))
    say(*lines)
    return 1 if has_failed else 0


def offer_selftest(settings: Settings) -> None:
    """For the end of `setup`."""
    if not (model_setup.has_model(settings) and model_setup.has_chat_tokens(settings)):
        return
    say("", "A self-test tries the bot out in one thread, in about two minutes. Invite the bot to a channel first.")
    while channel := ask("The channel's link or id (Enter skips):"):
        try:
            selftest(settings, channel)
        except UsageProblem as problem:
            say(str(problem))
        else:
            return
    say("Later: threadhand selftest --channel ID")


def parse_channel(given: str) -> tuple[str, str]:
    """The platform and the channel's id, from an id, a mention or a link."""
    for platform, pattern in CHANNELS.items():
        if found := pattern.fullmatch(given.strip()):
            return platform, found[1].upper()
    raise UsageProblem(f"{given[:80]!r} is not a channel's id or link. {WHERE_THE_ID_IS}")


async def examine(settings: Settings, platform: str, channel: str, seconds: float) -> tuple[list[str], bool]:
    """The report, and whether a check failed."""
    complain(f"Testing {platform.title()} and the model…")
    of_platform, (about_model, of_model) = await asyncio.gather(
        _check_platform(settings, platform, channel, seconds), _check_model(settings, channel)
    )
    system = f"Threadhand {version('threadhand')}, Python {python.python_version()}, {python.system()}"
    results = [*of_platform, *of_model]
    lines = report([f"{system}, {platform.title()}", *about_model], results, configured_secrets(settings))
    return lines, any(result.state == "FAIL" for result in results)


async def _check_platform(settings: Settings, name: str, channel: str, seconds: float) -> list[Result]:
    async with platforms_without_events(settings) as platforms:
        messages = MessageChecks(platforms[name], channel)
        results = await messages.run()
        if not seconds:
            return results + clicks.skipped(f"No connection for events was opened. {clicks.STOP_THE_BOT}")
        return results + await clicks.check_clicks(settings, messages, seconds)


async def _check_model(settings: Settings, channel: str) -> tuple[list[str], list[Result]]:
    """Lines about the model that the channel uses, and its results."""
    name = (own.model or "") if (own := settings.channels.get(channel)) else ""
    with TemporaryDirectory() as folder:
        async with aclosing(Catalog(settings, Path(folder))) as catalog:
            try:
                await catalog.warm(name)
                checks, endpoint = (
                    model.ModelChecks(catalog.without_fallback(name, RETRIES), Path(folder)),
                    catalog.endpoint(name),
                )
            except UsageProblem as problem:
                return [], [Result("Model", "FAIL", str(problem))]
            results = await checks.run()
    usage = checks.usage
    cost = "cost unknown" if usage.cost is None else f"${usage.cost:.4f}"
    used = f"{usage.input_tokens + usage.output_tokens:,} tokens, {cost}"
    return [f"{endpoint.model} at {endpoint.address} ({endpoint.provider}): {used}"], results
