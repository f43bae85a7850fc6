"""From the model's arguments to what a pull request will hold, and how the card says that."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

from threadhand.agent.session import Session
from threadhand.features.pull_requests import description, markup, record
from threadhand.features.pull_requests.clients import ProjectAccess
from threadhand.features.pull_requests.store import Watch
from threadhand_tools.tool import CallContext, ToolError
from threadhand_tools.workspace.git.diffs import listing
from threadhand_tools.workspace.open_project import OpenProject
from threadhand_tools.workspace.publishing.publication import Publication, indented
from threadhand_tools.workspace.publishing.publish import Publish

FILL_IN = "Not published yet. Publish again with a `body` that fills in the repository's pull request template:"


class PublishPullRequest(Publish):
    draft: bool | None = None
    reviewers: list[str] = Field([], max_length=15)
    labels: list[str] = Field([], max_length=15)


@dataclass(frozen=True)
class Proposal:
    """What the card says that the pull request will hold. An empty title or text leaves the present one."""

    title: str
    text: str
    draft: bool | None
    reviewers: Sequence[str]
    labels: Sequence[str]
    replaces: bool
    """False for a fix, whose title and body describe the fix and so go into the commit only."""
    number: int
    """Of the pull request that is added to. 0 for a new one."""


class Proposer:
    def __init__(self, session: Session, copy: OpenProject, access: ProjectAccess) -> None:
        self._session, self._copy = session, copy
        self._client, self._project = access.client, access.project

    async def propose(
        self, arguments: PublishPullRequest, watch: Watch | None, number: int, context: CallContext
    ) -> Proposal:
        replaces = not (number and watch and record.is_fixing(self._session.state, watch))
        text = ""
        if not number or (replaces and arguments.body.strip()):
            template = await self._copy.publisher.project_file(self._client.templates, context.may_read)
            if not description.follows(template, arguments.body) and not self._was_shown_the_template():
                raise ToolError(f"{FILL_IN}\n{template[: description.MAX_TEMPLATE]}")
            text = await asyncio.to_thread(lambda: markup.inert(description.with_template(template, arguments.body)))
            if len(text) > description.MAX_TEXT + description.MAX_TEMPLATE:
                raise ToolError("The body is too long once its HTML is escaped. Shorten it.")
        title = markup.inert_line(" ".join(arguments.title.split())[: description.MAX_TITLE])[: description.MAX_TITLE]
        if not title:
            raise ToolError("Give a title.")
        reviewers = [login.strip().removeprefix("@") for login in arguments.reviewers]
        if not all(login and login.isprintable() and " " not in login for login in reviewers):
            raise ToolError("Give each of `reviewers` as an account's name on the forge.")
        return Proposal(title, text, arguments.draft, reviewers, await self._labels(arguments.labels), replaces, number)

    def _was_shown_the_template(self) -> bool:
        """The model is asked once in a request. A body that still ignores the template is put inside it."""
        request = self._session.state.active
        results = [call.result for round in request.rounds for call in round.calls] if request else []
        return any(result and result.text.startswith(FILL_IN) for result in results)

    async def _labels(self, wanted: Sequence[str]) -> list[str]:
        """GitHub and GitLab would make a label of a typing error."""
        known = {name.casefold(): name for name in await self._client.labels()} if wanted else {}
        if unknown := [name for name in wanted if name.casefold() not in known]:
            labels = listing(list(known.values()), most=100) or "none"
            raise ToolError(f"The project has no label {listing(unknown)}. Its labels are: {labels}.")
        return [known[name.casefold()] for name in wanted]

    def intent(self, publication: Publication, proposal: Proposal, message: str, opener: str) -> list[str]:
        texts = f"{proposal.title}\n\n{proposal.text}".strip()
        if not proposal.number:
            target = publication.record.target or "the default branch"
            intent = f"Open a {'draft ' if proposal.draft else ''}pull request into {target} as {opener}"
        else:
            intent = f"Update pull request {self._project.label(proposal.number)}"
            if proposal.draft is not None:
                intent += ", as a draft" if proposal.draft else ", as ready for review"
            if not proposal.replaces:
                return [intent]
            parts = "title and description" if proposal.text else "title"
            intent += f". Unless somebody has edited it, it gets a new {parts}"
        if texts == message.strip():
            return [f"{intent}, from the message below"]
        return [f"{intent}:", indented(markup.as_read(texts))]
