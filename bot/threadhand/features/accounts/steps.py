"""What each button of `connect` does, always for the person who pressed it."""

import asyncio
from collections.abc import Mapping

from threadhand.accounts.provider import Provider
from threadhand.accounts.rows import SignInRow
from threadhand.accounts.sign_ins import SignIns, answer_in
from threadhand.conversations.context import ActionContext
from threadhand.errors import Problem, Refusal
from threadhand.features.accounts import AccountsSettings, messages
from threadhand.host import Host
from threadhand.views.blocks import Correction, Message, Response, say

LOOPBACK = "http://127.0.0.1/callback"
"""Nothing listens there. The browser shows an error, and the person pastes its address."""


class Steps:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._polling: dict[str, asyncio.Task[None]] = {}

    @property
    def _sign_ins(self) -> SignIns:
        return SignIns(self._host.accounts)

    async def press(self, context: ActionContext, argument: str, form: Mapping[str, str] | None) -> Response:
        step, _, key = argument.partition(":")
        if not (provider := self._host.accounts.provider_with(key)):
            raise Refusal("The bot's settings have changed since this was posted. Use connect again.")
        session, person = context.thread.session, context.person
        if step == "sign-in" and provider.has_sign_in:
            return await self._begin(context, provider)
        if step not in ("key", "paste"):
            return await self.offer(context, provider, session)
        if form is None:
            return messages.form(step, provider, session)
        typed = form.get(messages.FIELD) or ""
        if step == "paste" and answer_in(typed):
            return await self.finish(context, typed)
        retry = messages.button(step, provider, session)
        if step == "paste":
            return Correction(messages.FIELD, messages.NOT_THE_ADDRESS, retry)
        try:
            account = await self._sign_ins.use_key(person, self._host.platform_of(person), provider, typed)
        except Refusal as refusal:
            return Correction(messages.FIELD, str(refusal), retry)
        return say(account.announcement)

    async def offer(self, context: ActionContext, provider: Provider, session: str) -> Message:
        accounts = self._host.accounts
        account = await accounts.account(context.person.id, provider)
        if account and account.state == "connected":
            await accounts.announce(account)  # A crash may have come between storing it and waking what waits for it.
        return messages.offer(provider, account, session)

    async def finish(self, context: ActionContext, address: str) -> Message:
        return say((await self._sign_ins.finish(context.person, answer_in(address))).announcement)

    async def resume_polling(self) -> None:
        for row in await self._host.accounts.rows.find_sign_ins(by_device=True):
            self._poll(row)

    async def aclose(self) -> None:
        tasks = list(self._polling.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _begin(self, context: ActionContext, provider: Provider) -> Message:
        host, person = self._host, context.person
        page = next(filter(None, (feature.callback_page() for feature in host.features)), "")
        redirect = host.settings.of(AccountsSettings).connect_redirect_url or page or LOOPBACK
        begun = await self._sign_ins.begin(person, host.platform_of(person), provider, redirect)
        if begun.row.by_device:
            self._poll(begun.row)
        return messages.begun(provider, begun, context.thread.session, has_page=redirect == page)

    def _poll(self, row: SignInRow) -> None:
        if row.id not in self._polling:
            task = self._polling[row.id] = asyncio.create_task(self._report(row))
            task.add_done_callback(lambda _: self._polling.pop(row.id))

    async def _report(self, row: SignInRow) -> None:
        try:
            account = await self._sign_ins.poll(row)
            text = account.announcement if account else ""
        except Problem as problem:
            text = str(problem)
        if text:
            await self._host.tell(row.person, row.id, text)
