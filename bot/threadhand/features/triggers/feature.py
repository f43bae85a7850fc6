"""Triggers: an app's post in a channel, or a signed webhook, starts a run as the owner whom the operator has named."""

import asyncio

from threadhand.feature import Feature
from threadhand.features.triggers import TriggersSettings
from threadhand.features.triggers.app_posts import AppPosts
from threadhand.features.triggers.runs import TriggerRuns
from threadhand.host import Host


def feature(host: Host) -> Feature:
    runs = TriggerRuns(host)
    posts = AppPosts(host, runs)

    async def take_webhooks() -> None:
        settings = host.settings.of(TriggersSettings)
        if settings.webhook_port or any(trigger.secret_env for trigger in settings.triggers.values()):
            from threadhand.features.triggers.webhook import Webhooks

            await Webhooks(host, runs).serve()

    async def background() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(take_webhooks())
            await posts.keep_catching_up()

    return Feature(background=background, hear_app=posts.hear, connected=posts.suspect_gap)
