"""Clicks, forms, the shortcut and the slash command. Slack wants each acknowledged within 3 s, and sends it once."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import astuple, dataclass
from typing import Any

from slack_sdk.webhook.async_client import AsyncWebhookClient

from threadhand.adapters.slack import home, incoming, outgoing
from threadhand.adapters.slack.api import Api, Json, Refused, reaching
from threadhand.adapters.slack.directory import NAME, SlackDirectory
from threadhand.adapters.slack.plaintext import MENTION, escape
from threadhand.chat.platform import Listener, Member, PlatformError
from threadhand.errors import Problem
from threadhand.session.log import Thread
from threadhand.views.blocks import Correction, Form, Message, Response, line, say

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 2.2
"""How long an acknowledgement waits for the work. The rest of Slack's 3 s is left for the network."""
NOT_JOINED = say(
    "I am not in that conversation. Invite me with /invite @Threadhand, or forward the message to me directly."
)


@dataclass(frozen=True)
class InteractionSource:
    user: str
    channel: str
    """Empty in App Home, and in a dialog that was opened from there."""
    spot: outgoing.Spot
    trigger: str = ""
    response_url: str = ""
    dialog: str = ""
    """The id of the dialog that was clicked in."""

    @property
    def thread(self) -> Thread:
        return Thread(NAME, self.channel, self.spot.thread)

    @property
    def metadata(self) -> str:
        """Slack does not say in which channel a form was submitted, so the form carries the channel and thread."""
        return json.dumps([self.channel, *astuple(self.spot)])


