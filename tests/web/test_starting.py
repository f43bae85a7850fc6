"""`threadhand web` and `demo --web`, as real programs."""

import signal
import subprocess
from asyncio.subprocess import PIPE

import pytest
import tomlkit

from tests.adapters.terminal.user import User
from tests.web.browser import LINK, is_presentable, press, sees, send
from threadhand.cli.web import free_port

pytestmark = pytest.mark.needs("chromium", "bwrap", "git", "python3")


@pytest.fixture
async def user(tmp_path):
    async with User(tmp_path, {"TMPDIR": str(tmp_path)}) as user:
        yield user


async def link_of(process):
    while not (found := LINK.search(line := (await process.stdout.readline()).decode())):
        assert line, await process.stderr.read()
    return found[0]


async def test_the_demo_takes_a_request_to_a_card_a_diff_and_a_branch(user, browser, tmp_path):
    (user.home / "config.toml").write_text("not read [")
    process = await user.start("demo", "--web", stdout=PIPE, stderr=PIPE)
    page = await browser.signed_in(await link_of(process))
    await sees(page, "a script, not an AI")

    await press(page, "Send")
    await sees(page, "share, left_over = divmod")
    await is_presentable(page, "demo")
    await press(page, "Approve")
    await sees(page, "The fix is on a branch")

    (bare,) = tmp_path.glob("threadhand-demo-*/bills.git")
    assert b"+    share, left_over" in subprocess.check_output(["git", "log", "-p", "--branches=threadhand"], cwd=bare)
    process.send_signal(signal.SIGINT)
    _, complaints = await process.communicate()
    assert (process.returncode, b"Traceback" in complaints, bare.exists()) == (0, False, False)


async def test_the_operator_has_the_console_with_no_platform_and_can_sign_everybody_out(user, browser, model):
    (user.home / "config.toml").write_text(tomlkit.dumps(model.settings_for() | {"web_port": free_port()}))
    page = await browser.signed_in(await link_of(await user.start("web", stdout=PIPE, stderr=PIPE)))
    model.script("Hello, operator.")
    await send(page, "hello")
    await sees(page, "Hello, operator.")

    second = await browser.signed_in(LINK.search((await user.run("web")).out)[0])
    await second.goto(page.url)
    await sees(second, "Hello, operator.")
    assert (await user.run("web", "--sign-out")).code == 0
    await page.reload()
    await sees(page, "You are not signed in")
