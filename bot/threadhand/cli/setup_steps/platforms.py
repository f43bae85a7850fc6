"""The steps that connect Slack and Discord."""

import asyncio

from threadhand.cli.output import agrees, say
from threadhand.cli.setup_steps.prompts import ask_secret, fault_line
from threadhand.errors import Problem
from threadhand.settings.editing import set_value
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings


def _is_wanted(platform: str, *, is_set: bool) -> bool:
    return agrees(f"{platform} is set up. Change it?" if is_set else f"Connect {platform}?")


def connect_slack(settings: Settings) -> None:
    is_set = all(settings.environ.get(name) for name in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"))
    if not _is_wanted("Slack", is_set=is_set):
        return
    from threadhand.adapters.slack.api import APP_TOKEN, BOT_TOKEN
    from threadhand.adapters.slack.check import check_app_token, check_bot_token
    from threadhand.adapters.slack.manifest import create_app_link
    from threadhand.conversations.commands.table import SPECS

    say("This link creates the app. Open it, pick your workspace, press Create, then Install to Workspace:", "")
    say(create_app_link(SPECS), "")
    checks = {BOT_TOKEN: check_bot_token, APP_TOKEN: check_app_token}
    # People often paste the two tokens in the wrong order, so each is recognised by its prefix.
    wanted, explained = list(checks), None
    while wanted:
        if wanted[0] is not explained:
            explained = wanted[0]
            say(explained.cure)
        if not (token := ask_secret(f"The {wanted[0].title}, {wanted[0].prefix}… (not shown):")):
            del wanted[0]
            continue
        kind = next((kind for kind in checks if token.startswith(kind.prefix)), wanted[0])
        if kind is not wanted[0]:
            say(f"That is the {kind.title}, so it is taken as that.")
        try:
            say(f"✓ {asyncio.run(checks[kind](token, settings.environ))}")
        except Problem as problem:
            say(fault_line(problem))
        else:
            say(set_value(settings.home, kind.variable, token))
            wanted = [each for each in wanted if each is not kind]
    saved = load_settings().environ
    missing = [kind for kind in checks if not saved.get(kind.variable)]
    if len(missing) == 1:
        say(f"Slack also needs the {missing[0].title}. Run `threadhand setup` again when you have it.")
    elif not missing:
        say("In a channel, /invite @Threadhand lets the bot in.")


def connect_discord(settings: Settings) -> None:
    if not _is_wanted("Discord", is_set=bool(settings.environ.get("DISCORD_TOKEN"))):
        return
    from threadhand.adapters.discord.api import PORTAL, clean_token
    from threadhand.adapters.discord.check import check_token
    from threadhand.cli.checks.platforms import discord_findings

    say(
        f"Press New Application at {PORTAL}.",
        "On its Bot page, switch on Message Content Intent and press Reset Token.",
    )
    while token := ask_secret("The bot's token (not shown):"):
        try:
            checked = asyncio.run(check_token(token, settings.environ))
        except Problem as problem:
            say(fault_line(problem))
            continue
        say(f"✓ The bot is {checked.bot_name}.", set_value(settings.home, "DISCORD_TOKEN", clean_token(token)))
        say(*(f"! {finding.detail}" for finding in discord_findings(checked) if finding.state != "ok"))
        if checked.guilds:
            say(f"This link invites it to a server: {checked.invite_url}")
        return
