"""Reminds people of cards that wait, by the clock or through `nudge`, and warns the admins of the team's budget."""

import asyncio

from threadhand.conversations.api import Conversations
from threadhand.conversations.commands.table import Command
from threadhand.conversations.feature import Feature
from threadhand.features.reminders.budget import BudgetWarnings
from threadhand.features.reminders.cards import CardReminders, nudge


def feature(conversations: Conversations) -> Feature:
    reminders, warnings = CardReminders(conversations), BudgetWarnings(conversations)

    async def background() -> None:
        await asyncio.gather(reminders.run(), warnings.run())

    command = Command("nudge", "Remind those whom this thread waits for", nudge)
    return Feature(commands=[command], changed=warnings.session_changed, background=background)
