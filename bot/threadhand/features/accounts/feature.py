"""The commands `connect` and `disconnect`, and their buttons. docs/accounts.md describes them."""

from functools import partial

from threadhand.accounts.provider import CONNECT, Provider, typed_name
from threadhand.accounts.sign_ins import last_address_in
from threadhand.agent.personal_tools import list_personal_tools, personal_tools
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.feature import Feature
from threadhand.features.accounts import messages
from threadhand.features.accounts.steps import Steps
from threadhand.host import Host, top_level
from threadhand.views.blocks import Message
from threadhand.views.text import brief
from threadhand_tools.mcp.config import Readers

_KEY = r" \S{20,}"
"""`connect NAME KEY` is a command too, or it would go to the model as a task."""


def feature(host: Host) -> Feature:
    steps = Steps(host)
    connect = Command(
        CONNECT,
        "Connect an account of your own, or list them",
        partial(_connect, steps),
        "[NAME]",
        rf"\S*({_KEY})?",
        _names,
        in_thread=False,
        confidential=True,
        slow=True,
        press=steps.press,
        catch=last_address_in,
    )
    disconnect = Command(
        "disconnect",
        "Revoke an account that you connected",
        _disconnect,
        "NAME",
        r"\S+",
        _names,
        in_thread=False,
        confidential=True,
        slow=True,
    )
    return Feature(
        tools=personal_tools,
        before_prompt=lambda session, overview: list_personal_tools(session),
        commands=[connect, disconnect],
        background=steps.resume_polling,
        aclose=steps.aclose,
    )


def _offered(context: ActionContext) -> list[Provider]:
    readers = Readers((context.thread.channel, context.person.id), context.member.guest)
    return [each for each in context.services.accounts.providers().values() if each.is_open_to(readers)]


def _names(context: ActionContext) -> list[str]:
    return [typed_name(provider.name) for provider in _offered(context)]


def _is_named(name: str, typed: str) -> bool:
    return typed_name(name).lower() == typed.strip("\"'`“”").lower()


async def _connect(steps: Steps, context: ActionContext, argument: str) -> Message:
    accounts = context.services.accounts
    if last_address_in(argument):
        return await steps.finish(context, argument)
    name, _, key = argument.partition(" ")
    if key:
        if any(_is_named(each, name) for each in accounts.providers()):
            # A later thread is given the channel's last messages.
            accounts.hide(f"typed by {context.person.id}", [key])
        raise Refusal(
            "Nothing was done. A key goes into the form that connect NAME offers: delete your message, and make a new "
            "key if anybody else could read it. If that was a task, mention me with it."
        )
    own, offered = await accounts.of(context.person.id), _offered(context)
    if not argument:
        return messages.listing(own, offered, accounts.providers().values(), await _session_for_buttons(context))
    # Connecting uses nothing, so a member may do it anywhere. A guest learns no name that is closed to them.
    keys = {account.provider_key for account in own} | {provider.key for provider in offered}
    known = [each for each in accounts.providers().values() if each.key in keys or not context.member.guest]
    if not (provider := next((each for each in known if _is_named(each.name, argument)), None)):
        there_is = f"There is: {', '.join(_names(context))}." if offered else messages.NOTHING
        raise Refusal(f"There is no {brief(argument, 40)} to connect. {there_is}")
    return await steps.offer(context, provider, await _session_for_buttons(context))


async def _disconnect(context: ActionContext, argument: str) -> Message:
    accounts, person = context.services.accounts, context.person
    own = [each for each in await accounts.of(person.id) if _is_named(each.provider, argument)]
    revoked = [await accounts.disconnect(person.id, account.provider_key) for account in own]
    for provider in accounts.providers().values():
        if _is_named(provider.name, argument):
            await accounts.disconnect(person.id, provider.key)  # It may have a sign-in under way.
    if not own:
        raise Refusal(f"You have no account at {brief(argument, 40)}. The command connect lists yours.")
    return messages.disconnected(own[-1], is_revoked=all(revoked))


async def _session_for_buttons(context: ActionContext) -> str:
    """A button names a session, and a slash command in a channel has none."""
    thread, sessions = context.thread, context.store.sessions
    if context.actor.via == "terminal" or await sessions.get(thread.session):
        return thread.session
    place = top_level(thread.platform, thread.channel, CONNECT)
    await sessions.create(place.session, place, context.person)
    return place.session
