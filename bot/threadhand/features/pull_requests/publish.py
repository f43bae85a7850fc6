"""`publish` for a project with a forge: it pushes, then opens or updates the pull request."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from threadhand.agent.calls.accounts import account_owner
from threadhand.agent.session import Session
from threadhand.features.pull_requests import description, markup, record, wording
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.forge import ForgeError, PullRequest
from threadhand.features.pull_requests.people.credit import credit_for
from threadhand.features.pull_requests.people.opener import Opener
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.features.pull_requests.proposal import Proposal, Proposer, PublishPullRequest
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.features.pull_requests.tool.checkout import obstacle_to_pushing
from threadhand.features.pull_requests.watcher import Watcher
from threadhand.session.events import Person
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, ToolError
from threadhand_tools.workspace.publishing.publication import Publication, indented
from threadhand_tools.workspace.publishing.publish import Publish, PushResult

ABOUT = (
    "Push all changed files, committed or not, and open or update the pull request. Title and body: the whole branch."
)


class PullRequestPublisher:
    def __init__(
        self, session: Session, clients: ForgeClients, store: PullRequests, watcher: Watcher, people: ForgePeople
    ) -> None:
        self._session, self._clients, self._store, self._watcher = session, clients, store, watcher
        self._people = people
        self._copy = session.environment.workspace.current
        self._access = clients.for_source(session.services.settings, self._copy.source)
        self._client, self._project = self._access.client, self._access.project

    async def plan(self, arguments: PublishPullRequest, context: CallContext) -> Plan:
        if len(arguments.body) + len(arguments.message) > description.MAX_TEXT:
            raise ToolError(f"The body and the message are over {description.MAX_TEXT:,} characters. Shorten them.")
        given = f"{arguments.title}\n{arguments.body}\n{arguments.message}"
        if mask(given, context.secrets) != given:
            raise ToolError("The title or the body contains one of the bot's secrets. Take it out, then try again.")
        # Nobody is asked to approve a publish that has no token.
        await self._access.api.credentials.token()
        publisher, watches = self._copy.publisher, await self._store.of_thread(self._session.id)
        message = await asyncio.to_thread(markup.inert_line, arguments.commit_text)
        commit = Publish(title=arguments.title, message=message, leave_out=arguments.leave_out)
        opener, proposer = await self._opener(context), Proposer(self._session, self._copy, self._access)
        author, committer = opener.account if opener else None, await self._committer()
        credit = await credit_for(self._session.state, self._people, self._project, committer=committer, author=author)
        context, account = replace(context, requesters=tuple(credit.requesters)), ""
        publication = await publisher.prepare(commit, context, name_after_title=True, credit=credit)
        earlier = watches.pop(self._copy.folder, None)
        watch = earlier if earlier and _is_of(earlier, publication) else None

        if publication.record.pull:
            adopted = await self._client.pull_request(publication.record.pull.number)
            if obstacle := await obstacle_to_pushing(self._client, adopted):
                raise ToolError(f"Not published. {obstacle}")
            proposal = await proposer.propose(arguments.model_copy(update={"body": ""}), None, adopted.number, context)
            whose = f"{adopted.author}'s pull request {self._project.label(adopted.number)}"
            intent = [f"Add a commit to {adopted.branch}, the branch of {whose}"]
            warnings = [f"This pushes to {adopted.branch}, the branch of {whose}."]
        else:
            number = await self._open_number(publication.commit.branch, watch)
            proposal = await proposer.propose(arguments, watch, number, context)
            as_whom = opener.account.login if opener else "the bot"
            intent = await asyncio.to_thread(proposer.intent, publication, proposal, message, as_whom)
            if related := _related(list(watches.values())):
                intent.append(f"Link it with {', '.join(related)}, in both descriptions")
            warnings = self._repeat_warnings(publication, watch)
            if opener and not number:
                await opener.check(proposal.reviewers)
                account = f"{opener.provider.name} as {as_whom}"
            elif not number:
                warnings += await self._unused_account_warnings(context)
        intent += [f"Ask {', '.join(proposal.reviewers)} for a review"] if proposal.reviewers else []
        intent += [f"Add the labels {', '.join(proposal.labels)}"] if proposal.labels else []

        async def run() -> Output:
            return await self._publish(publication, proposal, opener, context)

        preview = publication.preview
        written = publication.commit.message
        as_read = await asyncio.to_thread(markup.as_read, written)
        body = "\n".join([*intent, preview.body.replace(indented(written), indented(as_read), 1)])
        # With the author in the fingerprint, an edit on the card that changes the author asks again.
        fingerprint = preview.fingerprint + credit.author
        warned = (*warnings, *preview.warnings)
        preview = replace(preview, body=body, warnings=warned, account=account, fingerprint=fingerprint)
        return publisher.plan_for(publication, preview, run, context)

    async def _open_number(self, branch: str, watch: Watch | None) -> int:
        """Of the branch's open pull request, or 0. The watch may be a poll behind, so it counts only in an outage."""
        try:
            pull = await self._client.find(branch)
        except ForgeError:
            return watch.number if watch and watch.is_open else 0
        return pull.number if pull else 0

    async def _opener(self, context: CallContext) -> Opener | None:
        """None where the bot acts as itself. Somebody else's edit on the card would be words in the asker's name."""
        provider, editors = self._people.provider(self._project), self._session.state.calls[context.call_id].editors
        person = account_owner(self._session, provider.name) if provider else None
        if not (provider and person) or any(editor.id != person.id for editor in editors):
            return None
        account = await self._people.account_of(person.id, self._project)
        accounts = self._session.services.accounts
        return Opener(accounts, self._clients, self._project, provider, person, account) if account else None

    async def _unused_account_warnings(self, context: CallContext) -> list[str]:
        if not (account := await self._people.account_of(context.asker_id, self._project)):
            return []
        return [
            f"The bot opens this, not {account.login}: an account is used only for what its owner alone asks in chat."
        ]

    async def _committer(self) -> str:
        """While the forge's API is away, git may still take a push."""
        with suppress(ForgeError):
            if account := await self._access.account():
                return account.author
        return ""

    def _repeat_warnings(self, publication: Publication, watch: Watch | None) -> list[str]:
        # `record.base` is what the last publish was measured from. If that still holds, nothing has been merged in.
        is_behind = publication.commit.base == publication.record.base
        if not (watch and is_behind and record.shown(self._session.state, watch, "merged")):
            return []
        label = self._project.label(watch.number)
        return [f"{label} is merged, but this copy has not merged it back, so the diff repeats its changes."]

    async def _publish(
        self, publication: Publication, proposal: Proposal, opener: Opener | None, context: CallContext
    ) -> Output:
        result = await self._copy.publisher.push(publication)
        branch, adopted = publication.commit.branch, publication.record.pull
        try:
            existing = await (self._client.pull_request(adopted.number) if adopted else self._client.find(branch))
            if proposal.number and not existing:
                # The card did not show a new pull request, nor in whose name it would be opened.
                raise ForgeError(f"{self._project.label(proposal.number)} is no longer open.")
            watch = await self._renew_watch(publication, result, existing, context)
            if not existing:
                watch = replace(watch, written=description.digest_of(proposal.title, proposal.text))
            # Saved first, so that the watcher finds the pull request if the bot dies while opening it.
            await self._store.save(watch)
            if not existing:
                pull = await self._open(publication, proposal, watch, opener)
                watch = replace(watch, written=description.digest_of(pull.title, pull.description))
            elif adopted:
                pull = existing
            else:
                pull, watch = await self._update(existing, proposal, watch)
        except ForgeError as error:
            failure = f"the pull request was not opened or updated. {error} Publishing again then finishes the job."
            announcement = f"⚠️ The branch `{branch}` is pushed, but {failure}"
            text = f"{result.report} The work is safe, but {failure}"
            return Output(text, failed=True, announcement=announcement, pushed=result.head)
        watch = replace(watch, number=pull.number, url=wording.url_of(self._project, pull.number))
        await self._store.save(watch)
        if not record.shown(self._session.state, watch, "status"):
            status = wording.status_message(self._project, replace(pull, has_conflicts=False), [], [])
            await record.show(self._session.journal, watch, "status", status)

        problems = await self._extras(pull, proposal, watch)
        if proposal.draft not in (None, pull.draft):
            problems.append(f"It was not made {'a draft' if proposal.draft else 'ready for review'}.")
        done = f"{'Updated' if existing else 'Opened'} {self._project.label(pull.number)}: {pull.url}"
        watched = "The thread shows its checks and reviews from now on, so do not wait for them."
        announcement = f"⚠️ {wording.link_to(self._project, pull.number)}: {' '.join(problems)}" if problems else ""
        return Output(
            " ".join((result.report, done, *problems, watched)), announcement=announcement, pushed=result.head
        )

    async def _extras(self, pull: PullRequest, proposal: Proposal, watch: Watch) -> list[str]:
        """The pull request stands without these, so each failure is only reported."""
        steps: dict[str, Callable[[], Awaitable[None]]] = {}
        if proposal.reviewers:
            steps["No review was requested."] = lambda: self._client.request_reviews(pull, proposal.reviewers)
        if proposal.labels:
            steps["No label was added."] = lambda: self._client.add_labels(pull, proposal.labels)
        if not watch.is_adopted:
            steps["The thread's other pull request does not link to it."] = lambda: self._link_others_to(watch)
        problems = []
        for failure, step in steps.items():
            try:
                await step()
            except ForgeError as error:
                problems.append(f"{failure} {error}")
        return problems

    async def _link_others_to(self, watch: Watch) -> None:
        for other in (await self._store.of_thread(self._session.id)).values():
            if other.folder != watch.folder and other.number and other.is_open and not other.is_adopted:
                client = self._clients.for_source(self._session.services.settings, other.source).client
                pull = await client.pull_request(other.number)
                text = await self._credited(description.without_credit(pull.description), other)
                if text != pull.description:
                    await client.update(pull, pull.title, text, draft=pull.draft)

    async def _renew_watch(
        self, publication: Publication, result: PushResult, existing: PullRequest | None, context: CallContext
    ) -> Watch:
        state = self._session.state
        requesters = state.active.requesters if state.active else {}
        watch = Watch(
            thread=self._session.thread,
            folder=self._copy.folder,
            source=publication.record.source,
            branch=publication.commit.branch,
            requester=requesters.get(context.asker_id) or Person(context.asker_id, ""),
            published_at=time.time(),
            published_seq=state.seq,
            number=existing.number if existing else 0,
            pushed_head=result.head.commit,
            replaced_head=result.previous_head if result.pushed else "",
            asked_by=list(context.requesters),
            approved_by=[context.approved_by] if context.approved_by else [],
            evidence=[mask(line, context.secrets) for line in publication.preview.evidence],
            is_adopted=publication.record.pull is not None,
        )
        earlier = (await self._store.of_thread(self._session.id)).get(watch.folder)
        if earlier and _is_of(earlier, publication) and earlier.number in (0, watch.number):
            return replace(
                watch,
                replaced_head=watch.replaced_head or earlier.replaced_head,
                written=earlier.written,
                asked_by=list(dict.fromkeys(earlier.asked_by + watch.asked_by)),
                approved_by=list(dict.fromkeys(earlier.approved_by + watch.approved_by)),
                known_comments=earlier.known_comments,
            )
        if earlier:
            await self._watcher.show_last_update(earlier)
        if existing and watch.is_adopted:
            return replace(watch, known_comments=[comment.id for comment in await self._client.comments(existing)])
        return watch

    async def _open(
        self, publication: Publication, proposal: Proposal, watch: Watch, opener: Opener | None
    ) -> PullRequest:
        client, branch = self._client, publication.commit.branch
        target = publication.record.target or await client.default_branch()
        if not await client.has_branch(target):
            raise ForgeError(
                f"The branch `{target}`, which this thread started from, is not in the project any more. "
                f"Restore it, or open a pull request from `{branch}` by hand."
            )
        text = await self._credited(proposal.text, watch)
        try:
            return await (opener or client).create(branch, target, proposal.title, text, draft=bool(proposal.draft))
        except ForgeError as error:
            # Creating has no idempotency key: after a timeout or a conflict, the pull request may exist.
            may_exist = error.status in (0, 409, 422) or error.status >= 500
            if may_exist and (made := await client.find(branch)):
                return made
            raise

    async def _update(self, pull: PullRequest, proposal: Proposal, watch: Watch) -> tuple[PullRequest, Watch]:
        is_as_written = description.digest_of(pull.title, pull.description) == watch.written
        replaces = is_as_written and proposal.replaces
        title = proposal.title if replaces else pull.title
        text = await self._credited((replaces and proposal.text) or description.without_credit(pull.description), watch)
        draft = pull.draft if proposal.draft is None else proposal.draft
        if (title, text, draft) != (pull.title, pull.description, pull.draft):
            pull = await self._client.update(pull, title, text, draft=draft)
        if is_as_written:
            watch = replace(watch, written=description.digest_of(pull.title, pull.description))
        return pull, watch

    async def _credited(self, text: str, watch: Watch) -> str:
        others = [
            each for each in (await self._store.of_thread(self._session.id)).values() if each.folder != watch.folder
        ]
        return description.credited(text, watch, _related(others), self._session.state.link)


def _is_of(watch: Watch, publication: Publication) -> bool:
    return (watch.source, watch.branch) == (publication.record.source, publication.commit.branch)


def _related(others: Sequence[Watch]) -> list[str]:
    return [watch.url for watch in others if watch.url]
