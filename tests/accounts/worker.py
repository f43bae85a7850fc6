"""A process that says when it is ready, and then replaces the refused token that it is sent."""

import asyncio
import sys

from tests.accounts.people import opened_accounts


async def main():
    async with opened_accounts() as accounts:
        provider = accounts.providers()["notes"]
        await accounts.token(sys.argv[1], provider)
        print("ready", flush=True)
        refused = input()
        print(*await asyncio.gather(*(accounts.token(sys.argv[1], provider, refused=refused) for _ in range(3))))


asyncio.run(main())
