"""Clicks, forms and slash commands. Discord wants a first response within 3 s, and takes only one."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

import discord
from cachetools import FIFOCache
from discord import InteractionType, app_commands

from threadhand.adapters.discord.api import calling
from threadhand.adapters.discord.directory import DiscordDirectory, thread_of
from threadhand.adapters.discord.incoming import messages
from threadhand.adapters.discord.internals import message_of
from threadhand.adapters.discord.outgoing import content
from threadhand.adapters.discord.outgoing.parts import parts
from threadhand.adapters.discord.outgoing.slash import ASK, MESSAGE_COMMAND
from threadhand.chat.platform import Listener, Member
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.views.blocks import Button, Correction, Form, Message, Response, line, say

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 2
"""How long the first response waits for the work. The rest of Discord's 3 s is left for the network."""
HELD_FORM = "held-form:"
MAX_HELD_FORMS = 100
NOT_ADMITTED = say("I cannot see this channel. Add me under Edit Channel > Permissions, or forward the message to me.")


class DiscordInteractions:
    def __init__(self, directory: DiscordDirectory, listener: Listener) -> None:
        self._directory = directory
        self._listener = listener
        self._held_forms: FIFOCache[str, Form] = FIFOCache(MAX_HELD_FORMS)

    async def answer(self, interaction: discord.Interaction) -> None:
        try:
            if interaction.type is InteractionType.autocomplete:
                await self._complete(interaction)
            else:
                await self._answer_in_time(interaction)
        except Problem as problem:
            logger.warning("A Discord interaction went unanswered. %s", problem)

    async def _answer_in_time(self, interaction: discord.Interaction) -> None:
        # The work goes on whatever becomes of the response: a click counts even if Discord stopped waiting.
        work = asyncio.create_task(self._ask_listener(interaction))
        try:
            await asyncio.wait([work], timeout=PATIENCE_SECONDS)
            if not work.done():
                async with calling():
                    await _defer(interaction)
            response = await work
            async with calling():
                await self._respond(interaction, response)
        finally:
            await work

    async def _origin(self, interaction: discord.Interaction) -> tuple[Member, Thread]:
        async with calling():
            channel = interaction.channel or await self._directory.channel(interaction.channel_id or 0)
            return await self._directory.member(interaction.user, interaction.guild), thread_of(channel)

    async def _ask_listener(self, interaction: discord.Interaction) -> Response:
        data: Mapping[str, Any] = interaction.data or {}
        action = data.get("custom_id", "").partition(":")[2]
        try:
            if action.startswith(HELD_FORM):
                return self._held_forms.get(action) or say("That form has expired. Open it again from where it began.")
            member, where = await self._origin(interaction)
            if interaction.type is InteractionType.component:
                return await self._listener.press(member, where, action, tuple(data.get("values", ())))
            if interaction.type is InteractionType.modal_submit:
                return await self._listener.submit(member, where, action, _form_values(data))
            if data.get("type") == MESSAGE_COMMAND:
                return await self._hand_over(member, interaction, data["resolved"]["messages"][data["target_id"]])
            name, value = _subcommand(data)
            text = value if name == ASK else f"{name} {value}".strip()
            return await self._listener.slash(member, where, text, direct=not interaction.guild_id, task=name == ASK)
        except Problem as problem:
            return say(str(problem))
        except Exception:
            logger.exception("A Discord interaction failed")
            return say("That failed on my side; the bot's log says why. Please try again.")

    async def _hand_over(self, member: Member, interaction: discord.Interaction, payload: object) -> Response:
        # The menu's entry is offered everywhere, also where the bot could not answer.
        if interaction.guild_id and not interaction.app_permissions.view_channel:
            return NOT_ADMITTED
        client = interaction.client
        assert client.user
        async with calling():
            channel = await self._directory.channel(interaction.channel_id or 0)
            if (message := message_of(client, channel, payload)) is None:
                return say("I cannot read that message. Mention me, and paste its text.")
            author = await self._directory.member(message.author, interaction.guild)
        # The chosen message comes with its content, even without the intent.
        translated = messages.to_message(message, channel, author, client.user.id, reads_all=True)
        return await self._listener.hand_over(member, translated)

    async def _respond(self, interaction: discord.Interaction, response: Response) -> None:
        first = not interaction.response.is_done()
        if response is None:
            if first:
                await _defer(interaction)
            if interaction.message is None:
                await interaction.delete_original_response()
            return
        if isinstance(response, Form):
            if first and interaction.type is not InteractionType.modal_submit:
                await interaction.response.send_modal(content.modal(response))
                return
            response = self._hold(response, interaction.id)
        elif isinstance(response, Correction):
            response = Message((line(response.problem),), (response.retry,))
        for part in parts(response):
            send = interaction.followup.send if interaction.response.is_done() else interaction.response.send_message
            await send(
                content.text_of(part, interaction.client),
                view=content.components(part),
                ephemeral=True,
                suppress_embeds=True,
                allowed_mentions=discord.AllowedMentions.none(),
            )

    def _hold(self, form: Form, interaction_id: int) -> Message:
        """Keeps the form behind a button. Discord opens a form only as the first response to a click or a command."""
        action = f"{HELD_FORM}{interaction_id}"
        self._held_forms[action] = form
        return Message((line(form.title),), (Button("Open the form", action, "primary"),))

    async def _complete(self, interaction: discord.Interaction) -> None:
        name, typed = _subcommand(interaction.data or {})
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                found = await self._listener.suggest(*await self._origin(interaction), name, typed)
        except (TimeoutError, Problem):
            found = []
        choices = [app_commands.Choice(name=text, value=text) for text in found if 0 < len(text) <= 100]
        async with calling():
            await interaction.response.autocomplete(choices[:25])


async def _defer(interaction: discord.Interaction) -> None:
    """Acknowledges without answering. A click shows nothing, and a command shows a private "thinking" placeholder."""
    await interaction.response.defer(ephemeral=True, thinking=interaction.message is None)


def _subcommand(data: Mapping[str, Any]) -> tuple[str, str]:
    chosen = data["options"][0]
    return chosen["name"], next((str(option["value"]) for option in chosen.get("options", ())), "")


def _form_values(data: Mapping[str, Any]) -> dict[str, str]:
    inputs = (label["component"] for label in data["components"])
    return {field["custom_id"]: field.get("value") or "".join(field.get("values") or ()) for field in inputs}
