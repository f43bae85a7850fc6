"""Whether a message is meant for the bot, so that people can talk among themselves in its threads."""

from threadhand.chat.platform import IncomingMessage
from threadhand.session.state import State

ASIDE = "!aside"
MENTION_HINT = "In this thread I answer only when I am mentioned. If that was for me, mention me now."


def is_addressed(state: State, incoming: IncomingMessage) -> bool:
    if incoming.author.is_app or _is_aside(incoming):
        return False
    if incoming.mentions_bot:
        return True
    has_content = incoming.text.strip() or incoming.attachments
    if state.choice("muted") or incoming.withheld or not has_content:
        return False
    is_alone = state.began_with_bot and state.speakers <= {incoming.author.person.id}
    return incoming.direct or (is_alone and not incoming.opens_with_other_mention)


def may_expect_an_answer(state: State, incoming: IncomingMessage) -> bool:
    """Whoever called the bot into somebody else's thread, such as an alert's, goes on without a mention."""
    if state.began_with_bot or incoming.direct or state.choice("muted") or _is_aside(incoming):
        return False
    is_requester = state.latest is not None and incoming.author.person.id in state.latest.requesters
    return is_requester and not incoming.opens_with_other_mention and not incoming.withheld


def _is_aside(incoming: IncomingMessage) -> bool:
    return incoming.text.lstrip()[: len(ASIDE)].lower() == ASIDE
