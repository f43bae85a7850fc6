"""Triggers: an app's post in a channel, or a signed webhook, starts a run as the owner whom the operator has named."""

import asyncio

from threadhand.agent.session import Session
from threadhand.chat.hooks import ChatFeature
from threadhand.chat.platform import Platform
from threadhand.conversations.api import Conversations
from threadhand.features.triggers.app_posts import AppPosts
from threadhand.features.triggers.runs import TriggerRuns
from threadhand_tools.silence import silence_tool
from threadhand_tools.tool import Tool


def feature(conversations: Conversations) -> ChatFeature:
    runs = TriggerRuns(conversations)
    posts = AppPosts(conversations, runs)

    def tools(session: Session) -> list[Tool]:
        request = session.state.active
        return [silence_tool()] if request and request.via == "trigger" and request.is_unattended else []

    async def take_webhooks() -> None:
        settings = conversations.services.settings
        if settings.webhook_port or any(trigger.secret_env for trigger in settings.triggers.values()):
            from threadhand.features.triggers.webhook import Webhooks

            await Webhooks(conversations, runs).serve()

    async def background() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(take_webhooks())
            await posts.keep_catching_up()

    async def catch_up(platform: Platform) -> None:
        posts.suspect_gap(platform)

    return ChatFeature(tools=tools, background=background, hear_app=posts.hear, catch_up=catch_up)
