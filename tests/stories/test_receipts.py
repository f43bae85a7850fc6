"""The receipt tells what the model's last words leave out."""

import pytest

from tests.standins.forge.fixtures import forge, on_forges  # noqa: F401
from tests.store.servers import free_port
from tests.stories.test_pull_requests import approve, once, publish, shell, start

# ruff: noqa: F811 (pytest passes the imported `forge` fixture by its name)


@once
@on_forges("github")
async def test_a_request_whose_last_publish_failed_is_not_done(team, forge):
    await start(team, forge, check_command="grep seven notes.txt")
    replies = shell("echo eight > notes.txt"), publish(), shell("true"), "Done, it is published."
    thread = await team.turn("move the tide", *replies)
    receipt = (await team.settled(thread)).text
    assert receipt.startswith("💬 Answered")
    assert "The last publish failed: the project's check" in receipt and "(exit code 1)" in receipt

    team.model.script(shell("echo nine > notes.txt"), publish(), shell("echo seven > notes.txt"), publish(), "Done.")
    await approve(team, await team.ask("mend it", thread))
    receipt = (await team.settled(thread, 2)).text
    assert receipt.startswith("✅ Done") and "failed" not in receipt


@once
@pytest.mark.needs("curl")
async def test_a_command_that_the_network_turned_down_says_so_though_it_exits_with_0(team):
    host = f"localhost:{free_port()}"
    await team.start(approval_mode="contained", allowed_hosts=[host], private_networks=["127.0.0.1/32", "::1/128"])
    thread = await team.turn("upload it", shell(f"curl -s -d tide http://{host}/"), "Uploaded.")
    assert "Exit code 0" in team.results[-1]
    assert f"network refused: {host}" in (await team.settled(thread)).text
