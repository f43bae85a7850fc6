"""Reminds people of cards that wait, by the clock or through `nudge`, and warns the admins of the team's budget."""

import asyncio

from threadhand.conversations.commands.command import Command
from threadhand.feature import Feature
from threadhand.features.reminders.budget import BudgetWarnings
from threadhand.features.reminders.cards import CardReminders, nudge
from threadhand.features.reminders.unseen import UnseenCards
from threadhand.host import Host


def feature(host: Host) -> Feature:
    reminders, warnings, unseen = CardReminders(host), BudgetWarnings(host), UnseenCards(host)

    def changed(session: str) -> None:
        warnings.session_changed(session)
        unseen.session_changed(session)

    async def background() -> None:
        await asyncio.gather(reminders.run(), warnings.run(), unseen.run())

    command = Command("nudge", "Remind those whom this thread waits for", nudge)
    return Feature(commands=[command], changed=changed, background=background)
