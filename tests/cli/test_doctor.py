import asyncio
import json
import re
import socket
import subprocess
from pathlib import Path
from subprocess import PIPE

import httpx
import pytest

from tests.cli.programs import start, threadhand
from tests.standins.discord import DiscordStandIn
from tests.standins.discord.world import ATTACH, ORDINARY
from tests.standins.forge.fixtures import forge, on_forges  # noqa: F401
from tests.standins.slack import SlackStandIn
from tests.tools.mcp.servers import Remote, lab_entry
from threadhand.policy.tool_names import BUILT_IN_TOOLS
from threadhand_tools.sandbox.system import program

pytestmark = pytest.mark.needs("bwrap", "git", "rg")


def failures(ran):
    return [line.removeprefix("FAIL  ") for line in ran.out.splitlines() if line.startswith("FAIL")]


def write_servers(home, **servers):
    (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


async def test_a_healthy_home_passes_every_check(model, home):
    write_servers(home, lab=lab_entry())
    async with SlackStandIn() as slack, DiscordStandIn() as discord:
        ran = await threadhand("doctor", env=model.env | slack.env | discord.env)
    assert re.findall(r"^ok +(.*?):", ran.out, re.MULTILINE) == [
        *("Settings", "git", "ripgrep", "Sandbox", "Network", "Database", "Endpoint", "Completion", "Tool call"),
        *("Slack bot token", "Slack app token", "Discord token", "Discord intent", "Discord permissions"),
        "MCP server lab",
    ]
    assert ran.err == ""


async def test_a_project_that_cannot_be_fetched_fails(model, home, tmp_path):
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "app.git"], check=True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        far = f"127.0.0.1:{closed.getsockname()[1]}/a.git"
        (home / "config.toml").write_text(
            f'project = "app"\n[projects.app]\nsource = "{tmp_path}"\n[projects.far]\nsource = "http://me:pw@{far}"\n'
            f'[projects.near]\nsource = "file://{tmp_path}/app.git"\n'
            f'[channels.C034GHIJKL]\nproject = "{tmp_path}/gone"\n'
        )
        ran = await threadhand("doctor", env=model.env, code=1)
    gone, unreachable = failures(ran)
    assert gone == f"Project: {tmp_path}/gone is not a folder or a git URL. Correct it in the settings."
    assert unreachable.startswith(f"Project: http://{far} cannot be fetched.") and "me:pw" not in ran.out
    assert f"ok    Project: {tmp_path}\n" in ran.out and f"ok    Project: file://{tmp_path}/app.git\n" in ran.out


@on_forges("github")
async def test_the_forges_token_is_checked_and_serves_to_fetch(model, forge):  # noqa: F811
    env = model.env | forge.env | {"THREADHAND_PROJECT": forge.url, "THREADHAND_FORGE": "github"}
    ran = await threadhand("doctor", env=env)
    assert f"ok    Project: {forge.url}\n" in ran.out and "ok    Forge: " in ran.out and forge.token not in ran.out


async def test_names_that_match_nothing_and_a_replaced_built_in_are_reported(model, home):
    (home / "tools").mkdir()
    (home / "tools/own.py").write_text('def apply_patch(patch: str):\n    "Our own."\n')
    settings = (
        'features_off = ["clok"]\nmin_free_disk_mb = 10_000_000_000\nrules = [{action = "deny", tool = "run_shel"}]'
    )
    (home / "config.toml").write_text(settings)
    ran = await threadhand("doctor", env=model.env, code=1)
    cures = ["features_off names clok. .*clock", "below min_free_disk_mb", "run_shel.*Did you mean run_shell"]
    assert [bool(re.search(*pair)) for pair in zip(cures, failures(ran), strict=True)] == [True] * 3
    assert "warn  Your tools: Your apply_patch keeps its name" in ran.out


async def test_every_fault_is_found_in_one_run_with_its_cure(model, home):
    write_servers(home, gone={"command": "no-such-program"})
    (home / "tools").mkdir()
    (home / "tools/broken.py").write_text("def (")
    (home / "threadhand.db").write_text("not a database" * 100)
    model.respond = lambda request: "I only talk."
    async with SlackStandIn() as slack, DiscordStandIn(message_content=False) as discord:
        slack.scopes.remove("files:read")
        discord.world.roles[discord.world.guild_id]["permissions"] = str(ORDINARY & ~ATTACH)
        env = model.env | slack.env | discord.env | {"SLACK_APP_TOKEN": ""}
        ran = await threadhand("doctor", env=env, code=1)
    cures = [
        "Database: .*threadhand.db",
        "Tool call: .*Choose a model that can call tools",
        "Slack bot token: .*files:read.*reinstall",
        "Slack app token: SLACK_APP_TOKEN is not set",
        "Discord intent: .*Switch on Message Content Intent",
        "Discord permissions: .*lacks Attach Files. Invite it again",
        "Tools: .*broken.py",
        "Tools: MCP server gone: .*no-such-program",
    ]
    for cure, failure in zip(cures, failures(ran), strict=True):
        assert re.match(cure, failure)


