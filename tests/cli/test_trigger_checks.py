from threadhand.features.triggers.checks import check as check_triggers
from threadhand.settings.schema import Settings

HOOK = {"owner": "U012ABCDEF", "channel": "C034GHIJKL", "prompt": "Look.", "secret_env": "HOOK"}


async def test_doctor_says_why_a_webhook_cannot_be_called(tmp_path):
    async def found(secret, **settings):
        settings = Settings(home=tmp_path, triggers={"ci": HOOK}, environ={"HOOK": secret}, **settings)
        (finding,) = await check_triggers(settings)
        return f"{finding.state} {finding.detail}"

    assert await found("long enough for a secret") == "failed No webhook can arrive. Set webhook_port."
    assert (await found("short", webhook_port=8090)).startswith("failed Put a secret of at least 12 characters in HOOK")
    assert await found("long enough for a secret", webhook_port=8090) == "ok POST /hooks/ci on 127.0.0.1:8090"
