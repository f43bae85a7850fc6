"""The checks that need a person, and so a connection for events. They are skipped while a bot is running."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from threadhand.adapters.configured import configured_platforms
from threadhand.chat.platform import IncomingMessage, Listener, Member, OtherConnection
from threadhand.cli.output import complain
from threadhand.cli.selftest.messages import MessageChecks
from threadhand.cli.selftest.results import REPORT_IT, Result, Skipped, result_of
from threadhand.errors import Problem
from threadhand.locks import sole_use
from threadhand.session.log import Thread
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Button, Field, Form, Message, Option, Response, line, say

T = TypeVar("T")

CONNECT_SECONDS = 30
ACKNOWLEDGE_SECONDS = 1
"""The connection stays open this long after the form, so that the platform gets the answer to it."""
BUTTON = "Open the form"
TEXT = "Leave this as it is: <a> & é 字 🙂"
STOP_THE_BOT = "To check a click and a form, stop the bot and run the self-test again."
NOT_RECEIVED = {
    "slack": "If you did, switch on Interactivity for the app, and check that both tokens are of that same app.",
    "discord": "If you did, empty the app's Interactions Endpoint URL in the Developer Portal.",
}


class _Clicks(Listener):
    def __init__(self) -> None:
        self.action = f"selftest:{secrets.token_hex(8)}"
        loop = asyncio.get_running_loop()
        self.ready: asyncio.Future[None] = loop.create_future()
        self.clicked: asyncio.Future[None] = loop.create_future()
        self.submitted: asyncio.Future[Mapping[str, str]] = loop.create_future()

    async def connected(self) -> None:
        _settle(self.ready, None)

    async def press(self, member: Member, where: Thread, action: str, picked: Sequence[str] = ()) -> Response:
        _settle(self.clicked, None)
        options = (Option("This one", "this", chosen=True), Option("Not this one", "other"))
        fields = (Field("text", "A text", TEXT), Field("choice", "A choice", options=options))
        return Form("Self-test", self.action, fields)

    async def submit(self, member: Member, where: Thread, action: str, values: Mapping[str, str]) -> Response:
        _settle(self.submitted, values)
        return None

    # The platform reports only this test's own actions, so the rest is never called.

    async def hear(self, message: IncomingMessage) -> None:
        return

    async def slash(self, member: Member, where: Thread, text: str, *, direct: bool, task: bool) -> Response:
        return None

    async def suggest(self, member: Member, where: Thread, command: str, typed: str) -> list[str]:
        return []


def _settle(future: asyncio.Future[T], value: T) -> None:
    if not future.done():
        future.set_result(value)


def skipped(reason: str) -> list[Result]:
    return [Result("Click", "skip", reason), Result("Form", "skip", "It needs a click.")]


async def check_clicks(settings: Settings, messages: MessageChecks, seconds: float) -> list[Result]:
    """Waits `seconds` for the click, and as long again for the form."""
    if not (thread := messages.thread):
        return skipped("It needs a post.")
    if not (platform := configured_platforms(settings, ()).get(thread.platform)):
        cure = "SLACK_APP_TOKEN is not set, so the bot would hear nothing. Run `threadhand setup`."
        return [Result("Click", "FAIL", cure), skipped("")[1]]
    with ExitStack() as stack:
        try:
            # Holding the gateway's lock also keeps a gateway from connecting meanwhile.
            stack.enter_context(sole_use(settings.home / "serve.lock", "The bot is running on this home."))
        except Problem as running:
            return skipped(f"{running} {STOP_THE_BOT}")
        clicks = _Clicks()
        connection = asyncio.create_task(platform.run_for_action(clicks, clicks.action))
        try:
            return await _Dialogue(messages, thread, clicks, connection, seconds).run()
        finally:
            connection.cancel()
            await asyncio.gather(connection, return_exceptions=True)


class _Dialogue:
    def __init__(
        self, messages: MessageChecks, thread: Thread, clicks: _Clicks, connection: asyncio.Task[None], seconds: float
    ) -> None:
        self._messages, self._thread, self._clicks = messages, thread, clicks
        self._connection, self._seconds = connection, seconds
        self._has_button = False

    async def run(self) -> list[Result]:
        try:
            click = await result_of("Click", self._check_click())
            return [click, await result_of("Form", self._check_form()) if click.state == "ok" else skipped("")[1]]
        finally:
            if self._has_button:
                with suppress(Problem):
                    await self._messages.edit(self._thread, "button", say("The self-test is over."))

    async def _arrival(self, future: asyncio.Future[T], seconds: float, if_late: str) -> T:
        either: list[asyncio.Future[Any]] = [future, self._connection]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._connection.done():
            try:
                self._connection.result()
            except OtherConnection as other:
                raise Skipped(f"{other} {STOP_THE_BOT}") from None
        if not future.done():
            raise Problem(if_late)
        return future.result()

    async def _check_click(self) -> str:
        platform, thread = self._messages.platform, self._thread
        cure = "Check that a firewall or proxy lets WebSockets through."
        await self._arrival(self._clicks.ready, CONNECT_SECONDS, f"No connection for events was made. {cure}")
        button = Button(BUTTON, self._clicks.action, "primary")
        ask = Message((line("Click the button, and submit the form as it is."),), (button,))
        id = await self._messages.post(thread, "button", ask)
        self._has_button = True
        complain(f"In the new thread, click {BUTTON} and submit the form. {platform.message_link(thread, id)}".strip())
        late = f"No click came in {self._seconds:g} s. Click the button in the thread, or raise --wait."
        await self._arrival(self._clicks.clicked, self._seconds, f"{late} {NOT_RECEIVED[platform.name]}")
        return "received"

    async def _check_form(self) -> str:
        late = (
            f"No form came in {self._seconds:g} s. Submit it, or raise --wait. If it did not open, "
            "a bot that runs elsewhere with this token may have answered the click first: stop that bot."
        )
        values = await self._arrival(self._clicks.submitted, self._seconds, late)
        await asyncio.sleep(ACKNOWLEDGE_SECONDS)
        if values != {"text": TEXT, "choice": "this"}:
            raise Problem(f"The form came back changed. Submit it as it is. If you did: {REPORT_IT}")
        return "a text and a choice came back unchanged"
