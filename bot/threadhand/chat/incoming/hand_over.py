"""A message that somebody hands to the bot from its menu: a form asks what to do, and the message is quoted."""

import secrets
import time
from dataclasses import replace

from cachetools import TTLCache

from threadhand.agent.session import Services
from threadhand.chat.incoming.to_events import attachments_of, background
from threadhand.chat.platform import IncomingMessage, Platform
from threadhand.conversations.api import Conversations
from threadhand.conversations.context import ActionContext
from threadhand.conversations.messages import MessageExtras, MessageInfo
from threadhand.errors import Refusal
from threadhand.session.events import Event, ThreadNotice
from threadhand.session.log import Thread
from threadhand.views.blocks import Field, Form
from threadhand.views.text import brief, cut, escaped
from threadhand_tools.text.secrets import mask

VERB = "hand"
USUAL_TASK = "Look into this message."
QUOTED_CHARACTERS = 800
OPEN_FORMS = 1_000
FORM_SECONDS = 3_600


def asked_notice(context: ActionContext, task: str, about: str = "") -> ThreadNotice:
    """Shows the thread a task that was typed where nobody else could see it."""
    quote = cut(mask(task, context.secrets), QUOTED_CHARACTERS)
    text = f"**{escaped(brief(context.person.name, 40))}** asked{escaped(about)}: {escaped(quote)}"
    return ThreadNotice(text, quotes=(context.person.id,))


async def time_for_cursor(services: Services, thread: Thread) -> float:
    """Catching up needs a time to start from. The bot's own clock serves only until the platform has given one."""
    return 0 if (await services.journals.open(thread.session)).state.last_message_at else time.time()


class HandOvers:
    def __init__(self, conversations: Conversations, platform: Platform) -> None:
        self._conversations, self._platform = conversations, platform
        # Kept rather than fetched again, because Discord shows a message's text to a menu command but not always to
        # a later read. Nothing is stored until the form is submitted.
        self._messages: TTLCache[tuple[str, str], IncomingMessage] = TTLCache(OPEN_FORMS, FORM_SECONDS)

    def form(self, person: str, message: IncomingMessage) -> Form:
        token = secrets.token_hex(8)
        self._messages[person, token] = message
        hint = f"I answer in the message's thread. If this is empty: {USUAL_TASK}"
        task = Field("task", "What shall I do with it?", required=False, multiline=True, hint=hint)
        return Form("Ask Threadhand", f"{VERB}::{token}", (task,), "Ask")

    def message(self, person: str, token: str, task: str) -> IncomingMessage:
        if message := self._messages.get((person, token)):
            return message
        typed = f" You wrote: {task}" if task else ""
        raise Refusal(f"That form has expired, so nothing was done. Choose the message again.{typed}")

    async def submit(self, context: ActionContext, message: IncomingMessage, token: str, task: str) -> bool:
        """Only the person's own words are the request. The message may be anybody's, so it is quoted material."""
        task, author = task or USUAL_TASK, brief(message.author.person.name, 40)

        async def fetch_extras(context: ActionContext) -> MessageExtras:
            earlier: list[Event] = []
            if not context.state.requests and not message.direct:
                before = message.id if message.top_level else ""
                earlier = await background(context, self._platform, before, new_thread=message.top_level)
            files = await attachments_of(context, self._platform, message, context.settings.max_attachments)
            asked = asked_notice(context, task, f" about {author}'s message")
            return replace(files, earlier=[*earlier, asked], quotes=(message.id, message.author.person.id))

        info = MessageInfo(await time_for_cursor(context.services, context.thread), message.direct, message.direct)
        return await self._conversations.submit(
            context.actor,
            context.thread,
            task,
            key=f"{VERB} {token}",
            quoted=f"{author} wrote:\n{message.text}",
            info=info,
            fetch_extras=fetch_extras,
        )
