"""Whether a message is meant for the bot, so that people can talk among themselves in its threads."""

from bot.agent.events import Announced, Event
from bot.agent.state import State
from bot.chat.platform import Heard

ASIDE = "!aside"
NEEDS_MENTION = Announced("Several people are here now, so mention me when you want me. I still read along.")


def is_addressed(state: State, heard: Heard) -> bool:
    if heard.author.is_app or heard.text.lstrip()[: len(ASIDE)].lower() == ASIDE:
        return False
    if heard.mentions_bot:
        return True
    has_content = heard.text.strip() or heard.attachments
    if state.choice("muted") or heard.withheld or not has_content:
        return False
    is_alone = state.began_with_bot and state.speakers <= {heard.author.person.id}
    return heard.direct or (is_alone and not heard.opens_with_other_mention)


def on_joining(state: State, heard: Heard) -> list[Event]:
    is_second = len(state.speakers) == 1 and heard.author.person.id not in state.speakers and not heard.author.is_app
    return [NEEDS_MENTION] if is_second and state.began_with_bot and not heard.direct else []
