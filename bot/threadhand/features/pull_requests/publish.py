"""`publish` for a project with a forge: it pushes, then opens or updates the pull request."""

import time
from dataclasses import dataclass, replace

from threadhand.agent.session import Session
from threadhand.features.pull_requests import description, record, wording
from threadhand.features.pull_requests.clients import ProjectAccess
from threadhand.features.pull_requests.forge import ForgeError, PullRequest
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.features.pull_requests.watcher import Watcher
from threadhand.session.events import Person
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, ToolError
from threadhand_tools.workspace.publishing.publication import Publication, Publish

ABOUT = (
    "Push all changed files, committed or not, and open or update this thread's pull request. "
    "Title and body describe the whole branch; follow the repository's pull request template, if any."
)


class PublishPullRequest(Publish):
    draft: bool | None = None


@dataclass(frozen=True)
class Proposal:
    """What the card says that the pull request will hold."""

    title: str
    text: str
    draft: bool | None
    replaces_title: bool
    replaces_text: bool


class PullRequestPublisher:
    def __init__(self, session: Session, access: ProjectAccess, store: PullRequests, watcher: Watcher) -> None:
        self._session = session
        self._client = access.client
        self._project = access.api.project
        self._credentials = access.api.credentials
        self._store = store
        self._watcher = watcher

    async def plan(self, arguments: PublishPullRequest, context: CallContext) -> Plan:
        if len(arguments.body) > description.MAX_TEXT - description.MAX_TEMPLATE:
            raise ToolError("The body is over 50,000 characters. Shorten it.")
        # Nobody is asked to approve a publish that has no token.
        await self._credentials.token()
        publisher = self._session.environment.workspace.publisher
        title, body = description.inert(" ".join(arguments.title.split())), description.inert(arguments.body)
        publication, preview = await publisher.prepare(Publish(title=title, body=body), context, name_after_title=True)
        template = await publisher.project_file(self._client.templates, context.may_read)
        text = description.closed_off(description.inert(description.with_template(template, body)))
        if mask(arguments.title + arguments.body, context.secrets) != arguments.title + arguments.body:
            raise ToolError("The title or the body contains one of the bot's secrets. Take it out, then try again.")
        # A fix's title and body describe the fix, so they go into the commit only.
        is_fixing = record.is_fixing(self._session.state)
        proposal = Proposal(
            title[: description.MAX_TITLE], text, arguments.draft, not is_fixing, bool(body) and not is_fixing
        )
        watch = await self._earlier_watch(publication)
        intent = self._intent(publication, proposal, watch)
        # `record.base` is what the last publish was measured from. If that still holds, nothing has been merged in.
        if watch and record.shown(self._session.state, watch, "merged") and publication.base == publication.record.base:
            repeats = f"{self._project.label(watch.number)} is merged, but this copy has not merged it back"
            preview = replace(preview, warnings=(f"{repeats}, so the diff repeats its changes.", *preview.warnings))

        async def run() -> Output:
            output = await self._publish(publication, proposal, context)
            if description.follows(template, body) or is_fixing:
                return output
            hint = "The description has the repository's template, not filled in. To fill it in, publish again with:"
            return replace(output, text=f"{output.text}\n{hint}\n{template[: description.MAX_TEMPLATE]}")

        return Plan(replace(preview, body=f"{intent}\n{preview.body}"), run)

    async def _earlier_watch(self, publication: Publication) -> Watch | None:
        watch = await self._store.get(self._session.id)
        is_same = watch and (watch.source, watch.branch) == (publication.record.source, publication.branch)
        return watch if is_same else None

    def _intent(self, publication: Publication, proposal: Proposal, watch: Watch | None) -> str:
        if not (watch and watch.number and watch.is_open):
            target = publication.record.target or "the default branch"
            return f"Open a {'draft ' if proposal.draft else ''}pull request into {target}"
        intent = f"Update pull request {self._project.label(watch.number)}"
        if proposal.draft is not None:
            intent += ", as a draft" if proposal.draft else ", as ready for review"
        if proposal.replaces_title:
            parts = "title and description" if proposal.replaces_text else "title"
            intent += f". The message below becomes its {parts}, unless somebody has edited the pull request"
        return intent

    async def _publish(self, publication: Publication, proposal: Proposal, context: CallContext) -> Output:
        result = await self._session.environment.workspace.publisher.push(publication)
        report = publication.report(pushed=result.pushed, was_missing=not result.previous_head)
        try:
            existing = await self._client.find(publication.branch)
            watch = await self._renew_watch(publication, existing, context)
            watch = replace(watch, pushed_head=result.head.commit)
            if result.pushed:
                watch = replace(watch, replaced_head=result.previous_head)
            if not existing:
                watch = replace(watch, written=description.digest_of(proposal.title, proposal.text))
            # Saved first, so that the watcher finds the pull request if the bot dies while opening it.
            await self._store.save(watch)
            if existing:
                pull, watch = await self._update(existing, proposal, watch)
            else:
                pull = await self._open(publication, proposal, watch)
                watch = replace(watch, number=pull.number, written=description.digest_of(pull.title, pull.description))
        except ForgeError as error:
            failure = f"the pull request was not opened or updated. {error} Publishing again then finishes the job."
            announcement = f"⚠️ The branch `{publication.branch}` is pushed, but {failure}"
            text = f"{report} The work is safe, but {failure}"
            return Output(text, failed=True, announcement=announcement, pushed=result.head)
        await self._store.save(watch)
        if not record.shown(self._session.state, watch, "status"):
            await record.show(
                self._session.journal, watch, "status", wording.status_message(self._project, pull, [], [])
            )

        text = f"{report} {'Updated' if existing else 'Opened'} {self._project.label(pull.number)}: {pull.url}"
        if proposal.draft not in (None, pull.draft):
            text += f" The forge would not make it {'a draft' if proposal.draft else 'ready for review'}."
        text += " The thread shows its checks and reviews from now on, so do not wait for them."
        return Output(text, pushed=result.head)

    async def _renew_watch(self, publication: Publication, existing: PullRequest | None, context: CallContext) -> Watch:
        state = self._session.state
        requesters = state.active.requesters if state.active else {}
        watch = Watch(
            thread=self._session.thread,
            source=publication.record.source,
            branch=publication.branch,
            requester=requesters.get(context.asker_id) or Person(context.asker_id, ""),
            published_at=time.time(),
            published_seq=state.seq,
            number=existing.number if existing else 0,
            asked_by=list(context.requesters),
            approved_by=[context.approved_by] if context.approved_by else [],
        )
        earlier = await self._store.get(self._session.id)
        if not earlier:
            return watch
        if (earlier.source, earlier.branch) != (watch.source, watch.branch) or earlier.number not in (0, watch.number):
            await self._watcher.show_last_update(earlier)
            return watch
        return replace(
            watch,
            replaced_head=earlier.replaced_head,
            written=earlier.written,
            asked_by=list(dict.fromkeys(earlier.asked_by + watch.asked_by)),
            approved_by=list(dict.fromkeys(earlier.approved_by + watch.approved_by)),
        )

    async def _open(self, publication: Publication, proposal: Proposal, watch: Watch) -> PullRequest:
        client, branch = self._client, publication.branch
        target = publication.record.target or await client.default_branch()
        if not await client.has_branch(target):
            raise ForgeError(
                f"The branch `{target}`, which this thread started from, is not in the project any more. "
                f"Restore it, or open a pull request from `{branch}` by hand."
            )
        text = self._credited(proposal.text, watch)
        try:
            return await client.create(branch, target, proposal.title, text, draft=bool(proposal.draft))
        except ForgeError as error:
            # Creating has no idempotency key: after a timeout or a conflict, the pull request may exist.
            may_exist = error.status in (0, 409, 422) or error.status >= 500
            if may_exist and (made := await client.find(branch)):
                return made
            raise

    async def _update(self, pull: PullRequest, proposal: Proposal, watch: Watch) -> tuple[PullRequest, Watch]:
        is_as_written = description.digest_of(pull.title, pull.description) == watch.written
        title = proposal.title if is_as_written and proposal.replaces_title else pull.title
        text = description.without_credit(pull.description)
        if is_as_written and proposal.replaces_text:
            text = proposal.text
        draft = pull.draft if proposal.draft is None else proposal.draft
        text = self._credited(text, watch)
        if (title, text, draft) != (pull.title, pull.description, pull.draft):
            pull = await self._client.update(pull, title, text, draft=draft)
        if is_as_written:
            watch = replace(watch, written=description.digest_of(pull.title, pull.description))
        return pull, watch

    def _credited(self, text: str, watch: Watch) -> str:
        return description.credited(text, watch.asked_by, watch.approved_by, self._session.state.link)
