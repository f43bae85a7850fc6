import pytest

from threadhand_tools.locks import try_lock


@pytest.mark.parametrize("name", [".", "new/file.lock"])
def test_a_lock_has_one_holder_at_a_time(tmp_path, name):
    with try_lock(tmp_path / name) as first, try_lock(tmp_path / name) as second:
        assert (first, second) == (True, False)
    with try_lock(tmp_path / name) as third:
        assert third
