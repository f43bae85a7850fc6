from types import SimpleNamespace

from threadhand_tools import backoff


def test_delays_double_until_a_try_has_lasted(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(backoff, "time", clock)
    pauses, delays = backoff.Backoff(first=1, longest=60, steady=5), []
    for lasted, asked in [(0, None), (0, None), (4, 30), (0, None), (6, None), (0, None)]:
        clock.now += lasted
        delays.append(pauses.next_delay(at_least=asked))
        clock.now += delays[-1]
    assert delays == [1, 2, 30, 8, 1, 2]
