"""The manual's examples that need a running bot. test_rollout.py has the recipe for rolling out."""

import asyncio
import csv
import os
import tomllib

import pytest

from tests.cli.programs import PROGRAM, environment
from tests.docs.pages import ROOT, blocks
from tests.standins.model import Reply, call
from tests.stories.unattended import SECRET, Webhook, opened


async def run(script, folder, **variables):
    env = environment({"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", **variables})
    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, cwd=folder, env=env, stdout=-1)
    out, _ = await shell.communicate()
    assert shell.returncode == 0
    return out.decode()


@pytest.mark.slow
@pytest.mark.needs("curl")
@pytest.mark.only_on("slack")
async def test_the_webhook_starts_a_run_that_the_audit_and_usage_show(team, tmp_path):
    page = ROOT / "docs/schedules.md"
    example = tomllib.loads(blocks(page, "toml")[0])
    trigger = example["triggers"]["ci"] | {"owner": team.dana, "channel": team.channel.channel}
    webhook = Webhook(team, **trigger)
    team.environ[trigger["secret_env"]] = SECRET
    await team.start()
    await webhook.listening()
    team.model.script(Reply(calls=[call("get_datetime")]), "A test broke.")
    (tmp_path / "build.json").write_text('{"build": "failed"}')
    curl = blocks(page, "sh")[0].replace(str(example["webhook_port"]), str(team.settings["webhook_port"]))
    await run(curl, tmp_path, CI_HOOK_SECRET=SECRET)
    thread = await opened(team, "The trigger ci, for dana")
    await team.sees(thread, "A test broke.")
    await team.settled(thread)

    (reports,) = [text for text in blocks(ROOT / "docs/operations.md", "sh") if "audit" in text]
    audit, usage = [await run(line, tmp_path, THREADHAND_HOME=str(team.home)) for line in reports.splitlines()]
    assert [row["tool"] for row in csv.DictReader(audit.splitlines())] == ["get_datetime"]
    (row,) = csv.DictReader(usage.splitlines())
    assert {"project", "day", "cost_usd", "unpriced_replies"} <= set(row)
