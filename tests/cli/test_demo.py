import pytest

from tests.adapters.terminal.user import User

CHOICE = "Your choice:"
pytestmark = pytest.mark.needs("python3")


@pytest.fixture
async def user(tmp_path):
    async with User(tmp_path, {"TMPDIR": str(tmp_path)}) as user:
        yield user


async def test_with_no_terminal_it_approves_for_itself_and_leaves_nothing_behind(user):
    (user.home / "config.toml").write_text("not read [")

    ran = await user.run("demo")

    assert ran.code == 0
    assert "a script, not an AI" in ran.err
    assert "the demo plays the approver" in ran.err
    assert ran.err.index("FAILED (failures=1)") < ran.err.index("│ OK")
    assert "The tests pass** (2 ran)" in ran.out
    assert "threadhand setup" in ran.out
    assert [path.name for path in (*user.folder.iterdir(), *user.home.iterdir())] == ["config.toml"]


async def test_after_a_rejected_edit_it_claims_no_fix(user):
    terminal = await user.terminal("demo")

    await terminal.answers(CHOICE, "y")
    await terminal.sees("+    share, left_over")
    await terminal.answers(CHOICE, "n")
    await terminal.answers("Reason", "")
    await terminal.sees("You rejected that. I have not changed bill.py")

    assert await terminal.exit_code() == 0
    assert "tests pass" not in terminal.text


async def test_after_an_edited_test_command_it_claims_no_pass(user):
    terminal = await user.terminal("demo")

    await terminal.answers(CHOICE, "y")
    await terminal.sees("+    share, left_over")
    await terminal.answers(CHOICE, "y")
    await terminal.sees("Now the tests")
    await terminal.answers(CHOICE, "e")
    await terminal.answers("command: python3", "\x15echo OK")
    await terminal.answers("cwd", "")
    await terminal.answers("timeout", "")
    await terminal.answers("writes", "")
    await terminal.answers("notify (optional)", "")
    await terminal.sees("I cannot say whether")

    assert await terminal.exit_code() == 0