@pytest.mark.parametrize(
    ("name", "value", "cure"),
    [
        ("BASE_URL", "{url}", "/v1"),
        ("API_KEY", "sk-wrong-0123456789", "api_key"),
        ("MODEL", "lagre", "Set model to one"),
        ("THREAD_BUDGET", "5", "price = {"),
    ],
)
async def test_a_fault_in_the_model_s_settings_is_named(model, name, value, cure):
    ran = await threadhand("doctor", env=model.env | {f"THREADHAND_{name}": value.format(url=model.url)}, code=1)
    (failure,) = failures(ran)
    assert cure in failure and "sk-wrong" not in ran.out


async def test_each_listed_model_is_checked(model, home):
    (home / "config.toml").write_text('fallback_model = "missing"\n[models.small]')
    ran = await threadhand("doctor", env=model.env, code=1)
    assert "ok    Tool call (small)" in ran.out
    assert [failure.partition(":")[0] for failure in failures(ran)] == ["Completion (missing)"]


async def test_broken_settings_name_their_line(home):
    (home / "config.toml").write_text("\nmodel = large\n")
    assert "line 2" in failures(await threadhand("doctor", code=2))[0]


async def test_tools_gives_source_and_policy_and_why_a_server_is_missing(home):
    write_servers(home, lab=lab_entry(), gone={"command": "no-such-program"})
    (home / "config.toml").write_text('[[rules]]\naction = "deny"\ntool = "write_file"')
    listed, as_json = await asyncio.gather(threadhand("tools"), threadhand("tools", "--json"))
    tools = {tool["name"]: (tool["source"], tool["policy"]) for tool in json.loads(as_json.out)}
    assert (tools["read_file"], tools["write_file"]) == (("built-in", "runs"), ("built-in", "denied"))
    assert ("lab", "asks") in tools.values()
    built_in = {name for name, (source, _) in tools.items() if source == "built-in"}
    assert {"ask_user", "get_datetime"} <= built_in <= BUILT_IN_TOOLS
    assert [line.split()[0] for line in listed.out.splitlines()[1:]] == list(tools)
    assert re.match("MCP server gone: .*no-such-program", listed.err) and as_json.err == listed.err


async def test_a_login_makes_a_guarded_server_work(home):
    with Remote("guarded") as remote:
        write_servers(home, crm={"url": remote.url})
        assert "It has: crm" in (await threadhand("mcp", "login", "nope", code=1)).err
        process = await start("mcp", "login", "crm")
        await process.stdout.readline()
        async with httpx.AsyncClient(follow_redirects=True, timeout=60) as browser:
            await browser.get((await process.stdout.readline()).decode().strip())
        assert b"Logged in to crm" in (await process.communicate())[0]
        assert "crm__revoke" in (await threadhand("tools")).out


async def test_a_login_whose_callback_cannot_be_reached_takes_the_pasted_address(home):
    with Remote("guarded") as remote:
        write_servers(home, crm={"url": remote.url})
        process = await start("mcp", "login", "crm", stdin=PIPE)
        await process.stdout.readline()
        link = (await process.stdout.readline()).decode().strip()
        async with httpx.AsyncClient(timeout=60) as browser:
            ended_on = (await browser.get(link)).headers["location"]
        other_login = ended_on.replace("state=", "state=x")
        process.stdin.write(f"{link}\n{other_login}\n\n '{ended_on}#_' \r\n".encode())
        # Stdin stays open, as a terminal's does.
        out, err = await asyncio.gather(process.stdout.read(), process.stderr.read())
        assert (out.count(b"not this login's answer"), err, await process.wait()) == (2, b"", 0)
        assert b"Logged in to crm" in out


async def test_missing_programs_and_a_cluster_without_postgresql_are_named(model, tmp_path):
    env = model.env | {"PATH": str(tmp_path), "THREADHAND_TEMPORAL_ADDRESS": model.url.removeprefix("http://")}
    hiding = [program("bwrap"), "--dev-bind", "/", "/"]
    for name in ("git", "rg", "bwrap"):
        for path in {Path(folder, name).resolve() for folder in ("/usr/local/bin", "/usr/bin", "/bin")}:
            hiding += ["--ro-bind", "/dev/null", path] if path.exists() else []
    cures = ["apt install git", "apt install ripgrep", "apt install bubblewrap", "PostgreSQL"]
    for cure, failure in zip(cures, failures(await threadhand("doctor", env=env, code=1, under=hiding)), strict=True):
        assert cure in failure
