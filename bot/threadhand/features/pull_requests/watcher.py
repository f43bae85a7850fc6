"""Reads a thread's pull request, and keeps the thread's message about it up to date."""

import logging
import time
from dataclasses import replace

from cachetools import LRUCache

from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import record, wording
from threadhand.features.pull_requests.clients import ForgeClients, ProjectAccess
from threadhand.features.pull_requests.events import ForgeEvents
from threadhand.features.pull_requests.fixes import Fixes, Observation
from threadhand.features.pull_requests.forge import ForgeError, PullRequest
from threadhand.features.pull_requests.location import ForgeProject, locate
from threadhand.features.pull_requests.own_comments import by_others
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.host import Host
from threadhand.session.journal import Journal
from threadhand_tools.text.secrets import mask

log = logging.getLogger(__name__)

WATCH_DAYS = 30
"""Counted from the newest publish."""
OPENING_SECONDS = 600
"""How long a pull request is looked for, when the bot could not tell whether it had been opened."""
TESTING_SECONDS = 15
QUIET_FAILURES = 5
"""An outage is reported once so many polls in a row have failed."""


class Watcher:
    def __init__(
        self, host: Host, clients: ForgeClients, store: PullRequests, events: ForgeEvents, people: ForgePeople
    ) -> None:
        self._host = host
        self._clients = clients
        self._store = store
        self._events = events
        self._fixes = Fixes(host, store, people)
        self._settled: LRUCache[tuple[str, str], tuple[int | None, int]] = LRUCache(10_000)
        """For each watch with nothing to do: a digest of what the poll saw, and where the log stood."""
        self._unmergeable_since: LRUCache[object, float] = LRUCache(10_000)
        self._failures: LRUCache[tuple[str, str], int] = LRUCache(10_000)

    async def show_last_update(self, watch: Watch) -> None:
        """The last update for a watch that a new pull request replaces, so that a merge is still announced."""
        if not (watch.is_open and watch.number):
            return
        journal = await self._host.journals.open(watch.thread.session)
        try:
            if project := locate(self._host.settings, watch.source):
                seen = await self._observe(self._clients.access(self._host.settings, project), watch)
                await self._show_ending(journal, seen, "No longer watched: this thread has a newer pull request.")
        except (ForgeError, UsageProblem) as error:
            log.warning("The earlier pull request of %s could not be read: %s", watch.branch, error)

    async def poll(self, watch: Watch) -> Observation | None:
        """None unless the pull request was read and is still watched."""
        is_old, seen = time.time() - watch.published_at > WATCH_DAYS * 86_400, None
        if project := locate(self._host.settings, watch.source):
            access = self._clients.access(self._host.settings, project)
            try:
                if watch.number:
                    seen = await self._update(access, watch, is_old=is_old)
                else:
                    await self._look_up(access, watch)
            except ForgeError as error:
                await self._report_failure(project, watch, error)
        if is_old:
            await self._end(watch)
        return seen

    async def _look_up(self, access: ProjectAccess, watch: Watch) -> None:
        """For a pull request that was being opened when the bot died, or when the forge stopped answering."""
        if pull := await access.client.find(watch.branch):
            url = wording.url_of(access.project, pull.number)
            await self._store.save_if_unchanged(replace(watch, number=pull.number, url=url))
        elif time.time() - watch.published_at > OPENING_SECONDS:
            await self._end(watch)

    async def _update(self, access: ProjectAccess, watch: Watch, *, is_old: bool) -> Observation | None:
        seen, key = await self._observe(access, watch), (watch.thread.session, watch.folder)
        # Folding a log costs more than a poll. So while neither the forge nor the log has news, it stays closed.
        digest = hash((watch.version, seen.pull, tuple(seen.checks), tuple(seen.reviews)))
        settled, seq = self._settled.get(key, (None, 0))
        if settled == digest and not is_old and not await self._host.store.log.read(watch.thread.session, seq):
            return seen
        self._settled.pop(key, None)
        journal = await self._host.journals.open(watch.thread.session)
        await self._report_recovery(journal, access.project, watch)
        if seen.pull.state != "open" or is_old:
            await self._show_ending(journal, seen, f"No longer watched: nothing was published for {WATCH_DAYS} days.")
            await self._end(watch)
            return None
        seq = journal.state.seq
        left = [each for each in seen.reviews if not await self._events.starts_a_run(access, seen.pull, each)]
        footer, is_waiting = await self._fixes.follow_up(access.client, journal, replace(seen, reviews=left))
        await self._show_status(journal, seen, footer)
        if not watch.has_others_commits and seen.pull.head not in (watch.pushed_head, watch.replaced_head):
            await self._store.save_if_unchanged(replace(watch, has_others_commits=True))
        if not is_waiting:
            self._settled[key] = digest, seq
        return replace(seen, is_unsettled=seen.is_unsettled or is_waiting)

    async def _end(self, watch: Watch) -> None:
        await self._store.save_if_unchanged(replace(watch, is_open=False))

    async def _observe(self, access: ProjectAccess, watch: Watch) -> Observation:
        pull = await access.client.pull_request(watch.number)
        checks, comments = await access.client.checks(pull), await access.client.comments(pull)
        others = await by_others(self._store, access.project, pull, comments)
        reviews = [comment for comment in others if await access.is_by_writer(comment)]
        is_unsure = access.project.forge == "gitea" and not self._has_lasted(watch, pull)
        pull = replace(pull, has_conflicts=pull.has_conflicts and not is_unsure)
        return Observation(watch, access.project, pull, checks, reviews, is_unsure)

    def _has_lasted(self, watch: Watch, pull: PullRequest) -> bool:
        """Gitea says the same of a pull request with conflicts as of one that it is testing after a push."""
        key = (watch.source, pull.number, pull.head)
        if not pull.has_conflicts:
            self._unmergeable_since.pop(key, None)
            return True
        return time.monotonic() - self._unmergeable_since.setdefault(key, time.monotonic()) >= TESTING_SECONDS

    async def _show_status(self, journal: Journal, seen: Observation, footer: str) -> None:
        text = wording.status_message(seen.project, seen.pull, seen.checks, seen.reviews, footer)
        await record.show(journal, seen.watch, "status", text)

    async def _show_ending(self, journal: Journal, seen: Observation, if_still_open: str) -> None:
        is_open = seen.pull.state == "open"
        await self._show_status(journal, seen, if_still_open if is_open else "")
        if not is_open:
            # An edit notifies nobody, so the end is a message of its own.
            await record.show(journal, seen.watch, seen.pull.state, wording.ending_message(seen.project, seen.pull))

    async def _report_failure(self, project: ForgeProject, watch: Watch, error: ForgeError) -> None:
        key = (watch.thread.session, watch.folder)
        self._settled.pop(key, None)
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        if failures == 1:
            log.warning("The pull request of %s could not be polled: %s", watch.branch, error)
        is_brief_outage = error.is_temporary and error.status != 429 and failures < QUIET_FAILURES
        if watch.number and not is_brief_outage:
            reason = mask(str(error), self._host.secrets)
            text = f"⚠️ I cannot check {wording.link_to(project, watch.number)} now, and will keep trying. {reason}"
            await record.show(await self._host.journals.open(watch.thread.session), watch, "problem", text)

    async def _report_recovery(self, journal: Journal, project: ForgeProject, watch: Watch) -> None:
        self._failures.pop((journal.session, watch.folder), None)
        if record.shown(journal.state, watch, "problem"):
            await record.show(journal, watch, "problem", f"I can check {wording.link_to(project, watch.number)} again.")
