"""Triggers: an app's post, a signed webhook or an event on a forge starts a run."""

import asyncio

from threadhand.feature import Feature
from threadhand.features.triggers import TriggersSettings
from threadhand.features.triggers.app_posts import AppPosts
from threadhand.features.triggers.polled import PolledTriggers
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
            group.create_task(PolledTriggers(host, runs).keep_polling())
            await posts.keep_catching_up()

    return Feature(background=background, hear_app=posts.hear, connected=posts.suspect_gap)
