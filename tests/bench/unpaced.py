"""`threadhand serve` without Slack's pace, at which 5,000 requests would take 100 minutes."""

from dataclasses import replace

from threadhand.adapters.slack.platform import SlackPlatform
from threadhand.chat.platform import Rate
from threadhand.cli.main import main

if __name__ == "__main__":
    SlackPlatform.limits = replace(SlackPlatform.limits, posts=Rate(1_000, 1), edits=Rate(1_000, 1))
    main()
