from dataclasses import replace

from tests.models.conftest import READ


async def test_a_changed_tool_or_prompt_is_sent_at_once(server, start, provider):
    talk = start(provider)
    server.script("One.", "Two.", "Three.")
    await talk.say()
    talk.tools = (replace(READ, description="Reads aloud."),)
    await talk.say()
    talk.system = "Be kind."
    await talk.say()
    sent = [("Reads aloud." in str(each.body), "Be kind." in str(each.body)) for each in server.requests]
    assert sent == [(False, False), (True, False), (True, True)]
