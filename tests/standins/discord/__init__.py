from tests.standins.discord.standin import DiscordStandIn

__all__ = ["DiscordStandIn"]
