"""Which of a forge trigger's answers may be posted without a card."""

from types import SimpleNamespace

import pytest

from threadhand.features.triggers.polled import _keeps_to_the_project
from threadhand.session.events import Finished
from threadhand.settings.schema import Settings


@pytest.mark.parametrize(
    ("tool", "outcome", "hosts", "settings", "keeps"),
    [
        ("run_shell", "ok", (), {}, True),
        ("run_shell", "ok", ("wiki.example.test",), {}, False),
        ("run_shell", "ok", (), {"sandbox": "off"}, False),
        ("screenshot", "ok", (), {"sandbox_network": True}, False),
        ("read_file", "ok", (), {"sandbox": "off"}, True),
        ("crm_lookup", "failed", (), {}, False),
    ],
)
def test_a_call_keeps_to_the_project_only_if_it_could_see_nothing_else(tmp_path, tool, outcome, hosts, settings, keeps):
    result = Finished("3.0", outcome, "", hosts_reached=hosts)
    call = SimpleNamespace(name=tool, cards=[], started=True, result=result, process_end=None)
    assert _keeps_to_the_project(call, Settings(home=tmp_path, **settings)) is keeps
