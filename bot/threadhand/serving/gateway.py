"""`threadhand serve`: every platform that has tokens, in one process."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from threadhand.adapters.configured import SLACK_TOKENS, configured_platforms
from threadhand.app import App, open_app
from threadhand.chat.delivery.updater import ThreadUpdater
from threadhand.chat.incoming.catch_up.reader import mark_start
from threadhand.chat.incoming.handlers import ChatHandlers
from threadhand.chat.platform import CommandSpec, Platform
from threadhand.conversations.access import open_admin_codes
from threadhand.errors import Problem, UsageProblem
from threadhand.runners.temporal.requirements import require_cluster
from threadhand.serving.health import health_endpoint
from threadhand.serving.home import gateway_home, sole_gateway
from threadhand.serving.logs import log_to_stderr, mask_logs
from threadhand.serving.process import stop_signal, tidy_workspaces, tune_interpreter, warn_of_problems
from threadhand.session.journal import TEAM
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand_tools.backoff import Backoff

log = logging.getLogger(__name__)

LAST_POSTS_SECONDS = 5
MAX_BACKOFF = 60


async def serve(
    settings: Settings, flags: Mapping[str, object] = {}, *, platforms: Sequence[Platform] = (), standby: bool = False
) -> None:
    """`platforms` are an operator's own, served beside those that have tokens."""
    log_to_stderr(settings.log_format)
    with stop_signal() as stopping:
        await serve_until(stopping, settings, flags, platforms=platforms, standby=standby)


async def serve_until(
    stopping: asyncio.Event,
    settings: Settings,
    flags: Mapping[str, object] = {},
    *,
    platforms: Sequence[Platform] = (),
    standby: bool = False,
) -> None:
    if settings.temporal_address:
        require_cluster(settings)
    for platform in platforms:
        _check_class(platform)
    if not platforms:
        _check_tokens(settings)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(sole_gateway(settings.home, stopping, standby=standby))
        if stopping.is_set():
            return
        if standby:
            # The wait may have lasted days, and the settings may have changed meanwhile.
            settings = load_settings(flags)

        def served(specs: Sequence[CommandSpec]) -> dict[str, Platform]:
            return configured_platforms(settings, specs) | {platform.name: platform for platform in platforms}

        app = await stack.enter_async_context(open_app(settings, flags, platforms=served))
        await run_gateway(app, stopping)


async def run_gateway(app: App, stopping: asyncio.Event, *, ready: Callable[[], Awaitable[None]] | None = None) -> None:
    """Serves until `stopping` is set. Call it inside `sole_gateway`. `ready` runs once requests are taken."""
    settings = app.services.settings
    async with AsyncExitStack() as stack:
        mask_logs(lambda: app.services.shared_tools.secrets)
        await stack.enter_async_context(gateway_home(settings.home, app.store, stopping))
        updater, runner = await app.attach()
        await stack.enter_async_context(
            health_endpoint(
                settings,
                app.chat_platforms,
                app.store,
                stopping,
                journals=app.services.journals,
                failing_features=app.features.failing,
            )
        )
        for feature in app.features:
            await stack.enter_async_context(feature.listen())
        await warn_of_problems(app)
        await _offer_admin_code(app)
        tune_interpreter()
        await runner.start(app.platforms)
        await updater.catch_up()
        if ready:
            await ready()

        connections = asyncio.create_task(_connect_all(app, updater))
        stopped = asyncio.create_task(stopping.wait())
        background = [asyncio.create_task(tidy_workspaces(app)), asyncio.create_task(app.features.background())]
        patience = 0.0
        try:
            await asyncio.wait([connections, stopped], return_when=asyncio.FIRST_COMPLETED)
            if connections.done():
                raise UsageProblem(connections.result())
            rest = "Workers go on" if settings.temporal_address else "Work that is cut short goes on at the next start"
            log.info("Stopping. %s.", rest)
            patience = app.services.settings.drain_seconds
        finally:
            await runner.drain(patience)
            await updater.drain(min(patience, LAST_POSTS_SECONDS))
            for task in (connections, stopped, *background):
                task.cancel()
            await asyncio.wait([connections, stopped, *background])


def _check_tokens(settings: Settings) -> None:
    """Raises unless at least one platform has all its tokens."""
    has_discord = bool(settings.environ.get("DISCORD_TOKEN"))
    missing = [name for name in SLACK_TOKENS if not settings.environ.get(name)]
    if len(missing) == 1:
        complaint = f"Slack needs two tokens, and {missing[0]} is not set. Run threadhand setup."
        if not has_discord:
            raise UsageProblem(complaint)
        log.error(complaint)
    elif missing and not has_discord:
        raise UsageProblem(
            "No chat platform is set up. Run threadhand setup, or set SLACK_BOT_TOKEN with SLACK_APP_TOKEN, "
            "or DISCORD_TOKEN. For the web console alone, run threadhand web."
        )


async def _offer_admin_code(app: App) -> None:
    settings, team = app.services.settings, await app.services.journals.open(TEAM)
    for name, code in open_admin_codes(settings, team.state, app.chat_platforms).items():
        log.info("%s has no admin yet. To become one, send the bot there this one-time code: %s", name.title(), code)


async def _connect_all(app: App, updater: ThreadUpdater) -> str:
    """Returns when the last platform has refused for good, with its reason."""
    if not (left := len(app.chat_platforms)):
        await asyncio.Future()  # Only the web console is served.

    async def connect(platform: Platform) -> str:
        nonlocal left
        reason = await _stay_connected(app, platform, updater)
        if left := left - 1:
            log.error("%s", reason)
            return ""
        return reason

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(connect(platform)) for platform in app.chat_platforms.values()]
    return "".join(task.result() for task in tasks)


async def _stay_connected(app: App, platform: Platform, updater: ThreadUpdater) -> str:
    """Returns only when the platform has refused for good, with the reason. The others go on."""
    handlers = ChatHandlers(app.conversations, platform, app.features, updater.catch_up)
    backoff = Backoff(first=2, longest=MAX_BACKOFF, steady=MAX_BACKOFF)
    await mark_start(app.conversations, platform)
    try:
        while True:
            try:
                log.info("Connecting to %s.", platform.name.title())
                await platform.run(handlers)
            except Problem as problem:
                return str(problem)
            except Exception:
                log.exception("The connection to %s failed", platform.name.title())
            await asyncio.sleep(backoff.next_delay())
    finally:
        handlers.close()


def _check_class(platform: Platform) -> None:
    """A class gets the optional methods only by inheriting them."""
    if Platform not in type(platform).__mro__:
        name = type(platform).__name__
        raise UsageProblem(f"{name} must inherit from Platform. Write `class {name}(threadhand.Platform)`.")
