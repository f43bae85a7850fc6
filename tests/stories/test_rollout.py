"""Letting a team in, rules that follow a project, and the records of both."""

import csv
import io
import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.cli.programs import threadhand
from tests.standins.discord import DiscordStandIn
from tests.standins.model import Reply, call
from tests.stories.test_approvals import shell
from tests.stories.test_permissions import PRICE, always
from tests.tools.workspace.conftest import Upstream, git
from threadhand.conversations.access import admin_code
from threadhand.reports.ledger import audit
from threadhand_tools.workspace.source import repository_key


async def audited(team):
    records = []

    async def read(store):
        records.extend([json.loads(line) async for line in audit(store.ledger)])
        return True

    await team.stored(read)
    return records


@pytest.mark.only_on("slack", "discord")
async def test_an_admin_lets_everybody_in_but_no_guest_and_a_card_does_not_notify_them_all(team):
    eve, guest = team.chat.person("eve"), team.chat.person("gil", guest=True)
    await team.start(self_approval=False)
    assert "only be a user" in (await team.chat.slash(team.ada, team.channel, "allow everybody admin")).text
    assert "may now use me" in (await team.chat.slash(team.ada, team.channel, "allow Everybody")).text
    team.model.script(shell("touch a"))
    assert (await team.card(await team.ask("go", by=eve))).pinged == {team.dana, team.sam, team.ada}
    assert "do not have access" in (await team.whispered(team.chat.direct(guest), "hello", by=guest)).text
    await team.chat.slash(team.ada, team.channel, "allow everybody none")
    assert "do not have access" in (await team.whispered(team.chat.direct(eve), "hello", by=eve)).text


@pytest.mark.only_on("slack")
async def test_each_platform_has_its_own_code_for_its_first_admin(team):
    async with DiscordStandIn() as discord:
        dana, sam = discord.person("dana"), discord.person("sam")
        team.environ |= discord.env
        await team.start(admins=None)
        await discord.until(lambda: discord.connected)
        slack_code, discord_code = ((team.home / f"admin-code-{name}").read_text() for name in ("slack", "discord"))
        old_code = admin_code(team.home)

        async def answer(person, text):
            return (await discord.slash(person, discord.direct(person), text, task=True)).text

        assert "do not have access" in await answer(sam, slack_code)
        assert "now this bot's admin" in (await team.chat.slash(team.dana, team.channel, slack_code)).text
        assert "do not have access" in await answer(sam, old_code)
        assert "now this bot's admin" in await answer(dana, discord_code)
        assert "do not have access" in await answer(sam, discord_code)
        assert not list(team.home.glob("admin-code*"))
        last_admin = await discord.slash(dana, discord.direct(dana), f"allow {dana} none")
        assert "no admin here" in last_admin.text
        await team.bot.kill()


@pytest.mark.only_on("slack")
async def test_a_code_ends_when_the_settings_name_an_admin_and_an_empty_one_is_made_anew(team):
    (team.home / "admin-code-slack").touch()
    old_codes = [admin_code(team.home), admin_code(team.home, "slack")]
    assert all(old_codes)
    await team.start()
    await team.restart(admins=None, users=None)
    for code in old_codes:
        assert "do not have access" in (await team.chat.slash(team.sam, team.channel, code)).text


async def test_allow_says_where_an_approver_counts_and_a_refusal_names_who_may(team):
    eve = team.chat.person("eve")
    projects = {"web": {"source": "/nowhere", "approvers": [team.sam]}}
    await team.start(approvers=[], channels={team.channel.channel: {"approvers": [team.sam]}}, projects=projects)
    answer = await team.chat.slash(team.ada, team.channel, f"allow <@{eve}> approver")
    assert "It applies everywhere except in this channel, the project web." in answer.text
    assert f"eve ({eve}): approver" in (await team.chat.slash(team.ada, team.channel, "allow")).text
    team.model.script(shell("touch a"))
    refusal = await team.chat.click(eve, await team.card(await team.ask("go")), "Approve")
    assert refusal.text.endswith("Who may approve here: sam.")
    assert not refusal.message.pinged


