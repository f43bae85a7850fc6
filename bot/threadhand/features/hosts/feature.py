"""The `hosts` command: where this thread may connect, and revoking a host's grant."""

from threadhand.conversations.commands.command import WORD, Command
from threadhand.conversations.commands.permissions import host_grants_of
from threadhand.conversations.context import ActionContext
from threadhand.feature import Feature
from threadhand.host import Host
from threadhand.policy.holdings import holdings_of
from threadhand.policy.hosts import host_permissions
from threadhand.views.blocks import Block, Bold, Message, Option, Picker, line
from threadhand.views.text import brief

MAX_OPTIONS = 25


def feature(host: Host) -> Feature:
    return Feature(commands=[COMMAND])


async def _hosts(context: ActionContext, argument: str) -> Message:
    settings = context.settings
    if settings.sandbox_network is True or settings.sandbox == "off":
        summary = "Commands here can reach any host. fetch_url asks about a host that is not below."
    elif settings.sandbox_network is False:
        summary = "Commands here have no network, so nothing below applies."
    else:
        summary = "This thread can download from the hosts below. Any other host, and sending, needs approval."
    listed = ", ".join(settings.allowed_hosts) or "none"
    blocks: list[Block] = [line(summary), line(Bold("From the settings: "), brief(listed, 1_000))]
    own = host_permissions(settings, context.thread.channel, holdings_of(context.state), granted=())
    if own.uploads:
        blocks.append(line(Bold("Commands may also send to: "), brief(", ".join(own.uploads), 1_000)))
    if credentials := [f"{each.name} for {each.host}" for each in own.credentials]:
        blocks.append(line(Bold("Credentials: "), brief(", ".join(credentials), 1_000)))
    grants = [(value, words) for value, words in host_grants_of(context).items() if argument.lower() in words.lower()]
    if not grants:
        return Message((*blocks, line("No grant has that word." if argument else "No host has been granted.")))
    shown = grants[:MAX_OPTIONS]
    blocks += [line(Bold("Granted")), *(line("• ", brief(words, 200)) for _, words in shown)]
    if more := len(grants) - len(shown):
        blocks.append(line(f"And {more} more. To find one, add a part of its name after hosts."))
    options = tuple(Option(brief(words, 75), value) for value, words in shown)
    return Message(tuple(blocks), pickers=(Picker("Revoke a grant", context.view_context.action("revoke"), options),))


COMMAND = Command("hosts", "List the allowed hosts, and revoke grants", _hosts, "[WORD]", WORD)
