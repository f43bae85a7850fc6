"""The steps that say who may use the bot, and how to become its first admin."""

import asyncio
import re

from threadhand.cli.output import agrees, ask, say
from threadhand.cli.setup_steps.prompts import fault_line
from threadhand.errors import Problem
from threadhand.settings.editing import set_value
from threadhand.settings.schema import Settings

ID = re.compile(r"[UWS][A-Z\d]{6,}|\d{15,20}")
THE_CHOICE = (
    "Whoever may use the bot can have it read the project, run commands and spend money.",
    "  everybody   every full member of your workspace or server, and no guest",
    "  ids         of people, Slack groups or Discord roles, such as U012ABCDEF, with commas between",
    "  Enter       only the admin for now, who lets others in from chat with !allow",
)


def choose_users(settings: Settings) -> None:
    if settings.users:
        now = "everybody" if "*" in settings.users else ", ".join(settings.users)
        if not agrees(f"The users are {now}. Change that?"):
            return
    say(*THE_CHOICE)
    while answer := ask("Who may use the bot?"):
        typed = answer.replace(",", " ").split()
        ids = [each.upper() for each in typed]
        if ids in (["EVERYBODY"], ["EVERYONE"], ["*"]):
            say(set_value(settings.home, "users", "*"))
            _choose_servers(settings)
        elif ids and all(map(_is_id, typed)):
            say(set_value(settings.home, "users", ",".join(ids)))
        else:
            say("✗ Write everybody, or ids. A profile's menu has Copy member ID (Slack) or Copy User ID (Discord).")
            continue
        if settings.approvers is None:
            say("Each user may also approve. To leave that to a few: threadhand config set approvers ID,ID")
        return
    if settings.users:
        say(set_value(settings.home, "users", ""))


def _is_id(text: str) -> bool:
    """A Slack id may have no digit. Then only its capitals and its length tell it from a name such as Stephanie."""
    return bool(ID.fullmatch(text.upper())) and (not text.isalpha() or (text.isupper() and 9 <= len(text) <= 11))


def _choose_servers(settings: Settings) -> None:
    """Anybody may be able to invite a Discord bot to a server, so `*` covers only those in `guilds`."""
    if not (token := settings.environ.get("DISCORD_TOKEN")) or settings.guilds:
        return
    from threadhand.adapters.discord.check import check_token

    try:
        servers = asyncio.run(check_token(token, settings.environ)).guilds
    except Problem as problem:
        say(fault_line(problem))
        servers = ()
    if chosen := [each.id for each in servers if agrees(f"Everybody on the Discord server {each.name}?")]:
        say(set_value(settings.home, "guilds", ",".join(chosen)))
    else:
        say("On Discord that covers nobody yet. As its admin, send !allow everybody on your server.")


def explain_first_admin(settings: Settings) -> None:
    codes = asyncio.run(_admin_codes(settings))
    for platform, code in codes.items():
        say(f"Once the bot runs, send it this one-time code on {platform.title()}, in a direct message: {code}")
    say(f"{'That makes you its admin there' if codes else 'There is one already'}. Admins let others in with !allow.")


async def _admin_codes(settings: Settings) -> dict[str, str]:
    from threadhand.adapters.configured import configured_platforms
    from threadhand.cli.records import opened
    from threadhand.conversations.access import open_admin_codes
    from threadhand.session.journal import TEAM, Journals

    async with opened(settings) as store:
        team = await Journals(store.log).open(TEAM)
    return open_admin_codes(settings, team.state, configured_platforms(settings, (), slack_tokens=["SLACK_BOT_TOKEN"]))