async def test_a_projects_approvers_hold_in_a_direct_message_and_earlier_grants_end(team, tmp_path):
    upstream = Upstream(tmp_path)
    upstream.commit({"notes.txt": "trunk\n"})
    await team.start(projects={"web": {"source": str(upstream.bare), "approvers": [team.sam]}}, admins=[team.dana])
    direct = team.chat.direct(team.dana)
    team.model.script(shell("mkdir a"), "Made.")
    await team.chat.say(team.dana, direct, "go")
    await always(team, await team.card(direct), "in this thread")
    await team.settled(direct)

    await team.chat.say(team.dana, direct, "!mode auto")
    await team.sees(direct, "set the mode to auto")

    await team.chat.say(team.dana, direct, "!project WEB")
    await team.sees(direct, "the thread's grants and any looser mode have ended")
    team.model.script(shell("mkdir a"))
    await team.chat.say(team.dana, direct, "again")
    assert "Who may approve here: sam." in (await team.chat.click(team.dana, await team.card(direct), "Approve")).text
    assert not (team.workspace(direct).with_name("work-web") / "a").exists()


@pytest.mark.only_on("slack")
async def test_a_channels_and_a_projects_rules_must_both_be_met(team, project):
    kim, site = team.chat.person("kim"), team.channel.channel
    web = {"source": str(project), "approvers": [team.dana, team.sam, kim], "self_approval": False, "channels": [site]}
    channels = {site: {"approvers": [team.dana, team.ada, kim]}}
    await team.start(project="web", projects={"web": web}, channels=channels)
    team.model.script(shell("touch a"), shell("touch b"))
    thread = await team.ask("go")
    card = await team.card(thread)
    for person, why in {team.sam: "projects: dana, ada, kim; dana", team.ada: "Only an", team.dana: "A second"}.items():
        assert why in (await team.chat.click(person, card, "Approve")).text
    await team.chat.click(kim, card, "Approve")
    card = await team.card(thread, "touch b")

    # The default project is closed to a direct message, and a later restriction holds for a card that is open.
    direct = team.chat.direct(team.dana)
    await team.chat.say(team.dana, direct, "what is in the notes?")
    await team.sees(direct, "only in its own channels")
    assert len(team.model.requests) == 2
    await team.restart(projects={"web": web | {"channels": []}}, users=[kim])
    await team.chat.click(kim, card, "Approve")
    await team.sees(thread, "may no longer be used here")
    assert not (team.workspace(thread) / "b").exists()


@pytest.mark.only_on("slack")
async def test_a_projects_rules_cannot_be_shed_by_its_address_or_a_change_of_the_default(team, project, tmp_path):
    projects = {"web": {"source": str(project), "approvers": [team.sam]}, "docs": {"source": str(tmp_path / "docs")}}
    await team.start(project="web", projects=projects)
    older = await team.turn("read", Reply(calls=[call("read_file", path="notes.txt")]), "Read.")
    for default, place in [("docs", older), (f"{project}/", None)]:
        await team.restart(project=default)
        team.model.script(shell("touch a"))
        card = await team.card(await team.ask("go", place))
        assert "Only an approver" in (await team.chat.click(team.dana, card, "Approve")).text


def test_one_repository_is_recognised_however_it_is_written():
    spellings = [
        "https://forge.example/Acme/web.git",
        "https://bot:token@forge.example/acme/web/",
        "git@forge.example:acme/web.git",
        "ssh://git@forge.example:2222/acme/web",
    ]
    assert {repository_key(each) for each in spellings} == {"forge.example/acme/web"}


@pytest.mark.only_on("slack")
async def test_the_audit_says_who_administered_and_what_was_pushed(team, tmp_path):
    upstream, eve = Upstream(tmp_path), team.chat.person("eve")
    upstream.commit({"notes.txt": "trunk\n"})
    await team.start(project="web", projects={"web": {"source": str(upstream.bare)}})
    team.model.script(shell("mkdir a"), shell("touch b"), Reply(calls=[call("publish", title="Add b")]), "Done.")
    thread = await team.ask("go")
    await always(team, await team.card(thread, "mkdir a"), "in this channel", by=team.ada)
    await always(team, await team.card(thread, "touch b"), "in this thread")
    await team.chat.click(team.sam, await team.card(thread, "Add b"), "Approve")
    await team.settled(thread)

    status = await team.whispered(thread, "!status", by=team.sam)
    await team.chat.pick(team.sam, status, [label for label in status.pickers[0] if "channel" in label])
    await team.chat.slash(team.ada, team.channel, f"allow <@{eve}> admin")
    await team.chat.say(eve, thread, "!mode auto")
    team.configure(max_rounds=7)
    await team.chat.slash(team.ada, team.channel, "reload")
    await team.chat.say(team.sam, thread, "!export json")
    await team.file(thread, ".json")
    await team.chat.click(team.dana, await team.whispered(thread, "!delete"), "Delete")
    await team.sees(thread, "are erased")

    records = await audited(team)
    assert [(each["kind"], each["asker_name"], each["detail"]) for each in records if not each["tool"]] == [
        ("grant", "ada", f"allow mkdir a in the channel {thread.channel}"),
        ("grant", "dana", "allow touch … in this thread"),
        ("revoke", "sam", f"allow mkdir a in the channel {thread.channel}"),
        ("role", "ada", f"{eve}: admin"),
        ("mode", "eve", "auto"),
        ("reload", "ada", "Changed settings: max_rounds. No MCP tool changed."),
        ("export", "sam", "json"),
        ("delete", "dana", ""),
    ]
    (push,) = (each for each in records if each["commit"])
    assert (push["decider_name"], push["project"], push["repository"]) == ("sam", "web", str(upstream.bare))
    assert git(upstream.bare, "rev-parse", push["branch"]) == push["commit"]


