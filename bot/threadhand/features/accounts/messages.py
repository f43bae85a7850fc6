"""What `connect` and `disconnect` show. Only the person who asked sees any of it."""

import time
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from threadhand.accounts.provider import Provider, connect_action
from threadhand.accounts.rows import Account
from threadhand.accounts.sign_ins import Begun
from threadhand.views.blocks import Bold, Button, Field, Form, Link, Message, Mono, line, say
from threadhand.views.text import brief

FIELD = "text"
MAX_BUTTONS = 10
NOTHING = "The operator has set up nothing to connect here."
NOT_THE_ADDRESS = (
    "That is not where the sign-in ended. Open the link and agree, then copy all of the browser's address bar."
)
_LABELS = {"sign-in": "Sign in", "key": "Enter a key", "paste": "Paste the address"}


def button(step: str, provider: Provider, session: str) -> Button:
    is_second_choice = step == "key" and provider.has_sign_in
    return Button(
        _LABELS[step], connect_action(session, provider.key, step), "plain" if is_second_choice else "primary"
    )


def form(step: str, provider: Provider, session: str) -> Form:
    if step == "key":
        field = Field(FIELD, "Key", hint=f"Your own API key or token for {brief(provider.name, 40)}.")
    else:
        field = Field(FIELD, "Address", hint="All of your browser's address bar, even if the page did not load.")
    return Form(_LABELS[step], connect_action(session, provider.key, step), (field,), "Connect")


def listing(own: Sequence[Account], offered: Sequence[Provider], every: Iterable[Provider], session: str) -> Message:
    keys, connected = {each.key for each in every}, {each.provider_key for each in own if each.state == "connected"}
    rows = [line(Bold(each.provider), f": {each.standing(is_offered=each.provider_key in keys)}") for each in own]
    has_account = {each.provider_key for each in own}
    rows += [line(Bold(each.name), ": not connected") for each in offered if each.key not in has_account]
    if not rows:
        return say(NOTHING)
    wanted = [each for each in offered if each.key not in connected][:MAX_BUTTONS]
    buttons = tuple(Button(f"Connect {brief(each.name, 40)}", connect_action(session, each.key)) for each in wanted)
    hint = line("Use ", Mono("connect NAME"), " or ", Mono("disconnect NAME"), ".")
    return Message((line("Your accounts:"), *rows, hint), buttons)


def offer(provider: Provider, account: Account | None, session: str) -> Message:
    if account and account.state == "connected":
        words = line(f"You have connected {account.label}. Connecting again replaces that.")
    else:
        words = line("Connect your own ", Bold(provider.name), " account. I use it only for your own requests.")
    steps = ("sign-in", "key") if provider.has_sign_in else ("key",)
    return Message((words,), tuple(button(step, provider, session) for step in steps))


def begun(provider: Provider, sign_in: Begun, session: str, *, has_page: bool) -> Message:
    link = Link(sign_in.link, f"Sign in to {provider.name}")
    where, minutes = f" at {urlsplit(sign_in.link).hostname}", round((sign_in.row.expires - time.time()) / 60)
    warning = line(f"It works once, for {minutes} minutes. Do not pass it on, and never use somebody else's.")
    if sign_in.user_code:
        return Message((line(link, where, ", and enter the code ", Mono(sign_in.user_code), "."), warning))
    if has_page:
        then = "Unless the last page says that you are connected, copy its address and paste it here."
    else:
        then = "Your browser then ends on a page that does not load. Copy that page's address, and paste it here."
    return Message((line(link, f"{where}. {then}"), warning), (button("paste", provider, session),))


def disconnected(account: Account, *, is_revoked: bool) -> Message:
    if is_revoked:
        return say(f"Disconnected {account.label}, and revoked its tokens.")
    return say(
        f"Disconnected {account.label}, and deleted what I held. I could not revoke it at {account.provider}, "
        "so remove the key or the app in your settings there."
    )
