from tests.standins.slack.standin import SlackStandIn

__all__ = ["SlackStandIn"]
