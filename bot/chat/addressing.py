"""Whether a message is meant for the bot, so that people can talk among themselves in its threads."""

from bot.agent.events import Announced

ASIDE = "!aside"
NEEDS_MENTION = Announced("Several people are here now, so mention me when you want me. I still read along.")
