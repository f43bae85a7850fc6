"""Wakes the agent for a failed check, a conflict or a review."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from threadhand.conversations.actor import FrontEnd
from threadhand.errors import Refusal
from threadhand.features.pull_requests import ForgeSettings, record, wording
from threadhand.features.pull_requests.forge import Check, Comment, ForgeClient, ForgeError, PullRequest
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.host import Host
from threadhand.policy.permissions import policy_for, thread_settings
from threadhand.session.events import CommandQueued, Event, Person, SettingChanged, Stopped
from threadhand.session.journal import Journal
from threadhand_tools.text.secrets import mask

SETTLE_SECONDS = 600
"""A failure waits this long for the checks that still run, so that one fix can cover them all."""
MAX_LOGS = 3
LOGS_CHARACTERS = 10_000
COMMENTS_CHARACTERS = 14_000


@dataclass(frozen=True)
class Observation:
    """A pull request as one poll found it."""

    watch: Watch
    project: ForgeProject
    pull: PullRequest
    checks: Sequence[Check]
    reviews: Sequence[Comment]
    """Only what people with write access wrote."""
    is_unsettled: bool
    """Time alone may change what is to be done, so the next poll must not be put off."""


@dataclass(frozen=True)
class Work:
    """What one fix is to mend."""

    head: str
    failed: Sequence[Check]
    comments: Sequence[Comment]
    has_conflicts: bool

    @property
    def causes(self) -> list[str]:
        of_head = {"checks": self.failed, "conflict": self.has_conflicts}
        return [comment.id for comment in self.comments] + [f"{kind}-{self.head}" for kind in of_head if of_head[kind]]

    @property
    def description(self) -> str:
        kinds = {"a failed check": self.failed, "a conflict": self.has_conflicts, "a review": self.comments}
        return " and ".join(kind for kind in kinds if kinds[kind])


class Fixes:
    def __init__(self, host: Host, store: PullRequests, people: ForgePeople) -> None:
        self._host = host
        self._store = store
        self._people = people
        self._first_failed_at: LRUCache[str, float] = LRUCache(1_000)
        self._log_read_to: LRUCache[tuple[str, int], tuple[int, str]] = LRUCache(1_000)
        """For each session and publish: the last entry that was read, and any reason found there to end the fixes."""

    async def follow_up(self, client: ForgeClient, journal: Journal, seen: Observation) -> tuple[str, bool]:
        """Starts a fix if one is due. Returns the status message's line about fixes, and whether one is waiting."""
        watch, limit = seen.watch, self._host.settings.of(ForgeSettings).max_fix_rounds
        if not limit:
            return "", False
        if reason := await self._reason_fixes_are_off(journal, watch):
            return f"Automatic fixes are off: {reason}.", False
        past = record.past_fixes(journal.state, watch)
        handled = {*watch.known_comments, *(cause for causes in past for cause in causes)}
        is_current = seen.pull.head != watch.replaced_head
        failed = [check for check in seen.checks if check.state == "failed"]
        failed = failed if is_current and f"checks-{seen.pull.head}" not in handled else []
        work = Work(
            seen.pull.head,
            failed if failed and self._have_settled(seen) else [],
            [each for each in seen.reviews if each.id not in handled and _asks_for_work(each)],
            is_current and seen.pull.has_conflicts and f"conflict-{seen.pull.head}" not in handled,
        )
        rounds, is_waiting = len(past), bool(failed or work.causes)
        # During a request, a new message would steer it.
        if work.causes and not journal.state.active:
            link = wording.link_to(seen.project, watch.number)
            if rounds >= limit:
                text = f"⏸️ {link} needs more work, but I have stopped after {rounds} automatic fix(es) "
                await record.show(journal, watch, "limit", text + "(`max_fix_rounds`). Mention me to go on.")
                is_waiting = False
            elif await self._start(client, journal, seen, work):
                rounds += 1
        return f"Automatic fixes: {rounds} of {limit}" if rounds else "", is_waiting

    async def _reason_fixes_are_off(self, journal: Journal, watch: Watch) -> str:
        """Empty unless somebody has ended the fixes since the newest publish. Each entry of the log is read once."""
        publish = (journal.session, watch.published_seq)
        through, reason = self._log_read_to.get(publish, (watch.published_seq, ""))
        if not reason and through < journal.state.seq:
            for entry in await self._host.store.log.read(journal.session, through):
                through, reason = entry.seq, reason or _ends_follow_up(entry.event)
            self._log_read_to[publish] = through, reason
        return reason or ("the thread is muted" if journal.state.choice("muted") else "")

    def _have_settled(self, seen: Observation) -> bool:
        waited = time.monotonic() - self._first_failed_at.setdefault(seen.pull.head, time.monotonic())
        return waited >= SETTLE_SECONDS or all(check.state != "pending" for check in seen.checks)

    async def _start(self, client: ForgeClient, journal: Journal, seen: Observation, work: Work) -> bool:
        watch, host, what = seen.watch, self._host, work.description
        label, link = seen.project.label(watch.number), wording.link_to(seen.project, watch.number)
        request = (
            f"(Sent automatically.) This thread's pull request {label} in {seen.project.path} has {what}, quoted "
            "below. Fix what belongs to this change, and publish. If nothing should change, say why."
        )
        try:
            actor = await host.actor_for(watch.requester, watch.thread, via="forge")
        except Refusal:
            name = wording.literal(watch.requester.name)
            text = f"⏸️ {link} has {what}, but I can no longer act for {name}. Mention me to take it over."
            await record.show(journal, watch, "access", text)
            return False
        settings = thread_settings(host.settings, watch.thread, journal.state)
        may_read = policy_for(settings, journal.state, (), "").may_read
        quoted = [
            *_quote_comments(work.comments, may_read),
            *await self._quote_failures(client, seen.pull, work.failed),
        ]
        reviewers = await self._known_authors(actor.front_end, seen.project, work.comments)
        if work.has_conflicts:
            quoted.append(f"It cannot be merged until origin/{seen.pull.target} is merged into it.")

        # The forge may have been slow. A publish or a Stop in the meantime makes this poll's findings stale.
        await journal.refresh()
        is_republished = (await self._store.of_thread(journal.session)).get(watch.folder) != watch
        if is_republished or journal.state.active or await self._reason_fixes_are_off(journal, watch):
            return False
        topic = f"round:{len(record.past_fixes(journal.state, watch)) + 1}"
        await record.show(journal, watch, topic, f"🔧 {link} has {what}, so I am looking into it.")
        key, material = record.fix_key(watch, work.causes), "\n\n".join(quoted)
        return await host.submit(actor, watch.thread, request, key=key, quoted=material, coauthors=reviewers)

    async def _known_authors(
        self, front_end: FrontEnd, project: ForgeProject, comments: Sequence[Comment]
    ) -> list[Person]:
        one_each = {comment.author: comment for comment in comments}.values()
        ids = [id for comment in one_each for id in await self._people.ids_of(comment, project)]
        return [Person(id, await front_end.name_of(id)) for id in ids if front_end.is_own_id(id)]

    async def _quote_failures(self, client: ForgeClient, pull: PullRequest, failed: Sequence[Check]) -> list[str]:
        secrets = self._host.secrets
        parts = []
        for check in failed[:MAX_LOGS]:
            try:
                log = mask(await client.log(pull, check), secrets)
            except ForgeError as error:
                if error.status == 429:
                    raise
                log = f"(The log could not be read. {error})"
            ending = wording.end_of(log, LOGS_CHARACTERS // min(len(failed), MAX_LOGS))
            heading = f"Check on {pull.head[:12]}, {wording.describe_check(check, longest=1_000)}"
            parts.append(f"{heading}\nThe end of its log:\n{ending}" if ending else heading)
        if more := failed[MAX_LOGS:]:
            parts.append(f"{len(more)} more check(s) failed. The pull_request tool lists them.")
        return parts


def _asks_for_work(comment: Comment) -> bool:
    if comment.resolved or comment.verdict == "approved":
        return False
    return bool(comment.text.strip() or comment.verdict)


def _ends_follow_up(event: Event) -> str:
    match event:
        case Stopped() | CommandQueued(errand="stop"):
            return "somebody stopped them, until the next publish"
        case SettingChanged(key="muted", value=value) if value:
            return "the thread was muted"
    return ""


def _quote_comments(comments: Sequence[Comment], may_read: Callable[[str], bool]) -> list[str]:
    parts: list[str] = []
    room = COMMENTS_CHARACTERS
    for index, comment in enumerate(comments):
        described = wording.describe_comment(comment, may_read)
        room -= len(described) + 2
        if room < 0:
            return [*parts, f"{len(comments) - index} more comment(s). Read them with the pull_request tool."]
        parts.append(described)
    return parts
