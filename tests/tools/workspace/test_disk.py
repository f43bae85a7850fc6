import asyncio

from threadhand_tools.locks import locked
from threadhand_tools.workspace import disk
from threadhand_tools.workspace.disk import leased


async def test_whoever_waits_for_a_lock_gets_it_once_it_is_broken(tmp_path):
    async def wait_for_it():
        async with locked(tmp_path / "lock"):
            return "got it"

    async with locked(tmp_path / "lock"):
        waiter = asyncio.create_task(wait_for_it())
        await asyncio.sleep(0.05)
        assert not waiter.done()
        (tmp_path / "lock").unlink()
        async with asyncio.timeout(30):
            assert await waiter == "got it"


async def test_a_lease_is_taken_from_a_holder_that_stops_renewing_it(tmp_path, monkeypatch):
    async def take_over():
        async with leased(tmp_path / "lock") as is_held:
            return is_held()

    async with leased(tmp_path / "lock") as is_held:
        await asyncio.sleep(0)  # The holder renews once, and next in three seconds.
        assert is_held()
        monkeypatch.setattr(disk, "LEASE_SECONDS", 0.05)
        async with asyncio.timeout(30):
            assert await take_over()
        assert not is_held()
