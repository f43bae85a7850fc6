"""The chat platforms that have tokens. Each SDK is slow to import, so it is imported only if it is used."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from threadhand.chat.platform import CommandSpec, Platform
from threadhand.settings.schema import Settings

SLACK_TOKENS = ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")


def configured_platforms(
    settings: Settings, commands: Sequence[CommandSpec], *, slack_tokens: Sequence[str] = SLACK_TOKENS
) -> dict[str, Platform]:
    platforms: list[Platform] = []
    if all(settings.environ.get(name) for name in slack_tokens):
        from threadhand.adapters.slack.platform import SlackPlatform

        platforms.append(SlackPlatform(settings, commands))
    if settings.environ.get("DISCORD_TOKEN"):
        from threadhand.adapters.discord.platform import DiscordPlatform

        platforms.append(DiscordPlatform(settings, commands))
    return {platform.name: platform for platform in platforms}


@asynccontextmanager
async def platforms_without_events(settings: Settings) -> AsyncIterator[dict[str, Platform]]:
    """For a process beside the gateway. It starts even while a platform is down, and needs no SLACK_APP_TOKEN."""
    platforms = configured_platforms(settings, (), slack_tokens=("SLACK_BOT_TOKEN",))
    async with AsyncExitStack() as stack:
        for platform in platforms.values():
            await stack.enter_async_context(platform.without_events())
        yield platforms
