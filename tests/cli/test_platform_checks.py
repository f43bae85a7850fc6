"""What `doctor` says of an app from the last release, and of roles that cannot be notified."""

from tests.standins.discord import DiscordStandIn
from tests.standins.discord.world import MENTION_EVERYONE, ORDINARY
from tests.standins.slack import SlackStandIn
from threadhand.cli.checks.platforms import check_discord, check_slack
from threadhand.settings.loading import load_settings


async def complaints(check, chat, home, **variables):
    findings = await check(load_settings(environ={"THREADHAND_HOME": str(home), **chat.env, **variables}))
    return [(finding.state, finding.detail) for finding in findings if finding.state != "ok"]


async def test_a_slack_app_of_the_last_release_is_told_what_a_reinstall_adds(tmp_path):
    async with SlackStandIn() as chat:
        assert await complaints(check_slack, chat, tmp_path) == []
        chat.as_released()
        ((state, detail),) = await complaints(check_slack, chat, tmp_path)
    assert state == "warning" and all(word in detail for word in ("reactions:write", "Home tab", "shortcut"))


async def test_a_discord_bot_of_the_last_release_is_told_what_a_new_invite_adds(tmp_path):
    async with DiscordStandIn() as chat:
        assert await complaints(check_discord, chat, tmp_path) == []
        chat.as_released()
        ((state, detail),) = await complaints(check_discord, chat, tmp_path)
    assert state == "warning" and "Add Reactions" in detail and f"permissions={ORDINARY}" in detail


async def test_an_approvers_role_that_cannot_be_mentioned_gets_its_cure(tmp_path):
    async with DiscordStandIn() as chat:
        chat.group("bystanders", [], mentionable=False)
        roles = {"THREADHAND_APPROVERS": f"{chat.group('reviewers', [], mentionable=False)},{chat.group('ops', [])}"}
        ((state, detail),) = await complaints(check_discord, chat, tmp_path, **roles)
        assert state == "warning" and "Roles > reviewers, switch on Allow anyone to @mention" in detail

        chat.world.roles[chat.world.guild_id]["permissions"] = str(ORDINARY | MENTION_EVERYONE)
        assert await complaints(check_discord, chat, tmp_path, **roles) == []
