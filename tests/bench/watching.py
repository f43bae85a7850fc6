"""What watched pull requests cost while nothing happens to them."""

import asyncio
import time

from tests.bench.machine import cpu_seconds
from tests.bench.report import Report
from tests.bench.served import served
from tests.bench.sizes import FULL
from tests.standins.forge.github import GitHubStandIn
from threadhand.features.pull_requests import ForgeSettings
from threadhand.features.pull_requests.polling import MAX_SKIPPED
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.session.events import Person
from threadhand.session.log import Thread

POLL_SECONDS = 0.3


async def watching(sizes):
    """Watched pull requests"""
    count, report = 500 if sizes == FULL else 3, Report()
    async with served("Slack", "unpaced") as team, GitHubStandIn(team.home.parent) as forge:
        await forge.commit("main", {"a.txt": "a\n"})
        head = await forge.commit("topic", {"a.txt": "b\n"})
        await forge.set_check(head, "tests", "passed")
        team.environ |= forge.env
        await team.start(**forge.settings, forge_poll_seconds=POLL_SECONDS)

        async def watch_all(store):
            for number in range(1, count + 1):
                forge.add_pull("A change", "", "topic", "main", False)
                thread, yesterday = Thread("slack", team.channel.channel, f"1.{number}"), time.time() - 86_400
                watch = Watch(thread, forge.url, "topic", Person(team.dana, "dana"), yesterday, 0, number, head)
                await PullRequests(store.database).save(watch)
            return True

        async def read_again():
            """Waits for the next poll of the last pull request."""
            forge.exchanges.clear()
            while not forge.requests(f"/pulls/{count}$"):
                await asyncio.sleep(0.2)

        await team.stored(watch_all)
        await read_again()
        await read_again()
        before = cpu_seconds(team.bot.process.pid)
        await read_again()
        assert len(forge.requests(r"/pulls/\d+$")) >= count - 1
        seconds = cpu_seconds(team.bot.process.pid) - before
        assert not team.model.requests
    # One cycle reads each pull request once. It is run faster than the default interval, and scaled back.
    share = seconds / ((MAX_SKIPPED + 1) * ForgeSettings().forge_poll_seconds)
    report.at_most(f"{count} quiet pull requests use at most 2% of a core, and no model call", share * 100, 2, "%")
    return report
