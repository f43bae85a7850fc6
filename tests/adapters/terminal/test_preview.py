import pytest

from tests.adapters.terminal.test_chat import CHOICE, CTRL_D, PROMPT
from tests.stories.test_preview import LINK, expired, serving, visit


@pytest.mark.slow
@pytest.mark.needs("bwrap", "nsenter")
async def test_a_preview_serves_while_the_chat_waits_at_its_prompt(user, model):
    (user.home / "config.toml").write_text('approval_mode = "auto"\nsandbox_network = "allowlist"\n')
    model.script(*serving(3000, "mine"), "Have a look.")
    terminal = await user.terminal("chat")
    await terminal.answers(PROMPT, "Show me")
    await terminal.answers(CHOICE, "y")
    await terminal.sees("Done")
    await terminal.sees(PROMPT)
    link = LINK.search(terminal.text)[0]
    assert await visit(link) == "mine"
    terminal.types(CTRL_D)
    assert await terminal.exit_code() == 0
    assert await expired(link)
