import pytest

from tests.stories.unattended import approved, make_due
from threadhand.adapters.slack import directory


@pytest.mark.only_on("slack", "discord")
async def test_the_schedule_of_a_deactivated_person_stops_though_their_id_is_listed(team, monkeypatch):
    monkeypatch.setattr(directory, "ACCOUNT_FRESH_SECONDS", 0)
    await team.start()
    asked, _, daily = await approved(team, cron="0 9 * * *", prompt="Check the tide.")
    await team.published(asked)
    requests = len(team.model.requests)
    team.chat.deactivate(team.dana)
    await make_due(team, daily.id)
    await team.sees(asked, "does not have access", seconds=20)
    assert len(team.model.requests) == requests