async def test_usage_names_channels_and_splits_by_model_and_project(team, project):
    private = team.chat.channel("mergers", members=[team.dana])
    channels = {team.channel.channel: {"project": "web"}}
    await team.start(price=PRICE, projects={"web": {"source": str(project)}}, channels=channels)
    await team.turn("one", Reply("Spent.", input_tokens=2000))
    await team.turn("two", Reply("Spent.", input_tokens=1000), place=private)

    text = (await team.chat.slash(team.ada, team.channel, "usage this month")).text
    assert all(part in text for part in ("this month", "• general (", "• web: $2.00", "• stand-in: $3.00")), text
    assert "mergers" not in text
    assert "By day" in text and "By day" not in (await team.chat.slash(team.ada, team.channel, "usage today")).text
    assert "cost $0.00" in (await team.chat.slash(team.ada, team.channel, "usage last week")).text

    async def exported():
        out = (await threadhand("usage", "--format", "csv", "--by", "channel,project")).out
        return {row["channel_name"]: (row["project"], row["cost_usd"]) for row in csv.DictReader(io.StringIO(out))}

    expected = {"general": ("web", "2.000000"), "mergers": ("(none)", "1.000000")}
    assert await exported() == expected
    (team.home / ".env").unlink()
    assert await exported() == expected


@pytest.mark.slow
@pytest.mark.needs("nsenter")
@pytest.mark.only_on("slack")
async def test_the_recipe_for_rolling_out(team, tmp_path):
    upstream, kim, eve = Upstream(tmp_path), team.chat.person("kim"), team.chat.person("eve")
    upstream.commit({"notes.txt": "teh tide\n"})
    billing = team.chat.channel("billing")
    page = (Path(__file__).parents[2] / "docs/rollout.md").read_text()
    recipe = "\n".join(re.findall("```toml\n(.*?)```", page, re.DOTALL))
    recipe = re.sub(r"https://github.com/\S+git", str(upstream.bare), re.sub("(forge|setup_command) = .*", "", recipe))
    ids = {"S0REVIEWERS": team.chat.group("reviewers", [team.sam]), "S0BILLING": team.chat.group("billing", [kim])}
    for example, id in (ids | {"C0WEBSITE": team.channel.channel, "C0BILLING": billing.channel}).items():
        recipe = recipe.replace(example, id)
    await team.start(users=None, admins=None, price={"input": 1, "output": 1}, **tomllib.loads(recipe))

    direct = team.chat.direct(team.ada)
    await team.chat.say(team.ada, direct, admin_code(team.home, "slack"))
    await team.sees(direct, "now this bot's admin")
    await team.whispered(direct, "!allow everybody", by=team.ada)
    assert "There is no project billing" in (await team.whispered(direct, "!project billing", by=team.ada)).text
    for channel, approver, other in [(team.channel, team.sam, kim), (billing, kim, team.sam)]:
        publish = Reply(calls=[call("publish", title="Fix a typo")])
        team.model.script(shell("sed -i s/teh/the/ notes.txt"), publish, "Fixed.")
        thread = await team.ask("fix the typo", channel, by=eve)
        card = await team.card(thread, "+the tide")
        assert "fix the typo" in (await team.whispered(team.chat.direct(approver), "!inbox", by=approver)).text
        assert "Only an approver" in (await team.chat.click(other, card, "Approve")).text
        await team.chat.click(approver, card, "Approve")
        await team.sees(thread, "Published the branch")
        await team.settled(thread)
