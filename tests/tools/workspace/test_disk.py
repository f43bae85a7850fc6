import asyncio

from tools.workspace.disk import locked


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
