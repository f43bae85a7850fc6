"""A declared secret is masked, or else the bot does not start."""

import pytest

from tests.agent.logs import settings
from tests.standins.model import Reply, call
from threadhand.agent.environment.shared_tools import SharedTools
from threadhand.app import open_app
from threadhand.errors import UsageProblem
from threadhand.feature import Features
from threadhand.settings.secrets import configured_secrets
from threadhand_tools.text.secrets import MASK, mask


async def test_a_short_password_is_masked_and_a_reload_to_one_that_cannot_be_is_refused(team):
    team.environ["DB_PHRASE"] = "seashells"
    await team.start(sandbox_env=["DB_PHRASE"], approval_mode="auto")
    thread = await team.turn("go", Reply(calls=[call("run_shell", command="echo is $DB_PHRASE")]), "Seen.")
    assert f"is {MASK}" in team.results[-1]

    team.environ["DB_PHRASE"] = "sea"
    team.configure()
    answer = await team.whispered(thread, "!reload", by=team.ada, mention=True)
    assert "DB_PHRASE is given as a secret" in answer.text


async def test_the_bot_does_not_start_with_a_secret_that_is_too_short(tmp_path):
    given = settings(home=tmp_path, environ={"CI": "true"}, channels={"C012345678": {"sandbox_env": ["CI"]}})
    with pytest.raises(UsageProblem, match=r"CI is given as a secret.*sandbox_vars"):
        async with open_app(given):
            pass


def test_a_guessed_secret_is_masked_unless_it_is_a_short_word():
    environ = {"DATABASE_URL": "postgres://app:postgres@db/app", "SMTP_PASSWORD": "hunter2024"}
    assert configured_secrets(settings(environ=environ, api_key="ollama")) == ("hunter2024",)


def test_no_number_of_newer_tokens_unmasks_the_first(tmp_path):
    shared = SharedTools(settings(home=tmp_path), Features({}))
    for number in range(500):
        shared.add_secret(f"ghs_{number:020}")
    assert mask(f"ghs_{0:020}", shared.secrets) == MASK
