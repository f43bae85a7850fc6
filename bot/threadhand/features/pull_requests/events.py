"""What happens on a forge that a trigger can start a run for: a mention of the bot, or a new pull request."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

from threadhand.errors import Problem
from threadhand.features.pull_requests import ForgeSettings, description, markup, own_comments, wording
from threadhand.features.pull_requests.clients import ForgeClients, ProjectAccess
from threadhand.features.pull_requests.forge import Comment, ForgeError, Issue, PullRequest
from threadhand.features.pull_requests.location import ForgeProject
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.features.pull_requests.store import PullRequests
from threadhand.host import Host
from threadhand.outside_events import Asking, Listener, OutsideEvent
from threadhand_tools.text.secrets import mask

OWN_NAME = "threadhand"
MAX_QUOTED = 12_000
MAX_SILENCE_SECONDS = 3_600
"""A listener that is this late for its next poll counts as removed."""


class ForgeEvents:
    """An `EventSource`. An event's place is `#12` for an issue, and `!12` for a pull request."""

    def __init__(self, host: Host, clients: ForgeClients, store: PullRequests, people: ForgePeople) -> None:
        self._host, self._clients, self._store, self._people = host, clients, store, people
        self._listeners: dict[tuple[str, str], tuple[Listener, float]] = {}
        """For mentions, by the project's URL and the listener's name: the listener, and until when it counts."""

    @property
    def poll_seconds(self) -> float:
        return self._host.settings.of(ForgeSettings).forge_poll_seconds

    async def since(self, kind: str, source: str, after: float, listener: Listener) -> list[OutsideEvent]:
        try:
            access = self._clients.for_source(self._host.settings, source)
            if kind == "mention":
                until = time.monotonic() + self.poll_seconds + MAX_SILENCE_SECONDS
                self._listeners[access.project.url, listener.name] = listener, until
            pulls = await _changed(access.client.recent_pulls("all"), after)
            if kind == "pull_request":
                events = [_event(access, pull, _opening(pull)) for pull in pulls if _is_to_review(pull)]
            else:
                subjects = [*pulls, *await self._changed_issues(access, after)]
                events = [event for subject in subjects for event in await self._mentions(access, subject, after)]
        except ForgeError as error:
            raise Problem(mask(str(error), self._host.secrets)) from None
        wanted = [event for event in events if event.at >= after and await listener.wants(event.text)]
        return sorted(wanted, key=lambda event: event.at)

    async def starts_a_run(self, access: ProjectAccess, subject: Issue, comment: Comment) -> bool:
        """Whether a trigger takes this comment of a writer's, which then must not start a fix as well."""
        here, now = access.project.url, time.monotonic()
        listeners = [each for (url, _), (each, until) in self._listeners.items() if url == here and now < until]
        if not (listeners and await _names_the_bot(access, comment)):
            return False
        return any([await each.wants(_event(access, subject, comment).text) for each in listeners])

    async def answer(self, source: str, place: str, text: str, key: str) -> None:
        marker = f"<!-- threadhand answer {sha256(key.encode()).hexdigest()[:16]} -->"
        text = mask(text, self._host.secrets)[: description.MAX_TEXT // 5]
        text = f"{await asyncio.to_thread(markup.inert, text)}\n\n{marker}"
        try:
            access, number = self._clients.for_source(self._host.settings, source), int(place[1:])
            client = access.client
            subject = await (client.pull_request(number) if place[0] == "!" else client.issue(number))
            if not any(marker in comment.text for comment in await client.comments(subject)):
                await own_comments.post(
                    self._store, access.project, subject, text, lambda: client.add_comment(subject, text)
                )
        except ForgeError as error:
            if error.status not in (404, 410):  # The issue is gone, so nobody waits there.
                raise Problem(mask(str(error), self._host.secrets)) from None

    async def _changed_issues(self, access: ProjectAccess, after: float) -> list[Issue]:
        since = datetime.fromtimestamp(after, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        try:
            return await _changed(access.client.recent_issues("all", since), after)
        except ForgeError as error:
            if error.status not in (404, 410):  # The project has its issues turned off.
                raise
            return []

    async def _mentions(self, access: ProjectAccess, subject: Issue, after: float) -> list[OutsideEvent]:
        said = await access.client.comments(subject)
        if description.CREDIT_MARKER not in subject.description:
            said.insert(0, _opening(subject))
        recent = [each for each in said if "@" in each.text and _seconds(each.written_at) >= after]
        return [
            replace(_event(access, subject, comment), asking=await self._asking(access.project, comment))
            for comment in await own_comments.by_others(self._store, access.project, subject, recent)
            if await access.is_by_writer(comment) and await _names_the_bot(access, comment)
        ]

    async def _asking(self, project: ForgeProject, comment: Comment) -> Asking:
        ids = await self._people.ids_of(comment, project) or [f"{project.forge}:{comment.author_id}"]
        owner = await self._people.owner_of(comment, project)
        connected = {owner.platform: owner.person.id} if owner else {}
        return Asking(comment.text, f"{comment.author} on {project.forge_name}", tuple(ids), connected)


async def _names_the_bot(access: ProjectAccess, comment: Comment) -> bool:
    if "@" not in comment.text:
        return False
    account = await access.account()
    names = "|".join(map(re.escape, {OWN_NAME, account.login.removesuffix("[bot]") if account else OWN_NAME}))
    mention = re.compile(rf"^(?![^\S\n]*>).*?(?<![\w/@`])@(?:{names})(?![\w/-]|\.\w)", re.IGNORECASE | re.MULTILINE)
    return bool(mention.search(await asyncio.to_thread(markup.without_code, comment.text)))


async def _changed(pages: AsyncIterator[Sequence[Issue]], after: float) -> list[Issue]:
    changed: list[Issue] = []
    async for page in pages:
        changed += (fresh := [each for each in page if _seconds(each.updated_at) >= after])
        if len(fresh) < len(page):
            break
    return changed


def _is_to_review(pull: Issue) -> bool:
    """The bot's own pull requests start nothing, or each run could start the next. A fork's is never its own."""
    is_own = description.CREDIT_MARKER in pull.description and isinstance(pull, PullRequest) and not pull.from_fork
    return pull.state == "open" and not is_own


def _opening(subject: Issue) -> Comment:
    text = f"{subject.title}\n\n{subject.description}"
    return Comment(
        "opening", subject.author, text, subject.created_at, author_id=subject.author_id, by_bot=subject.by_bot
    )


def _event(access: ProjectAccess, subject: Issue, comment: Comment) -> OutsideEvent:
    project, place = access.project, f"{'!' if isinstance(subject, PullRequest) else '#'}{subject.number}"
    name = f"{wording.name_of(project, subject)} of {project.path}"
    line = f" on {comment.path}:{comment.line}" if comment.path else ""
    said = wording.block_quote(comment.text.strip()[:MAX_QUOTED])
    text = f"In {name}, {' '.join(subject.title.split())!r} ({subject.url}), {comment.author} wrote{line}:\n{said}"
    key = f"{project.url} {place} {comment.id}"
    return OutsideEvent(key, _seconds(comment.written_at), place, name, text, comment.author)


def _seconds(timestamp: str) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except ValueError:
        return 0
