"""Checks the Slack and Discord tokens. Each SDK is slow to import, so it is imported only if it has a token."""

from typing import TYPE_CHECKING

from threadhand.cli.checks.findings import finding_of, findings_or_failure
from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings

if TYPE_CHECKING:
    from threadhand.adapters.discord.check import Checked


async def check_slack(settings: Settings) -> list[Finding]:
    environ = settings.environ
    bot, app = environ.get("SLACK_BOT_TOKEN", ""), environ.get("SLACK_APP_TOKEN", "")
    if not (bot or app):
        return [Finding("Slack", "ok", "not set up")]
    from threadhand.adapters.slack.check import check_app_token

    return [
        *await findings_or_failure("Slack bot token", _installation(bot, settings)),
        await finding_of("Slack app token", check_app_token(app, environ)),
    ]


async def _installation(token: str, settings: Settings) -> list[Finding]:
    from threadhand.adapters.slack.check import check_installation

    who, lacking = await check_installation(token, settings.environ)
    findings = [Finding("Slack bot token", "ok", who)]
    if lacking:
        cure = (
            f"The app lacks {', '.join(lacking)}, and works without. A reinstall with today's manifest adds a reaction "
            "on each request, the Home tab, the message shortcut, and warnings to admins who never wrote to the bot. "
            'See "Update an older app" in docs/slack.md.'
        )
        findings.append(Finding("Slack app", "warning", cure))
    return findings


async def check_discord(settings: Settings) -> list[Finding]:
    if not (token := settings.environ.get("DISCORD_TOKEN")):
        return [Finding("Discord", "ok", "not set up")]
    from threadhand.adapters.discord.check import check_token

    checked = await check_token(token, settings.environ)
    findings = discord_findings(checked)
    if "*" in settings.users and not settings.guilds:
        ids = ",".join(guild.id for guild in checked.guilds) or "ID"
        cure = f"* covers only the servers in guilds, which is empty. Run: threadhand config set guilds {ids}"
        findings.append(Finding("Discord users", "warning", cure))
    return findings + _silent_roles(checked, settings)


def _silent_roles(checked: "Checked", settings: Settings) -> list[Finding]:
    lists = [settings.admins, settings.approvers]
    lists += [channel.approvers for channel in settings.channels.values()]
    lists += [project.approvers for project in settings.projects.values()]
    pinged = {id for ids in lists for id in ids or ()}
    return [
        Finding(
            "Discord role",
            "warning",
            f"Cards will not notify @{name} on {guild.name}. "
            f"Under Server Settings > Roles > {name}, switch on Allow anyone to @mention this role.",
        )
        for guild in checked.guilds
        for id, name in guild.silent_roles
        if id in pinged
    ]


def discord_findings(checked: "Checked") -> list[Finding]:
    from threadhand.adapters.discord.api import PORTAL

    findings = [Finding("Discord token", "ok", checked.bot_name)]
    if checked.message_content:
        findings.append(Finding("Discord intent", "ok", "Message Content is on"))
    else:
        cure = f"The bot needs a mention each time. Switch on Message Content Intent on the Bot page at {PORTAL}."
        findings.append(Finding("Discord intent", "failed", cure))
    if checked.public:
        cure = f"Anybody can add the bot to a server. Switch off Public Bot on the Bot page at {PORTAL}."
        findings.append(Finding("Discord bot", "warning", cure))
    if not checked.guilds:
        findings.append(Finding("Discord server", "warning", f"The bot is on none. Invite it: {checked.invite_url}"))
    for guild in checked.guilds:
        if guild.missing:
            cure = f"On {guild.name} the bot lacks {', '.join(guild.missing)}. Invite it again: {checked.invite_url}"
            findings.append(Finding("Discord permissions", "failed", cure))
        elif guild.missing_optional:
            cure = (
                f"On {guild.name} the bot lacks {', '.join(guild.missing_optional)}, and works without. "
                f"For a reaction on each request, invite it again: {checked.invite_url}"
            )
            findings.append(Finding("Discord permissions", "warning", cure))
        else:
            findings.append(Finding("Discord permissions", "ok", f"all granted on {guild.name}"))
    return findings
