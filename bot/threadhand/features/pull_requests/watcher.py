"""Polls each thread's pull request, and keeps the thread's message about it up to date."""

import logging
import time
from dataclasses import replace

from cachetools import LRUCache, TTLCache

from threadhand.errors import Problem, UsageProblem
from threadhand.features.pull_requests import record, wording
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.fixes import Fixes, Observation
from threadhand.features.pull_requests.forge import Comment, ForgeClient, ForgeError, PullRequest
from threadhand.features.pull_requests.location import ForgeProject, locate
from threadhand.features.pull_requests.own_comments import by_others
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.host import Host
from threadhand.session.journal import Journal
from threadhand_tools.text.secrets import mask

log = logging.getLogger(__name__)

WATCH_DAYS = 30
"""Counted from the newest publish."""
OPENING_SECONDS = 600
"""How long a pull request is looked for, when the bot could not tell whether it had been opened."""
PERMISSION_SECONDS = 300
QUIET_FAILURES = 5
"""An outage is reported once so many polls in a row have failed."""


class Watcher:
    def __init__(self, host: Host, clients: ForgeClients, store: PullRequests) -> None:
        self._host = host
        self._clients = clients
        self._store = store
        self._fixes = Fixes(host, store)
        self._reviewers: TTLCache[object, bool] = TTLCache(10_000, PERMISSION_SECONDS)
        self._failures: LRUCache[str, int] = LRUCache(10_000)

    async def poll_all(self) -> None:
        """One pull request after another, since GitHub asks for no concurrent requests."""
        try:
            watches = await self._store.open_watches()
        except Problem as problem:
            log.warning("The pull requests could not be polled: %s", problem)
            return
        for watch in watches:
            try:
                await self._poll(watch)
            except Problem as problem:
                log.warning("The pull request of %s could not be polled: %s", watch.branch, problem)
            except Exception:
                log.exception("Polling the pull request of %s failed", watch.branch)

    async def show_last_update(self, watch: Watch) -> None:
        """The last update for a watch that a new pull request replaces, so that a merge is still announced."""
        if not (watch.is_open and watch.number):
            return
        journal = await self._host.journals.open(watch.thread.session)
        try:
            if project := locate(self._host.settings, watch.source):
                seen = await self._observe(self._clients.get(self._host.settings, project), project, watch)
                await self._show_ending(journal, seen, "No longer watched: this thread has a newer pull request.")
        except (ForgeError, UsageProblem) as error:
            log.warning("The earlier pull request of %s could not be read: %s", watch.branch, error)

    async def _poll(self, watch: Watch) -> None:
        is_old = time.time() - watch.published_at > WATCH_DAYS * 86_400
        if project := locate(self._host.settings, watch.source):
            client = self._clients.get(self._host.settings, project)
            journal = await self._host.journals.open(watch.thread.session)
            try:
                if watch.number:
                    await self._update(client, project, journal, watch, is_old=is_old)
                else:
                    await self._look_up(client, watch)
            except ForgeError as error:
                await self._report_failure(journal, project, watch, error)
            else:
                await self._report_recovery(journal, project, watch)
        if is_old:
            await self._end(watch)

    async def _look_up(self, client: ForgeClient, watch: Watch) -> None:
        """For a pull request that was being opened when the bot died, or when the forge stopped answering."""
        if pull := await client.find(watch.branch):
            await self._store.save_if_unchanged(replace(watch, number=pull.number))
        elif time.time() - watch.published_at > OPENING_SECONDS:
            await self._end(watch)

    async def _update(
        self, client: ForgeClient, project: ForgeProject, journal: Journal, watch: Watch, *, is_old: bool
    ) -> None:
        seen = await self._observe(client, project, watch)
        if seen.pull.state == "open" and not is_old:
            await self._show_status(journal, seen, await self._fixes.follow_up(client, journal, seen))
            if not watch.has_others_commits and seen.pull.head not in (watch.pushed_head, watch.replaced_head):
                await self._store.save_if_unchanged(replace(watch, has_others_commits=True))
        else:
            await self._show_ending(journal, seen, f"No longer watched: nothing was published for {WATCH_DAYS} days.")
            await self._end(watch)

    async def _end(self, watch: Watch) -> None:
        await self._store.save_if_unchanged(replace(watch, is_open=False))

    async def _observe(self, client: ForgeClient, project: ForgeProject, watch: Watch) -> Observation:
        pull = await client.pull_request(watch.number)
        checks = await client.checks(pull)
        return Observation(watch, project, pull, checks, await self._reviews(client, project, pull))

    async def _reviews(self, client: ForgeClient, project: ForgeProject, pull: PullRequest) -> list[Comment]:
        reviews = []
        for comment in await by_others(self._store, project, pull, await client.comments(pull)):
            person = (project, comment.author, comment.by_writer)
            is_reviewer = self._reviewers.get(person)
            if is_reviewer is None:
                is_reviewer = self._reviewers[person] = await client.is_reviewer(comment)
            if is_reviewer:
                reviews.append(comment)
        return reviews

    async def _show_status(self, journal: Journal, seen: Observation, footer: str) -> None:
        text = wording.status_message(seen.project, seen.pull, seen.checks, seen.reviews, footer)
        await record.show(journal, seen.watch, "status", text)

    async def _show_ending(self, journal: Journal, seen: Observation, if_still_open: str) -> None:
        is_open = seen.pull.state == "open"
        await self._show_status(journal, seen, if_still_open if is_open else "")
        if not is_open:
            # An edit notifies nobody, so the end is a message of its own.
            await record.show(journal, seen.watch, seen.pull.state, wording.ending_message(seen.project, seen.pull))

    async def _report_failure(self, journal: Journal, project: ForgeProject, watch: Watch, error: ForgeError) -> None:
        failures = self._failures[journal.session] = self._failures.get(journal.session, 0) + 1
        if failures == 1:
            log.warning("The pull request of %s could not be polled: %s", watch.branch, error)
        is_brief_outage = error.is_temporary and error.status != 429 and failures < QUIET_FAILURES
        if watch.number and not is_brief_outage:
            reason = mask(str(error), self._host.secrets)
            text = f"⚠️ I cannot check {wording.link_to(project, watch.number)} now, and will keep trying. {reason}"
            await record.show(journal, watch, "problem", text)

    async def _report_recovery(self, journal: Journal, project: ForgeProject, watch: Watch) -> None:
        self._failures.pop(journal.session, None)
        if record.shown(journal.state, watch, "problem"):
            await record.show(journal, watch, "problem", f"I can check {wording.link_to(project, watch.number)} again.")
