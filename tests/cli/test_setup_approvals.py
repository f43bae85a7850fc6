"""Enter takes each recommendation of the step on approvals."""

import pytest

from tests.cli.programs import PROGRAM, in_terminal
from threadhand.settings.loading import load_settings

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap", "nsenter")]

MODEL = 'model = "small"\nbase_url = "http://model.test/v1"\n'
PRICE = "price = { input = 1, output = 2 }\n"


async def skip_to_approvals(terminal):
    for _ in range(3):
        await terminal.answer("[y/N]")


async def test_enter_takes_contained_the_package_hosts_and_a_budget(home, tmp_path):
    (tmp_path / "uv").symlink_to(PROGRAM.with_name("uv"))
    (home / "config.toml").write_text(f'{MODEL}{PRICE}allowed_hosts = ["*.example.com"]')
    env = {"PATH": str(tmp_path), "UV_DEFAULT_INDEX": "https://me:hunter2@10.1.2.3:8443/simple"}
    async with in_terminal("setup", env=env) as terminal:
        await skip_to_approvals(terminal)
        await terminal.answer("Use contained with the allow-list? It is recommended. [Y/n]")
        await terminal.shows("10.1.2.3:8443  uv")
        await terminal.answer("Let commands download from these?")
        await terminal.answer("is at 10.1.2.3, which is not public")
        await terminal.answer("US dollars", "-3")
        await terminal.shows("Write an amount above 0")
        await terminal.answer("US dollars")
        assert await terminal.ends() == 0
    settings = load_settings()
    assert (settings.approval_mode, settings.sandbox_network, settings.daily_budget) == ("contained", "allowlist", 20)
    assert settings.allowed_hosts == ("*.example.com", "10.1.2.3:8443")
    assert list(map(str, settings.private_networks)) == ["10.1.2.3/32"]
    assert "hunter2" not in terminal.screen


async def test_enter_keeps_an_earlier_no_and_sets_no_budget_that_would_stop_the_bot(home, tmp_path):
    (home / "config.toml").write_text(MODEL)
    for question, answer in (("recommended. [Y/n]", "n"), ("recommended. [y/N]", "")):
        async with in_terminal("setup", env={"PATH": str(tmp_path)}) as terminal:
            await skip_to_approvals(terminal)
            await terminal.answer(question, answer)
            await terminal.shows("No budget can be set yet")
            assert await terminal.ends() == 0
    assert (load_settings().approval_mode, load_settings().has_budget) == ("manual", False)