class SlackInteractions:
    """Each method returns when it is time to acknowledge. Slower work goes on in the background."""

    def __init__(
        self,
        api: Api,
        directory: SlackDirectory,
        listener: Listener,
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        self._api = api
        self._directory = directory
        self._listener = listener
        self._spawn = spawn

    async def click(self, body: Json) -> None:
        control = body["actions"][0]
        spot = outgoing.spot_of(control["block_id"])
        user, trigger = body["user"]["id"], body["trigger_id"]
        if view := body.get("view"):
            origin = InteractionSource(user, "", spot, trigger, dialog=view["id"] if view["type"] == "modal" else "")
        else:
            origin = InteractionSource(user, body["channel"]["id"], spot, trigger, body["response_url"])
        action, picked = outgoing.untagged(control["action_id"]), _picked(control)
        await self._answer(origin, lambda member: self._listener.press(member, origin.thread, action, picked))

    async def hand_over(self, body: Json) -> None:
        channel, message = body["channel"]["id"], body["message"]
        thread = incoming.thread_of(channel, message)
        spot = outgoing.Spot(thread.id, "" if thread.id == message["ts"] else thread.id)
        origin = InteractionSource(body["user"]["id"], channel, spot, body["trigger_id"], body["response_url"])

        async def ask(member: Member) -> Response:
            # The shortcut is offered everywhere, also where the bot could not answer.
            if not await self._directory.has_joined(channel):
                return NOT_JOINED
            return await self._listener.hand_over(member, await incoming.to_message(channel, message, self._directory))

        await self._answer(origin, ask)

    def show_home(self, user: str) -> None:
        async def show() -> None:
            try:
                await self._listener.home_opened(await self._directory.member(user))
            except Problem as problem:
                logger.warning("A Home tab could not be shown. %s", problem)

        self._spawn(show())

    async def slash(self, body: Json) -> None:
        origin = InteractionSource(
            body["user_id"], body["channel_id"], outgoing.Spot(), body["trigger_id"], body["response_url"]
        )

        async def ask(member: Member) -> Response:
            # The command can also be typed in two people's direct conversation, which the bot cannot see.
            direct = incoming.is_direct(origin.channel) and await self._directory.channel(origin.channel) is not None
            # Mentions keep their ids, as in Discord's commands, because `allow` needs the id.
            markup = MENTION.sub(lambda mention: escape(f"<@{mention[1]}>"), body.get("text", ""))
            text = await incoming.readable(markup, self._directory)
            return await self._listener.slash(member, origin.thread, text, direct=direct, task=False)

        await self._answer(origin, ask)

    async def submit(self, body: Json) -> Json:
        """Returns what the acknowledgement carries."""
        view = body["view"]
        place, _, action = view["private_metadata"].partition("\n")
        channel, *spot = json.loads(place)
        origin = InteractionSource(body["user"]["id"], channel, outgoing.Spot(*spot), body["trigger_id"])
        inputs = {name: block["value"] for name, block in view["state"]["values"].items()}
        values = {name: held.get("value") or "".join(_picked(held)) for name, held in inputs.items()}
        acknowledgement: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

        async def ask(member: Member) -> Response:
            response = await self._listener.submit(member, origin.thread, action, values)
            if acknowledgement.done():
                return response
            if isinstance(response, Correction) and response.field in values:
                errors = {response.field: response.problem[:2_000]}
                acknowledgement.set_result({"response_action": "errors", "errors": errors})
            elif isinstance(response, Form):
                acknowledgement.set_result({"response_action": "update", "view": _modal(response, origin)})
            elif isinstance(response, Message) and not origin.channel:
                acknowledgement.set_result({"response_action": "update", "view": home.notice(response)})
            else:
                return response
            return None

        await self._answer(origin, ask)
        return {} if acknowledgement.cancel() else acknowledgement.result()

    async def _answer(self, origin: InteractionSource, ask: Callable[[Member], Awaitable[Response]]) -> None:
        untold: list[Problem] = []
        await asyncio.wait([self._spawn(self._work(origin, ask, untold))], timeout=PATIENCE_SECONDS)
        if untold:
            # The person could not be answered. Withhold the acknowledgement, so that Slack shows them a warning.
            raise untold[0]

    async def _work(
        self, origin: InteractionSource, ask: Callable[[Member], Awaitable[Response]], untold: list[Problem]
    ) -> None:
        try:
            response = await ask(await self._directory.member(origin.user))
            if isinstance(response, Form):
                await _show_dialog(self._api, origin, _modal(response, origin))
                return
            if origin.dialog:
                response = response or say("Done.")
        except Problem as problem:
            response = say(str(problem))
        except Exception:
            logger.exception("A Slack interaction failed")
            response = say("That failed on my side; the bot's log says why. Please try again.")
        if not origin.channel:
            self.show_home(origin.user)
        if isinstance(response, Correction):
            response = Message((line(response.problem),), (response.retry,))
        if response is not None:
            try:
                await whisper(self._api, origin, response)
            except Problem as problem:
                logger.warning("A Slack interaction went unanswered. %s", problem)
                untold.append(problem)


async def whisper(api: Api, origin: InteractionSource, message: Message) -> None:
    content = outgoing.as_post(message, "", origin.spot)
    # Only `response_url` reaches a channel that the bot has not joined, but it cannot post in a thread.
    if origin.response_url and not origin.spot.shown_in:
        hook = AsyncWebhookClient(origin.response_url, retry_handlers=[], logger=api.client.logger)
        async with reaching():
            answer = await hook.send_dict(content | {"response_type": "ephemeral", "replace_original": False})
        if answer.status_code != 200:
            raise PlatformError(f"Slack refused the answer (HTTP {answer.status_code}).")
        return
    try:
        if origin.channel:
            thread = origin.spot.shown_in or None
            await api.call("chat.postEphemeral", channel=origin.channel, user=origin.user, thread_ts=thread, **content)
        else:
            await _show_dialog(api, origin, home.notice(message))
    except Refused as refusal:
        if refusal.code not in ("not_in_channel", "channel_not_found", "user_not_in_channel", "expired_trigger_id"):
            raise
        # Send a direct message instead, without buttons or pickers: there they would act on the wrong conversation.
        words = outgoing.as_post(Message(message.blocks), "", outgoing.Spot())
        await api.call("chat.postMessage", channel=origin.user, **words)


async def _show_dialog(api: Api, origin: InteractionSource, view: Json) -> None:
    if origin.dialog:
        await api.call("views.update", view_id=origin.dialog, view=view)
    else:
        await api.call("views.open", trigger_id=origin.trigger, view=view)


def _modal(form: Form, origin: InteractionSource) -> Json:
    return outgoing.modal(form, f"{origin.metadata}\n{form.action}")


def _picked(control: Json) -> tuple[str, ...]:
    options = control.get("selected_options") or [control.get("selected_option")]
    return tuple(outgoing.untagged(option["value"]) for option in options if option)
